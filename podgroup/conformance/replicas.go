package conformance

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/podgroup"
)

const indexLabel = "replica"

// replicasOf returns the roles of replicas that each have a leader and three workers.
func replicasOf(name string, needed, replicas int32, template *corev1.PodTemplateSpec) (roles []podgroup.Role) {
	var indexes []string
	for i := range replicas {
		indexes = append(indexes, fmt.Sprint(i))
	}
	for _, part := range []struct {
		name string
		size int32
	}{{"leader", 1}, {"worker", 3}} {
		roles = append(roles, podgroup.Role{
			Name: name + "-" + part.name, Replicas: replicas * part.size, MinMember: new(needed * part.size), Template: template,
			Subgroup: &podgroup.Subgroup{Name: name, Size: part.size, IndexLabel: indexLabel}, SubgroupIndexes: indexes,
		})
	}
	return roles
}

// service needs 2 of 4 prefill replicas and 1 of 2 decode replicas: 12 of its 24 pods.
func service(template *corev1.PodTemplateSpec) podgroup.Gang {
	return podgroup.Gang{Roles: slices.Concat(replicasOf("prefill", 2, 4, template), replicasOf("decode", 1, 2, template))}
}

// kindOf returns the name of a pod's subgroup.
func kindOf(pod corev1.Pod) string {
	kind, _, _ := strings.Cut(pod.Labels[roleLabel], "-")
	return kind
}

// replicaPods returns all of a gang's pods. Those of the first replicas that its minimum needs are bound.
func (e *env) replicaPods(result podgroup.Result, gang podgroup.Gang) (pods []*corev1.Pod) {
	e.Helper()
	for _, role := range gang.Roles {
		for i := range role.Replicas {
			pod, err := result.NewSubgroupPod(role.Name, fmt.Sprint(i/role.Subgroup.Size))
			if e.must(err); i < *role.MinMember {
				pod.Spec.NodeName = "node"
			}
			pods = append(pods, pod)
		}
	}
	return pods
}

