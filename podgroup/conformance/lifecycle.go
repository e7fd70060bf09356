package conformance

import (
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/stall"
	"github.com/gangkit/gangkit/podgroup"
)

func lifecycleCases() []testCase[*env] {
	needsUpdate := []podgroup.Feature{podgroup.FeatureStorage, podgroup.FeatureUpdate}
	return []testCase[*env]{
		{name: "UnchangedWritesNothing", rule: "A create is one write, and an unchanged job none, also after a restart.", needs: needsStorage, run: unchangedWritesNothing},
		{name: "Shrink", rule: "A resize is one write, then none.", needs: needsStorage, run: shrink},
		{name: "ElasticScaling", rule: "Scaling above the minimum writes nothing.", needs: needsStorage, run: elasticScaling},
		{name: "StatusSurvives", rule: "An update keeps the group admitted.", needs: needsAdmission, run: statusSurvives},
		{name: "ForeignMetadataSurvives", rule: "An update keeps the labels, annotations, finalizers and owners of others.", needs: needsStorage, run: foreignMetadataSurvives},
		{name: "UnsetQueueIsKept", rule: "A job that names no queue keeps the stored one.", needs: append(needsUpdate, podgroup.FeatureQueue), run: unsetQueueIsKept},
		{name: "DroppedMetadataGoes", rule: "A label or annotation that the job drops goes, also after a restart.", needs: needsStorage, run: droppedMetadataGoes},
		{name: "DroppedSettingsGo", rule: "A resource, role or setting that the job drops goes, also after a restart.", needs: needsUpdate, run: droppedSettingsGo},
		{name: "InheritedAnnotations", rule: "The owner's annotations reach the group, but not kubectl's, and edits follow.", needs: needsStorage, run: inheritedAnnotations},
		{name: "InheritedIsStored", rule: "A group remembers which of its settings are inherited, also after a restart.", needs: needsStorage, run: inheritedIsStored},
		{name: "BackOffIsStored", rule: "A gang that has given way stays delayed after a restart.", needs: needsStorage, run: backOffIsStored},
		{name: "OrphanIsTold", rule: "A watch tells of a group that has lost its owner.", needs: needsStorage, run: orphanIsTold},
		{name: "OwnCreationIsAnEcho", rule: "A job is not enqueued for the creation of its own group.", needs: needsStorage, run: ownCreationIsAnEcho},
		{name: "ForeignEditIsUndone", rule: "An edit by someone else enqueues the owner, and is undone.", needs: needsStorage, run: foreignEditIsUndone},
		{name: "ForeignDeleteIsUndone", rule: "A delete by someone else enqueues the owner, and is undone.", needs: needsStorage, run: foreignDeleteIsUndone},
		{name: "ReleaseOnce", rule: "A finished job costs one delete, even straight after its create.", needs: needsStorage, run: releaseOnce},
		{name: "SuspendAndResume", rule: "A resumed job gets a new group, and is admitted afresh.", needs: needsStorage, run: suspendAndResume},
		{name: "HeadOutlivesWorkers", rule: "A job that keeps only its head shrinks to that.", needs: needsStorage, run: headOutlivesWorkers},
		{name: "NoPodsNoGroup", rule: "A gang of no pods has no group and no delay.", needs: needsStorage, run: noPodsNoGroup},
		{name: "LivePodsAreNotHeld", rule: "Neither live pods nor an autoscaler wait for admission.", needs: needsAdmission, run: livePodsAreNotHeld},
		{name: "CreateOnly", rule: "CreateOnly creates a missing group and leaves an existing one.", needs: needsStorage, run: createOnly},
	}
}

func unchangedWritesNothing(e *env) {
	gang := workers(4)
	for _, p := range probes() {
		if e.has(p.feature) {
			p.use(e, &gang)
		}
	}
	e.wantWrites(1, "two passes in a row", func() { e.reconcile(gang); e.reconcile(gang) })
	e.admit()
	e.wantWrites(0, "a later pass and a restart", func() {
		e.check(e.reconcile(gang).Operation == podgroup.OperationNone, "an unchanged pass reports a write")
		e.restart()
		e.eventually("the group to show after the restart", func() bool { return !e.isGone(e.key.Name) })
		e.reconcile(gang)
	})
}

func shrink(e *env) {
	e.reconcile(workers(5))
	e.wantWrites(1, "the resize", func() {
		e.check(e.reconcile(workers(3)).Operation == podgroup.OperationUpdated, "the result does not report the update")
	})
	e.wantWrites(0, "the next pass", func() { e.reconcile(workers(3)) })
	e.wantSize(3, "3")
}

func (e *env) wantSize(minMember int32, cpu string) {
	e.Helper()
	spec := e.stored().Spec
	e.check(spec.MinMember == minMember, "got the minimum %d, want %d", spec.MinMember, minMember)
	if e.has(podgroup.FeatureMinResources) {
		e.check(spec.MinResources.Cpu().Equal(resource.MustParse(cpu)), "got %s CPU, want %s", spec.MinResources.Cpu(), cpu)
	}
}

