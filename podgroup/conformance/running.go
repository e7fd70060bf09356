package conformance

import (
	"errors"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/podgroup"
)

// pastSchedulerTimers outlasts KAI's wait before it evicts a gang that is short of pods, and
// coscheduling's wait for a gang to fill. Both are 60 seconds.
const pastSchedulerTimers = 90 * time.Second

// runningCases are about the life of a gang after its start.
func runningCases() []testCase[*world] {
	needs := func(feature podgroup.Feature) []podgroup.Feature {
		return []podgroup.Feature{podgroup.FeatureStorage, feature}
	}
	return []testCase[*world]{
		{name: "GrowthWithoutRoom", rule: "A running gang that cannot grow keeps its pods, and grows once there is capacity.", needs: needsStorage, run: growthWithoutRoom},
		{name: "OneSucceeds", rule: "The others go on running when a pod has succeeded.", run: oneSucceeds},
		{name: "LossBeforeAnyRuns", rule: "A gang that fills the cluster and loses a pod before any runs gets the replacement bound.", run: lossBeforeAnyRuns},
		{name: "AllPodsFail", rule: "A gang whose pods have failed is not called scheduled.", run: allPodsFail},
		{name: "ShortOfPods", rule: "Nor is one that has lost a pod, or whose minimum has risen.", needs: needsStorage, run: shortOfPods},
		{name: "MovedToMissingQueue", rule: "Nor is one whose new pod waits for a queue that does not exist.", needs: needs(podgroup.FeatureQueue), run: movedToMissingQueue},
		{name: "Waves", rule: "Each wave of a job with more completions than replicas is a gang, and the last may be smaller.", needs: needsStorage, run: waves},
		{name: "OptOutAndIn", rule: "A group stays while a pod needs it, and replacements bind in and out of it.", needs: needsStorage, run: optOutAndIn},
		{name: "GroupDeleted", rule: "A replacement binds after someone has deleted the group.", needs: needsStorage, run: groupDeleted},
		{name: "AdoptedGroupDeleted", rule: "A group whose pods name no role returns without per-role minimums.", needs: needs(podgroup.FeatureRoleMinimums), run: adoptedGroupDeleted},
		{name: "MarksFollowStoredGroup", rule: "With CreateOnly, a replacement is decorated for the group as it is stored.", needs: needs(podgroup.FeaturePriority), run: marksFollowStoredGroup},
		{name: "FollowerOfUnknownRole", rule: "A pod that joins another job's group binds, or its job is refused.", needs: needsStorage, run: followerOfUnknownRole},
		{name: "SuspendedWhileTerminating", rule: "A suspended gang keeps its group until its pods are gone, and says so.", needs: needsStorage, run: suspendedWhileTerminating},
		{name: "InvalidEdit", rule: "An invalid job is not retried, and still gets its replacements if it runs.", needs: needsStorage, run: invalidEdit},
		{name: "InvalidEditAndSuccess", rule: "So it does after one of its pods has succeeded.", needs: needsStorage, run: invalidEditAndSuccess},
		{name: "RefusedReplacement", rule: "A gang that cannot get its replacement is called stalled, and its message holds still.", run: refusedReplacement},
		{name: "OnlyCounts", rule: "An operator that has only counts gets a gang too.", run: onlyCounts},
	}
}

// runningJob returns a job whose workers run, and fill the room.
func (w *world) runningJob(workers int32) *job {
	w.Helper()
	w.setRoom(slot, int(workers))
	j := w.newJob("gang", w.workers(workers))
	w.untilPhase(j, corev1.PodRunning, int(workers))
	return j
}

// replace deletes a worker, and waits until the job is whole again.
func (j *job) replace(index int32) {
	j.Helper()
	whole := j.bound()
	j.deletePod("worker", index)
	j.untilBound(j, whole)
}

func (j *job) deleteGroup() {
	j.Helper()
	group := j.group()
	j.must(j.cluster.Backend.Delete(j.ctx, podgroup.DeleteRequest{Key: group.Key(), UID: group.UID}))
}

// staysShortOfPods waits until the job says that pods are missing, and is not called scheduled after.
func (j *job) staysShortOfPods() {
	j.Helper()
	j.until("a wait for pods", func() bool { return strings.Contains(j.state.Status.Message, "Waiting for pods to be created") })
	j.stays("not scheduled", func() { j.check(!j.isScheduled(), "it is called scheduled: %v", j) })
}

func growthWithoutRoom(w *world) {
	j := w.runningJob(4)
	j.gang.Roles[0].Replicas = 6
	w.staysFor(pastSchedulerTimers, "running", func() { w.check(j.bound() == 4 && !j.isScheduled(), "want 4 pods and a wait: %v", j) })
	w.setRoom(slot, 6)
	w.untilBound(j, 6)
}

