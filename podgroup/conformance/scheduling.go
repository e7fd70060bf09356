package conformance

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/podgroup"
)

func schedulingCases() []testCase[*world] {
	return []testCase[*world]{
		{name: "ControlBindsPartly", rule: "Without a group the same pods do bind partly, so the other cases can fail.", run: controlBindsPartly},
		{name: "NoneThenAll", rule: "No pod is bound while one does not fit, the job says why, and then all are.", run: func(w *world) { noneThenAll(w, false) }},
		{name: "NoneThenAllWithoutTotal", rule: "The same holds with no minResources, by placement alone.", run: func(w *world) { noneThenAll(w, true) }},
		{name: "Competition", rule: "Two gangs never split the capacity for one, and the loser starts when the winner is released.", run: competition},
		{name: "Elastic", rule: "An elastic gang starts at its minimum, and no lower.", run: elastic},
		{name: "RoleMinimums", rule: "Spare pods of one role do not stand in for another's.", needs: []podgroup.Feature{podgroup.FeatureRoleMinimums}, run: roleMinimums},
		{name: "LateRole", rule: "The gang starts without its late role, which then joins it.", run: lateRole},
		{name: "LateRoleAfterSuccess", rule: "A late role also starts when all of the others have succeeded.", run: lateRoleAfterSuccess},
		{name: "ShrinkAndGrow", rule: "A gang starts when it shrinks to fit, and grows all-or-nothing.", needs: needsStorage, run: shrinkAndGrow},
		{name: "SuspendAndResume", rule: "A suspended gang gives up its nodes, and queues afresh.", run: suspendAndQueueAfresh},
		{name: "SuspendHalfPlaced", rule: "Pods that were held for a suspended gang do not count when it resumes.", run: suspendHalfPlaced},
		{name: "ReplacedMember", rule: "The replacement for a member binds.", run: replacedMember},
		{name: "ReplacedAfterSuccess", rule: "So it does after another member has succeeded.", run: replacedAfterSuccess},
		{name: "CollectedWithOwner", rule: "The group goes with its owner.", needs: needsStorage, run: collectedWithOwner},
	}
}

func controlBindsPartly(w *world) {
	w.setRoom(slot, 2)
	gang := w.workers(3)
	gang.Mode = podgroup.ModeOff
	j := w.newJob("control", gang)
	w.untilBound(j, 2)
	w.stays("partly bound", func() { w.check(j.bound() == 2, "the room is not scarce: %v", j) })
}

func noneThenAll(w *world, omitResources bool) {
	w.setRoom(slot, 2)
	gang := w.workers(3)
	gang.OmitResources = omitResources
	j := w.newJob("gang", gang)
	w.staysRefused(j)
	// Only the scheduler knows which resource is short. Without a total it may not say.
	w.until("the scheduler's own message", func() bool {
		return strings.Contains(j.state.Status.Message, string(w.resourceName(slot))) || (omitResources && j.state.Status.Message != "")
	})
	w.staysExplainedAlike(j, 4*time.Second)
	w.setRoom(slot, 3)
	w.untilBound(j, 3)
	w.check(j.state.Status.State == podgroup.StateScheduled, "a bound gang is not called scheduled: %v", j)
}

func competition(w *world) {
	w.setRoom(slot, 4)
	var rivals [2]*job
	for i, name := range []string{"one", "two"} {
		gang := w.workers(4)
		gang.OmitResources = true // so that both get as far as pods
		rivals[i] = w.newJob(name, gang)
	}
	neverBoth := func() { w.check(rivals[0].bound() == 0 || rivals[1].bound() == 0, "the room is split: %v", w.jobs) }
	w.until("a winner", func() bool {
		neverBoth()
		return rivals[0].bound() == 4 || rivals[1].bound() == 4
	})
	winner, loser := rivals[0], rivals[1]
	if loser.bound() > 0 {
		winner, loser = loser, winner
	}
	w.staysRefused(loser)
	winner.suspend()
	w.untilBound(loser, 4)
}

func elastic(w *world) {
	w.setRoom(slot, 1)
	gang := w.workers(4)
	gang.Roles[0].MinMember = new(int32(2))
	j := w.newJob("gang", gang)
	w.staysRefused(j)
	w.setRoom(slot, 2)
	w.untilBound(j, 2)
	w.check(j.state.Status.State == podgroup.StateScheduled, "a gang at its minimum is not called scheduled: %v", j)
}

