package conformance

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/podgroup"
)

func ownershipCases() []testCase[*env] {
	return []testCase[*env]{
		{name: "RecreatedOwner", rule: "A new job waits for its namesake's group to go, and the old job cannot release the new one's.", needs: needsStorage, run: recreatedOwner},
		{name: "TerminatingGroup", rule: "No pod joins a terminating group, and its end enqueues the owner.", needs: needsStorage, run: terminatingGroup},
		{name: "AnotherKind", rule: "A job of another kind with the same name waits, and is told the owner.", needs: needsStorage, run: anotherKind},
		{name: "DeletedOwner", rule: "An owner that is being deleted gets no group and no pods.", run: deletedOwner},
		{name: "ManyGroups", rule: "An owner can release one group, prune the unwanted, and release all, without its roles.", needs: needsStorage, run: manyGroups},
		{name: "Observe", rule: "A controller can follow, and join, a group that it does not own.", needs: needsStorage, run: observe},
	}
}

func recreatedOwner(e *env) {
	old := e.job
	oldGroup := e.reconcile(workers(2)).Group.UID
	e.admit()
	e.job = e.newOwner(old.Kind, old.Name)
	e.wantWrites(0, "the new job's passes", func() {
		result, err := e.gangs.Reconcile(e.ctx, e.job, workers(5), podgroup.CountsOf(map[string]podgroup.PodCounts{"worker": {Live: 1}}), podgroup.WithoutDelay())
		e.must(err)
		e.check(result.DelayPodCreation() && result.Status.Reason == podgroup.ReasonPreviousGroupExists, "got the status %+v", result.Status)
		e.check(!e.release(), "the new job released the old job's group")
	})

	e.editMetadata(func(meta *metav1.ObjectMeta) { meta.Finalizers = []string{holdFinalizer} })
	e.must(e.backend.Delete(e.ctx, podgroup.DeleteRequest{Key: e.key, UID: oldGroup}))
	e.check(e.reconcile(workers(5)).DelayPodCreation(), "pods may join the old job's terminating group")
	e.wantWake("the old group's end", e.finishDeletion, func(group *podgroup.PodGroup) bool { return group == nil })
	e.check(e.reconcile(workers(5)).Operation == podgroup.OperationCreated, "the new job got no group")

	released, err := e.gangs.Release(e.ctx, old)
	e.must(err)
	e.check(!released && !e.isGone(e.key.Name), "the old job released the new job's group")
}

func terminatingGroup(e *env) {
	e.reconcile(workers(2))
	e.admit()
	e.editMetadata(func(meta *metav1.ObjectMeta) { meta.Finalizers = []string{holdFinalizer} })
	e.release()
	e.wantWrites(0, "passes while the group terminates", func() {
		result := e.reconcile(workers(3))
		e.check(result.DelayPodCreation() && result.Status.Reason == podgroup.ReasonGroupTerminating, "got the status %+v", result.Status)
		e.check(!e.release(), "a terminating group was released again")
	})
	e.wantWake("the group's end", e.finishDeletion, func(group *podgroup.PodGroup) bool { return group == nil })
}

func anotherKind(e *env) {
	e.reconcile(workers(2))
	e.admit()
	e.wantWrites(0, "the other job's pass", func() {
		result, err := e.try(e.newOwner("OtherJob", e.job.Name), workers(5))
		e.must(err)
		e.check(result.Status.Reason == podgroup.ReasonNotOwned && strings.Contains(result.Status.Message, string(e.job.UID)), "got %+v, want NotOwned with the owner", result.Status)
		e.check(result.DelayPodCreation(), "pods may join another owner's group")
	})
}

func deletedOwner(e *env) {
	e.job.DeletionTimestamp = new(metav1.Now())
	e.check(e.reconcile(workers(2)).DelayPodCreation(), "pods may be created")
	e.check(!e.has(podgroup.FeatureStorage) || e.isGone(e.key.Name), "a group was created")
}

func manyGroups(e *env) {
	for _, name := range []string{"a", "b", "c", "d"} {
		gang := workers(2)
		gang.Name = e.name(name)
		e.reconcile(gang)
	}
	_, err := e.try(e.newOwner("Job", e.name("z")), workers(1))
	e.must(err)
	e.restart()
	e.eventually("the groups to show after the restart", func() bool { return !e.isGone(e.name("z")) })
	for _, step := range []struct {
		options []podgroup.ReleaseOption
		left    string
	}{
		{[]podgroup.ReleaseOption{podgroup.Only()}, "abcdz"},
		{[]podgroup.ReleaseOption{podgroup.Only(e.name("a"), e.name("b")), podgroup.Only(e.name("z")), podgroup.Except(e.name("b"))}, "bcdz"},
		{[]podgroup.ReleaseOption{podgroup.Except(e.name("b"), e.name("c"))}, "bcz"},
		{nil, "z"},
	} {
		e.release(step.options...)
		var left string
		for _, name := range strings.Split("abcdz", "") {
			if !e.isGone(e.name(name)) {
				left += name
			}
		}
		e.check(left == step.left, "the groups %q are left, want %q", left, step.left)
	}
}

func observe(e *env) {
	result, err := e.gangs.Observe(e.ctx, e.key)
	e.must(err)
	e.check(result.DelayPodCreation() && result.Status.Reason == podgroup.ReasonGroupNotFound, "got the status %+v for no group", result.Status)
	e.reconcile(workers(2))
	result, err = e.gangs.Observe(e.ctx, e.key, podgroup.WithoutDelay())
	e.check(err == nil && !result.DelayPodCreation(), "WithoutDelay gave %v and %+v", err, result.Status)
	e.admit()
	result, err = e.gangs.Observe(e.ctx, e.key)
	e.must(err)
	e.check(!result.DelayPodCreation() && result.Group.Spec.MinMember == 2, "got %+v for an admitted group", result)
	e.check(e.marksOf(result, "worker").Group == e.key.Name, "the pod does not join the group")
}