func (e *env) marksOfPod(pod *corev1.Pod) Marks {
	return e.target.ReadMarks(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
}

// groupNames leaves out terminating groups.
func (e *env) groupNames() (names []string) {
	e.Helper()
	groups, err := e.backend.List(e.ctx, podgroup.ListRequest{Namespace: e.namespace, OwnerUID: e.job.UID})
	e.must(err)
	for _, group := range groups {
		if group.DeletionTimestamp == nil {
			names = append(names, group.Name)
		}
	}
	return names
}

func replicasFeature(e *env) {
	gang := service(podTemplate("1"))
	result := e.reconcile(gang, podgroup.WithoutDelay())
	if _, readsMembers := ability.Of[podgroup.MemberReader](e.backend); !e.has(podgroup.FeatureSubgroupIndexes) && (!e.has(podgroup.FeatureStorage) || !readsMembers) {
		e.check(warnsOf(result, podgroup.FeatureSubgroupIndexes), "the loss is not reported: %v", result.Warnings)
		return
	}
	e.check(len(result.Warnings) == 0 && e.stored().Spec.MinMember == 12, "got the minimum %d and the warnings %v", e.stored().Spec.MinMember, result.Warnings)
	pods, sizes := e.replicaPods(result, gang), map[string]int{}
	for _, pod := range pods {
		marks := e.marksOfPod(pod)
		if e.has(podgroup.FeatureSubgroupIndexes) {
			sizes[kindOf(*pod)+marks.Group+marks.Subgroup]++
		} else if marks.Group != e.key.Name {
			sizes[marks.Group]++
		}
	}
	for replica, size := range sizes {
		e.check(size == 4, "the scheduler would take %d pods for the replica %s", size, replica)
	}
	e.check(len(e.groupNames()) == 1, "there are spare groups before the minimum is bound: %v", e.groupNames())
	e.pods = pods
	e.check(e.reconcile(gang).Status.Reason == podgroup.ReasonScheduled, "the gang is not called scheduled")

	if e.has(podgroup.FeatureSubgroupIndexes) {
		stored := e.stored().Spec.Subgroups()
		e.check(len(stored) == 2 && stored[0].Size == 4 && stored[0].MinMember == 8 && len(stored[0].Indexes) == 4 && stored[1].MinMember == 4, "got the subgroups %+v", stored)
	} else {
		e.check(len(e.groupNames()) == 1+len(sizes) && len(sizes) == 3, "got the groups %v for the spare replicas %v", e.groupNames(), sizes)
	}
	e.wantWrites(0, "an unchanged pass", func() { e.reconcile(gang) })
	e.pods = nil
	e.reconcile(podgroup.Gang{Finished: true})
	e.check(len(e.groupNames()) == 0, "a finished job still has the groups %v", e.groupNames())
}

func setCases() []testCase[*env] {
	return []testCase[*env]{
		{name: "SetKeepsOldGroupForItsPods", rule: "A set's old group stays while an unfinished pod names it, and no longer.", needs: needsStorage, run: setKeepsOldGroup},
	}
}

func setKeepsOldGroup(e *env) {
	if _, readsMembers := ability.Of[podgroup.MemberReader](e.backend); !readsMembers {
		e.Skip("sets need a MemberReader")
	}
	keep := func(pods []*corev1.Pod, names ...string) podgroup.SetResult {
		e.Helper()
		var gangs []podgroup.Gang
		for _, name := range names {
			gangs = append(gangs, podgroup.Gang{Name: e.name(name), Roles: workers(2).Roles})
		}
		set, err := e.gangs.ReconcileSet(e.ctx, e.job, gangs, podgroup.PodsOf(pods, ""), podgroup.WithoutDelay())
		e.must(err)
		e.must(set.Refusal)
		return set
	}
	pod, err := keep(nil, "a", "b").Results[0].NewPod("worker")
	e.must(err)
	e.wantWrites(0, "an unchanged set", func() { keep([]*corev1.Pod{pod}, "a", "b") })
	pod.DeletionTimestamp = new(metav1.Now())
	keep([]*corev1.Pod{pod}, "c")
	e.check(slices.Equal(e.groupNames(), []string{e.name("a"), e.name("c")}), "with a pod left in a, got the groups %v", e.groupNames())
	keep(nil, "c")
	e.check(slices.Equal(e.groupNames(), []string{e.name("c")}), "with no pod left, got the groups %v", e.groupNames())
}

func replicaCases() []testCase[*world] {
	return []testCase[*world]{
		{name: "WholeReplicas", rule: "The minimum of replicas binds together, and each spare binds whole or costs nothing.", needs: needsStorage, run: wholeReplicas},
		{name: "ReplacedInReplica", rule: "The replacement for a pod of a replica binds, in the minimum and in a spare.", needs: needsStorage, run: replacedInReplica},
	}
}

// boundReplicas returns the number of whole replicas of each kind, and of pods in partly bound ones.
func (j *job) boundReplicas() (whole map[string]int, strays int) {
	sizes, whole := map[[2]string]int{}, map[string]int{}
	for _, pod := range j.pods {
		if pod.Spec.NodeName != "" {
			sizes[[2]string{kindOf(pod), pod.Labels[indexLabel]}]++
		}
	}
	for replica, size := range sizes {
		whole[replica[0]], strays = whole[replica[0]]+size/4, strays+size%4
	}
	return whole, strays
}

func wholeReplicas(w *world) {
	w.setRoom(slot, 11)
	j := w.newJob("service", service(w.role("", 0, slot).Template))
	w.staysRefused(j)
	w.setRoom(slot, 12)
	w.untilBound(j, 12)
	whole, _ := j.boundReplicas()
	w.check(whole["prefill"] == 2 && whole["decode"] == 1, "got the replicas %v", whole)
	w.until("the condition", j.isScheduled)

	w.setRoom(slot, 15)
	w.staysFor(pastSchedulerTimers, "at its minimum", func() { w.check(j.bound() == 12 && j.isScheduled(), "a spare replica did harm: %v", j) })
	w.setRoom(slot, 16)
	w.untilBound(j, 16)
	_, strays := j.boundReplicas()
	w.check(strays == 0, "%d pods are bound without the rest of their replicas", strays)
	j.suspend()
}

func replacedInReplica(w *world) {
	w.setRoom(slot, 8)
	j := w.newJob("service", podgroup.Gang{Roles: replicasOf("prefill", 1, 2, w.role("", 0, slot).Template)})
	w.untilPhase(j, corev1.PodRunning, 8)
	for index := range int32(2) {
		j.deletePod("prefill-leader", index)
		w.untilBound(j, 8)
	}
}