func elasticScaling(e *env) {
	gang := workers(8)
	gang.Roles[0].MinMember = new(int32(2))
	e.check(len(e.reconcile(gang).Warnings) == 0, "a minimum that the total implies is reported as lost")
	gang.Roles[0].Replicas = 6
	e.wantWrites(0, "scaling from 8 to 6", func() { e.reconcile(gang) })
	e.wantSize(2, "2")
}

func statusSurvives(e *env) {
	e.reconcile(workers(2))
	e.admit()
	e.check(!e.reconcile(workers(3)).DelayPodCreation(), "the update's result delays again")
	e.check(e.stored().Status.State == podgroup.StateAdmitted, "the update left the status %+v", e.stored().Status)
}

func foreignMetadataSurvives(e *env) {
	gang := workers(2)
	gang.Labels, gang.Annotations = map[string]string{"ours": "x"}, map[string]string{"ours": "x"}
	e.reconcile(gang)
	e.editMetadata(func(meta *metav1.ObjectMeta) {
		metav1.SetMetaDataLabel(meta, "theirs", "y")
		metav1.SetMetaDataAnnotation(meta, "theirs", "y")
		meta.Finalizers = append(meta.Finalizers, holdFinalizer)
		meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: "theirs", UID: "theirs"})
	})
	before := e.stored()
	e.wantWrites(0, "a pass after foreign additions", func() { e.reconcile(gang) })
	e.reconcile(workers(3))
	after := e.stored()
	e.check(after.Labels["theirs"] == "y" && after.Annotations["theirs"] == "y" &&
		len(after.Finalizers) == len(before.Finalizers) && len(after.OwnerReferences) == 2, "got the metadata %+v", after.ObjectMeta)
}

func unsetQueueIsKept(e *env) {
	gang := workers(2)
	gang.Queue = "team-a"
	e.reconcile(gang)
	e.reconcile(workers(3))
	e.check(e.stored().Spec.Queue == "team-a", "got the queue %q", e.stored().Spec.Queue)
	e.wantWrites(0, "the next pass", func() { e.reconcile(workers(3)) })
}

func droppedMetadataGoes(e *env) {
	gang := workers(2)
	gang.Labels = map[string]string{"kept": "1", "example.com/dropped": "1"}
	gang.Annotations = map[string]string{"example.com/dropped": "1"}
	e.reconcile(gang)
	e.restart()
	gang.Labels, gang.Annotations = map[string]string{"kept": "1"}, nil
	e.reconcile(gang)
	meta := e.stored().ObjectMeta
	e.check(meta.Labels["kept"] == "1" && meta.Labels["example.com/dropped"]+meta.Annotations["example.com/dropped"] == "", "got the metadata %+v", meta)
}

func droppedSettingsGo(e *env) {
	for _, p := range probes() {
		if !e.has(p.feature) || p.feature == podgroup.FeatureQueue {
			continue
		}
		gang := workers(4)
		p.use(e, &gang)
		gang.Roles = append(gang.Roles, podgroup.Role{Name: "head", Replicas: 1, Template: podTemplate("2")})
		e.reconcile(gang)
		e.restart()
		e.eventually("the group to show after the restart", func() bool { return e.stored().Spec.MinMember == 5 })
		e.reconcile(workers(4))
		spec := e.stored().Spec
		e.check(spec.Role("head") == nil && spec.Role("spare") == nil, "a dropped role remains: %+v", spec.Roles)
		e.check(p.feature == podgroup.FeatureRoleMinimums || !p.shows(e, spec), "%s remains: %+v", p.feature, spec)
		e.wantSize(4, "4")
	}
}

func inheritedAnnotations(e *env) {
	const tier, lastApplied = "example.com/tier", "kubectl.kubernetes.io/last-applied-configuration"
	gang := workers(2)
	for _, step := range []struct {
		inherit     bool
		value, want string
	}{{false, "gold", ""}, {true, "gold", "gold"}, {true, "silver", "silver"}, {true, "", ""}} {
		gang.InheritAnnotations = step.inherit
		e.job.Annotations = map[string]string{lastApplied: "{}"}
		if step.value != "" {
			e.job.Annotations[tier] = step.value
		}
		e.reconcile(gang)
		got := e.stored().Annotations
		e.check(got[tier] == step.want && got[lastApplied] == "", "%+v: got the annotations %v", step, got)
	}
}

func inheritedIsStored(e *env) {
	group := e.newGroup()
	group.Labels = map[string]string{"pool": "a"}
	group.Spec.Inherited = []string{"labels[pool]"}
	_, err := e.backend.Create(e.ctx, group)
	e.must(err)
	e.restart()
	e.eventually("the group to show after the restart", func() bool { return !e.isGone(e.key.Name) })
	e.reconcile(workers(3))
	e.check(e.stored().Labels["pool"] == "a", "the group has lost an inherited label: %v", e.stored().Labels)
}