func roleMinimums(w *world) {
	w.setRoom(slot, 4)
	w.setRoom(rare, 1)
	spare := w.role("spare", 3, slot)
	spare.MinMember = new(int32(0))
	j := w.newJob("gang", podgroup.Gang{Roles: []podgroup.Role{w.role("head", 1, slot), spare, w.role("worker", 2, rare)}, OmitResources: true})
	w.staysRefused(j)
	w.setRoom(rare, 2)
	w.untilBound(j, 6)
}

func lateRole(w *world) {
	w.setRoom(slot, 3)
	gang := w.workers(2)
	launcher := w.role("launcher", 1, slot)
	launcher.Late = true
	gang.Roles = append(gang.Roles, launcher)
	j := w.newJob("gang", gang)
	w.untilBound(j, 2)
	j.startLate = true
	w.untilBound(j, 3)
}

func lateRoleAfterSuccess(w *world) {
	w.setRoom(slot, 2)
	gang := w.workers(1)
	gang.Roles[0].Late = true
	gang.Roles = append(gang.Roles, w.quickRole())
	j := w.newJob("gang", gang)
	w.untilBound(j, 1)
	w.untilPhase(j, corev1.PodSucceeded, 1)
	j.startLate = true
	w.untilBound(j, 2)
}

func shrinkAndGrow(w *world) {
	w.setRoom(slot, 2)
	gang := w.workers(3)
	gang.OmitResources = true
	j := w.newJob("gang", gang)
	w.staysRefused(j)
	j.gang.Roles[0].Replicas = 2
	j.deletePod("worker", 2)
	w.untilBound(j, 2)

	w.setRoom(slot, 3)
	j.gang.Roles[0].Replicas = 4
	// Nothing orders a scheduler's view of the group against its view of new pods.
	j.delayPods = true
	w.stays("as it was", func() { w.check(j.bound() == 2, "growing the group cost it pods: %v", j) })
	j.delayPods = false
	w.stays("without its new pods", func() { w.check(j.bound() == 2, "the gang grew by half: %v", j) })
	w.setRoom(slot, 4)
	w.untilBound(j, 4)
}

func suspendAndQueueAfresh(w *world) {
	w.setRoom(slot, 2)
	first := w.newJob("one", w.workers(2))
	w.untilBound(first, 2)
	first.suspend()
	second := w.newJob("two", w.workers(2))
	w.untilBound(second, 2)
	first.resume()
	w.staysRefused(first)
	second.suspend()
	w.untilBound(first, 2)
}

// suspendHalfPlaced needs a gang that is short by under a tenth: a scheduler may go
// on holding room for such a gang, where it turns a smaller one back at once.
func suspendHalfPlaced(w *world) {
	w.setRoom(slot, 10)
	gang := w.workers(11)
	gang.OmitResources = true
	j := w.newJob("gang", gang)
	w.staysRefused(j)
	j.suspend()

	w.setRoom(slot, 2)
	j.gang.Roles[0].Replicas = 3
	j.resume()
	w.staysRefused(j)
	w.setRoom(slot, 3)
	w.untilBound(j, 3)
}

func replacedMember(w *world) {
	w.setRoom(slot, 3)
	j := w.newJob("gang", w.workers(3))
	w.untilBound(j, 3)
	j.deletePod("worker", 1)
	w.untilBound(j, 3)
}

func replacedAfterSuccess(w *world) {
	w.setRoom(slot, 2)
	gang := w.workers(1)
	gang.Roles = append(gang.Roles, w.quickRole())
	j := w.newJob("gang", gang)
	w.untilBound(j, 2)
	w.untilPhase(j, corev1.PodSucceeded, 1)
	j.deletePod("worker", 0)
	w.untilBound(j, 2)
}

func collectedWithOwner(w *world) {
	w.setRoom(slot, 2)
	j := w.newJob("gang", w.workers(2))
	w.untilBound(j, 2)
	w.check(j.group() != nil, "the job has no group")
	w.jobs = nil
	w.must(w.cluster.Client.Delete(w.ctx, j.owner))
	w.until("the group collected", func() bool { return j.group() == nil })
}