func oneSucceeds(w *world) {
	w.setRoom(slot, 3)
	j := w.newJob("gang", w.workers(3))
	j.editPod = func(pod *corev1.Pod, index int32) {
		if index == 0 {
			pod.Spec.Containers[0].Command = []string{"sleep", "3"}
		}
	}
	w.untilPhase(j, corev1.PodSucceeded, 1)
	w.untilPhase(j, corev1.PodRunning, 2)
	w.staysFor(pastSchedulerTimers, "running", func() { w.check(j.inPhase(corev1.PodRunning) == 2 && j.isScheduled(), "want 2 running pods: %v", j) })
}

func lossBeforeAnyRuns(w *world) {
	w.setRoom(slot, 4)
	j := w.newJob("gang", podgroup.Gang{Roles: []podgroup.Role{holdInPending(w.role("leader", 1, slot)), holdInPending(w.role("worker", 3, slot))}})
	w.untilBound(j, 4)
	w.stays("pending", func() { w.check(j.inPhase(corev1.PodPending) == 4, "a pod runs: %v", j) })
	j.delayPods = true
	j.deletePod("leader", 0)
	w.staysFor(5*time.Second, "without its leader", func() { w.check(!j.isScheduled(), "it is called scheduled: %v", j) })
	j.delayPods = false
	w.untilBound(j, 4)
}

func allPodsFail(w *world) {
	w.setRoom(slot, 2)
	gang := w.workers(2)
	gang.Roles[0].Template.Spec.Containers[0].Command = []string{"false"}
	j := w.newJob("gang", gang)
	w.untilPhase(j, corev1.PodFailed, 2)
	j.staysShortOfPods()
}

func shortOfPods(w *world) {
	j := w.runningJob(2)
	j.delayPods = true
	j.deletePod("worker", 0)
	j.staysShortOfPods()
	j.delayPods = false
	w.until("scheduled again", j.isScheduled)

	j.delayPods, j.gang.Roles[0].Replicas = true, 5
	j.staysShortOfPods()
}

func movedToMissingQueue(w *world) {
	j := w.runningJob(2)
	w.setRoom(slot, 3)
	j.delayPods, j.gang.Queue, j.gang.Roles[0].Replicas = true, w.namespace, 3
	w.stays("as it was", func() { w.check(!j.isScheduled(), "it is called scheduled: %v", j) })
	j.delayPods = false
	w.until("a word on the queue", func() bool { return strings.Contains(j.state.Status.Message, j.gang.Queue) })
	w.stays("waiting", func() { w.check(j.bound() == 2 && !j.isScheduled(), "want 2 pods and a wait: %v", j) })
}

func waves(w *world) {
	w.setRoom(slot, 4)
	gang := w.workers(4)
	gang.Roles[0].Template.Spec.Containers[0].Command = []string{"true"}
	j := w.newJob("gang", gang)
	j.completions = 10
	finishWave := func(pods, nextRoom int) {
		w.Helper()
		w.until("the wave's pods", func() bool { return len(j.pods) == pods })
		j.delayPods = true
		w.untilPhase(j, corev1.PodSucceeded, pods)
		w.setRoom(slot, nextRoom)
		w.stays("between waves", func() { w.check(!j.isScheduled(), "it is called scheduled: %v", j) })
		j.delayPods = false
	}
	finishWave(4, 3)
	w.staysRefusedAt(j, 4)
	w.setRoom(slot, 4)
	finishWave(8, 2)
	w.untilBound(j, 10)
}

// needMemberReader skips a case in which the Manager must tell the pods' marks.
func (w *world) needMemberReader() {
	if _, ok := ability.Of[podgroup.MemberReader](w.cluster.Backend); !ok {
		w.Skip("the backend is no MemberReader")
	}
}

func optOutAndIn(w *world) {
	w.needMemberReader()
	j := w.runningJob(2)
	uid := j.group().UID
	keepsGroup := func() {
		group := j.group()
		w.check(group != nil && group.UID == uid && group.DeletionTimestamp == nil, "the group went under its pods: %v", j)
	}
	j.gang.Mode = podgroup.ModeOff
	w.stays("in its group", keepsGroup)
	j.replace(0)

	j.gang.Mode = podgroup.ModeGang
	w.stays("in its group", keepsGroup)
	j.replace(1)
	w.check(j.isScheduled(), "a bound gang is not called scheduled: %v", j)

	j.gang.Mode = podgroup.ModeOff
	j.replace(1)
	w.until("the group released", func() bool { return j.group() == nil })
}

func groupDeleted(w *world) {
	j := w.runningJob(2)
	j.deleteGroup()
	w.stays("running", func() { w.check(j.bound() == 2, "it lost pods: %v", j) })
	j.replace(1)
}