func backOffIsStored(e *env) {
	record := stall.Record{}.GiveWay(time.Now())
	record.Retry = time.Now().Add(time.Hour)
	group := e.newGroup()
	group.Annotations = map[string]string{keys.Recovery: record.String()}
	_, err := e.backend.Create(e.ctx, group)
	e.must(err)
	e.restart()
	e.eventually("the group to show after the restart", func() bool { return !e.isGone(e.key.Name) })
	result := e.reconcile(workers(3), podgroup.WithoutDelay())
	e.check(result.DelayPodCreation() && result.Status.Reason == podgroup.ReasonBackingOff, "got %+v", result.Status)
}

func orphanIsTold(e *env) {
	e.create()
	var isTold atomic.Bool
	e.must(e.gangs.Watch(e.ctx, func(event podgroup.Event) {
		if event.Key == e.key && event.Orphaned {
			isTold.Store(true)
		}
	}))
	e.editMetadata(func(meta *metav1.ObjectMeta) { meta.OwnerReferences = nil })
	e.eventually("an event for the orphan", isTold.Load)
}

func ownCreationIsAnEcho(e *env) {
	var events, wakes atomic.Int32
	e.must(e.gangs.WatchOwners(e.ctx, e.job, func(owner types.NamespacedName) {
		if owner == e.key {
			wakes.Add(1)
		}
	}))
	e.must(e.gangs.Watch(e.ctx, func(event podgroup.Event) {
		if event.Key == e.key && event.Echo {
			events.Add(1)
		}
	}))
	e.create()
	e.eventually("an echo of the create", func() bool { return events.Load() > 0 })
	e.check(wakes.Load() == 0, "the owner was woken")
}

func foreignEditIsUndone(e *env) {
	e.reconcile(workers(3))
	e.wantWake("the edit", func() { e.must(e.target.SetMinMember(e.ctx, e.key, 1)) }, func(group *podgroup.PodGroup) bool {
		return group != nil && group.Spec.MinMember == 1
	})
	e.reconcile(workers(3))
	e.wantSize(3, "3")
}

func foreignDeleteIsUndone(e *env) {
	first := e.reconcile(workers(3)).Group.UID
	e.editMetadata(func(meta *metav1.ObjectMeta) { meta.Finalizers = nil })
	other := e.target.NewBackend(e.TB)
	e.wantWake("the delete", func() {
		e.eventually("the delete", func() bool { return other.Delete(e.ctx, podgroup.DeleteRequest{Key: e.key, UID: first}) == nil })
	}, func(group *podgroup.PodGroup) bool { return group == nil })
	result := e.reconcile(workers(3))
	e.check(result.Operation == podgroup.OperationCreated && result.Group.UID != first, "the group was not made anew: %+v", result)
}

func releaseOnce(e *env) {
	e.reconcile(workers(2))
	e.wantWrites(1, "100 releases", func() {
		for pass := range 100 {
			e.check(e.release() == (pass == 0), "release %d misreports whether it deleted a group", pass)
		}
	})
	e.check(e.isGone(e.key.Name), "the group remains")
}

func suspendAndResume(e *env) {
	first := e.reconcile(workers(2)).Group.UID
	e.admit()
	e.release()
	e.check(e.isGone(e.key.Name), "the suspended job keeps its group")
	result := e.reconcile(workers(4))
	if result.Status.Reason == podgroup.ReasonGroupTerminating {
		e.check(result.DelayPodCreation(), "pods may join a terminating group")
		e.finishDeletion()
		result = e.reconcile(workers(4))
	}
	e.check(result.Operation == podgroup.OperationCreated && result.Group.UID != first, "the resumed job has no new group: %+v", result)
	e.check(result.DelayPodCreation() == e.has(podgroup.FeatureAdmission), "got the status %+v", result.Status)
	e.wantSize(4, "4")
}

func headOutlivesWorkers(e *env) {
	gang := workers(4)
	gang.Roles = append(gang.Roles, podgroup.Role{Name: "head", Replicas: 1, Template: podTemplate("2")})
	e.reconcile(gang)
	gang.Roles[0].Replicas = 0
	e.reconcile(gang)
	e.wantSize(1, "2")
}

func noPodsNoGroup(e *env) {
	e.wantWrites(0, "an empty gang", func() { e.check(!e.reconcile(workers(0)).DelayPodCreation(), "an empty gang is delayed") })
	e.reconcile(workers(2))
	result := e.reconcile(workers(0))
	e.check(result.Operation == podgroup.OperationReleased && !result.DelayPodCreation() && e.isGone(e.key.Name), "the emptied gang keeps its group: %+v", result)
}

func livePodsAreNotHeld(e *env) {
	gang := workers(2)
	e.check(e.reconcile(gang).DelayPodCreation(), "a new gang is not delayed")
	e.check(!e.reconcile(gang, podgroup.WithoutDelay()).DelayPodCreation(), "WithoutDelay delays")
	pod, err := e.reconcile(gang, podgroup.WithoutDelay()).NewPod("worker")
	e.must(err)
	e.pods = append(e.pods, pod)
	e.check(!e.reconcile(gang).DelayPodCreation(), "a replacement is held")
}

func createOnly(e *env) {
	e.reconcile(workers(2), podgroup.CreateOnly())
	e.wantWrites(0, "a changed gang", func() { e.reconcile(workers(5), podgroup.CreateOnly()) })
	e.wantSize(2, "2")
}
