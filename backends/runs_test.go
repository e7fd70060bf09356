package backends_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/podgroup"
)

func terminate(graceLeft time.Duration, pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod.DeletionTimestamp = &metav1.Time{Time: time.Now().Add(graceLeft)}
	}
}

// groups returns the stored ones, whatever their names.
func (j *job) groups() []unstructured.Unstructured {
	j.Helper()
	plan, err := j.gangs.Plan(j.Context(), j.owner, j.gang)
	j.must(err)
	objects, err := plan.Objects()
	j.must(err)
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(objects[0].GroupVersionKind())
	j.must(j.client.List(j.Context(), list))
	return list.Items
}

func (j *job) wantGroups(when string, want ...string) {
	j.Helper()
	var got []string
	for _, group := range j.groups() {
		got = append(got, group.GetName())
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		j.Errorf("%s: got the groups %v, want %v", when, got, want)
	}
}

func TestEachRunGetsItsOwnGroup(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.start()
		j.gang.Run = "1"
		if state := j.reconcile(); state.Group.Name != "job" || state.Status.Reason != podgroup.ReasonScheduled {
			j.Errorf("the stored group did not keep its name: got %s and %+v", state.Group.Name, state.Status)
		}
		j.restartOperator()
		if state := j.reconcile(); state.Operation != podgroup.OperationNone {
			j.Errorf("an unchanged run was %s", state.Operation)
		}

		j.gang.Run = "2"
		j.pods[0].Status.Phase = corev1.PodSucceeded
		const second = "job-run-5e8c9902-d4735e3a" // clusters store it
		if state := j.wantSize("a new run", 3, 3); state.Group.Name != second || state.Status.Reason == podgroup.ReasonScheduled {
			j.Errorf("got %s and %+v", state.Group.Name, state.Status)
		}
		j.wantGroups("the old pods run", "job", second)
		j.pods = j.pods[:1]
		j.reconcile()
		j.wantGroups("they have finished", second)
		j.wantSize("the old completion stays", 3, 3)
		j.gang.Finished = true
		j.reconcile()
		j.wantGroups("the job has finished")
	})
}

func TestRunKeepsItsNameWhenItsGroupIsLostOrOrphaned(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.gang.Run = "first owner"
		j.start()
		group := &j.groups()[0]
		group.SetOwnerReferences(nil)
		j.must(j.client.Update(j.Context(), group))
		j.owner.UID = "second"
		j.gang.Run = "second owner"
		for _, pod := range j.pods {
			pod.OwnerReferences[0].UID = j.owner.UID
		}
		j.reconcile(podgroup.ClaimOrphan())
		j.reconcile()
		j.wantGroups("it was orphaned", group.GetName())

		j.must(j.client.Delete(j.Context(), &j.groups()[0]))
		j.restartOperator()
		j.reconcile()
		j.wantGroups("it was lost", group.GetName())
	})
}

func TestMinimumAllowsForPodsThatAreNotTheRuns(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.start()
		old := j.pods
		terminate(time.Minute, old...)
		if status := j.reconcile().Status; !strings.Contains(status.Message, "has yet to leave node node") {
			j.Errorf("the message names no pod: %+v", status)
		}
		j.pods = old[:1]
		terminate(-time.Minute, old[0])
		j.admit("head", "worker", "worker")
		if j.gangs.Describe().CountsTerminatingPods {
			j.wantSize("a pod stays on a dead node", 4, 3)
		} else {
			j.wantSize("a pod stays on a dead node", 3, 3)
		}
		j.wantGatesHeld(false, "the new pods all exist")

		old[0].DeletionTimestamp = nil
		isMember := func(pod *corev1.Pod) bool { return pod != old[0] }
		state, err := j.gangs.Reconcile(j.Context(), j.owner, j.gang, podgroup.PodsOf(j.pods, "role").WithMembers(isMember))
		if j.must(err); state.Group.Spec.MinMember != 4 {
			j.Errorf("a stranger in the group gave a minimum of %d", state.Group.Spec.MinMember)
		}
		j.pods = j.pods[1:]
		j.wantSize("it is gone", 3, 3)
	})
}

func TestJobTakesOverTheGroupThatAPredecessorsPodKeeps(t *testing.T) {
	j := newJob(t, "native", podgroup.Options{})
	j.start()
	group := j.native()
	group.SetFinalizers([]string{"example.com/protection"})
	j.must(j.client.Update(t.Context(), group))
	j.must(j.client.Delete(t.Context(), group))
	j.restartOperator()
	j.owner.UID = "second"
	j.gang.Roles[1].Replicas = 4
	j.pods = j.pods[:1]
	j.pods[0].Name = "old"

	terminate(time.Minute, j.pods[0])
	if state := j.reconcile(); !state.DelayPodCreation() || !strings.Contains(state.Status.Message, "Pod old has yet to leave") {
		t.Errorf("got %+v", state.Status)
	}
	terminate(-time.Minute, j.pods[0])
	if state := j.wantSize("the pod is overdue", 6, 0); state.DelayPodCreation() || !strings.Contains(oneLine(&j.groups()[0]), "minCount: 6") {
		t.Errorf("got %+v", state.Status)
	}
	j.gang.PriorityClassName = "urgent"
	if state := j.reconcile(); !state.DelayPodCreation() {
		t.Errorf("a group of another priority was taken over: %+v", state.Status)
	}
}

func TestOptOutReleasesTheGroupOfAnyRun(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.gang.Run = "1"
		key := j.reconcile().Group.Key()
		j.gang = podgroup.Gang{Mode: podgroup.ModeOff}
		warnings := j.reconcile().Warnings
		state, err := j.gangs.Observe(j.Context(), key)
		if j.must(err); state.Group != nil || len(warnings) > 0 {
			j.Errorf("got %+v, and the warnings %v", state.Group, warnings)
		}
	})
}