func adoptedGroupDeleted(w *world) {
	w.needMemberReader()
	w.setRoom(slot, 2)
	j := w.newJob("gang", w.workers(2))
	plan, err := w.gangs.Plan(w.ctx, j.owner, j.gang)
	w.must(err)
	plan.Group.Spec.Adopted = true
	_, err = w.cluster.Backend.Create(w.ctx, plan.Group)
	w.must(err)
	j.editPod = func(pod *corev1.Pod, _ int32) {
		namesRole := func(_, value string) bool { return value == "worker" }
		maps.DeleteFunc(pod.Labels, namesRole)
		maps.DeleteFunc(pod.Annotations, namesRole)
	}
	w.untilPhase(j, corev1.PodRunning, 2)

	j.editPod = nil
	j.deleteGroup()
	w.until("a new group", func() bool { return j.group() != nil })
	w.check(j.group().Spec.Adopted, "the group returned with per-role minimums: %+v", j.group().Spec)
	j.replace(1)
}

func marksFollowStoredGroup(w *world) {
	j := w.runningJob(2)
	j.options, j.gang.PriorityClassName = []podgroup.EnsureOption{podgroup.CreateOnly()}, "no-such-class"
	j.replace(1)
}

func followerOfUnknownRole(w *world) {
	leader := w.runningJob(1)
	w.setRoom(slot, 2)
	follower := w.newJob("follower", podgroup.Gang{Name: leader.group().Name, Roles: []podgroup.Role{w.role("guest", 1, slot)}})
	follower.follows = true
	w.until("the follower scheduled or refused", func() bool {
		return (follower.bound() == 1 && follower.isScheduled()) || (follower.state.Refusal != nil && len(follower.pods) == 0)
	})
	if follower.state.Refusal != nil {
		follower.gang.Roles[0].Name = "worker"
		w.untilBound(follower, 1)
	}
}

func suspendedWhileTerminating(w *world) {
	w.setRoom(slot, 2)
	gang := w.workers(2)
	gang.Roles[0].Template.Spec.TerminationGracePeriodSeconds = new(int64(10))
	j := w.newJob("gang", gang)
	w.untilPhase(j, corev1.PodRunning, 2)
	j.gang.Suspended = true
	w.until("the group released", func() bool {
		condition, group := j.state.Condition(), j.group()
		w.check(condition.Status == metav1.ConditionFalse && condition.Reason == string(podgroup.ReasonSuspended), "got the condition %+v", condition)
		for _, pod := range j.pods {
			w.check(pod.Status.Phase != corev1.PodRunning || (group != nil && group.DeletionTimestamp == nil), "the group went before pod %s", pod.Name)
		}
		return group == nil
	})
}

func invalidEdit(w *world) {
	j := w.runningJob(2)
	j.gang.MinMember = new(int32(3))
	j.replace(1)
	w.check(errors.Is(j.state.Refusal, podgroup.ErrInvalid) && j.state.RequeueAfter == 0 && j.state.Status.Reason == podgroup.ReasonInvalid,
		"got the refusal %v and a requeue after %s: %v", j.state.Refusal, j.state.RequeueAfter, j)
}

func invalidEditAndSuccess(w *world) {
	if _, ok := ability.Of[podgroup.Resizer](w.cluster.Backend); !ok {
		w.Skip("the backend is no Resizer")
	}
	w.setRoom(slot, 3)
	j := w.newJob("gang", podgroup.Gang{Roles: []podgroup.Role{w.role("worker", 2, slot), w.role("quick", 1, slot)}})
	j.gang.Roles[1].Template.Spec.Containers[0].Command = []string{"sleep", "10"}
	w.untilBound(j, 3)
	j.gang.MinMember = new(int32(4))
	w.untilPhase(j, corev1.PodSucceeded, 1)
	j.replace(0)
}

func refusedReplacement(w *world) {
	j := w.runningJob(2)
	j.delayPods = true
	j.deletePod("worker", 1)
	w.setRoom(slot, 1)
	j.staysShortOfPods()
	j.delayPods = false
	w.staysRefusedAt(j, 1)
	w.until("the reason Stalled", func() bool { return j.state.Status.Reason == podgroup.ReasonStalled })
	w.staysExplainedAlike(j, 15*time.Second)
}

func onlyCounts(w *world) {
	w.setRoom(slot, 1)
	gang := w.workers(1)
	gang.Roles, gang.OmitResources = append(gang.Roles, w.quickRole()), true
	j := w.newJob("gang", gang)
	j.onlyCounts = true
	w.until("its pods", func() bool { return len(j.pods) == 2 })
	w.stays("unbound", func() { w.check(j.bound() == 0 && !j.isScheduled(), "want no pod bound: %v", j) })
	w.setRoom(slot, 2)
	w.untilPhase(j, corev1.PodSucceeded, 1)
	w.untilBound(j, 2)
	j.replace(0)
	w.check(j.isScheduled(), "a bound gang is not called scheduled: %v", j)
}
