package podgroup

import (
	"cmp"
	"testing"
	"time"
)

func TestDiagnose(t *testing.T) {
	const sibling, cause = "0/1 nodes are available: 1 optimistic rejection in PostFilter", "0/1 nodes are available: 1 too small"
	var (
		scheduled = ScheduledStatus()
		pending   = Status{State: StatePending, Reason: ReasonAwaitingScheduler}
		vague     = Status{State: StateAdmitted, Reason: ReasonUnschedulable, Message: "the group does not fit"}
		noQueue   = Status{State: StateAdmitted, Reason: ReasonQueueNotFound}

		oneUnbound = workersAre(headcount{live: 4, ungated: 4, bound: 3}).with(func(c *Census) { c.newestUnbound = testTime })
		refused    = oneUnbound.with(func(c *Census) { c.refusals = []refusal{{message: sibling}, {message: cause}} })
		counted    = oneUnbound.with(func(c *Census) { c.source = fromCounts })
		strays     = workersAre(running(3)).with(func(c *Census) { c.add("wroker", running(1)) })
		inWaves    = func(r *request) { r.gang.Roles[0].Remaining = new(int32(6)) }
		byEnsure   = func(r *request) { r.pods = nil }
	)
	for _, c := range []struct {
		name   string
		edit   func(*request)
		group  Status
		pods   Census
		found  Status
		waited time.Duration

		want    Reason
		message string
		nudges  bool
	}{
		{name: "bound", group: vague, pods: workersAre(running(4)), want: ReasonScheduled},
		{name: "one has succeeded", pods: workersAre(running(3).plus(headcount{succeeded: 1})), want: ReasonScheduled},
		{name: "every pod has failed", group: scheduled, pods: workersAre(headcount{}), want: ReasonAwaitingPods},
		{name: "one is lost", group: scheduled, pods: workersAre(running(3)), want: ReasonAwaitingPods},
		{name: "its replacement is new", group: scheduled, pods: oneUnbound, want: ReasonAdmitted, nudges: true},
		{name: "and is ignored", group: scheduled, pods: oneUnbound, waited: time.Minute, want: ReasonSchedulerNotResponding, nudges: true},
		{name: "or is refused", group: scheduled, pods: refused, want: ReasonUnschedulable, message: cause, nudges: true},
		{name: "or is gated", group: scheduled, pods: workersAre(running(3).plus(headcount{live: 1})), want: ReasonSchedulingGated},
		{name: "or has no queue", group: scheduled, pods: oneUnbound, found: noQueue, want: ReasonQueueNotFound, nudges: true},
		{name: "a pod says more than its group", group: vague, pods: refused, want: ReasonUnschedulable, message: cause, nudges: true},
		{name: "between waves", edit: inWaves, group: scheduled, pods: workersAre(headcount{succeeded: 4}), want: ReasonAwaitingPods},
		{name: "a pod of no role does not count", pods: strays, want: ReasonAwaitingPods},
		{name: "but for CountPods it does", edit: byEnsure, pods: strays, want: ReasonScheduled},
		{name: "with no census, the group is believed", edit: byEnsure, group: scheduled, want: ReasonScheduled},
		{name: "counts tell nothing of silence", pods: counted, waited: time.Minute, want: ReasonAdmitted, nudges: true},
		{name: "counts and the group's word", group: vague, pods: counted, want: ReasonUnschedulable, message: vague.Message, nudges: true},
		{name: "not looked at yet", group: pending, pods: workersAre(headcount{}), want: ReasonAwaitingScheduler},
		{name: "never looked at", group: pending, pods: workersAre(headcount{}), waited: time.Minute, want: ReasonSchedulerNotResponding},
	} {
		t.Run(c.name, func(t *testing.T) {
			group := storedAs(func(g *PodGroup) { g.Status = cmp.Or(c.group, g.Status) })
			e := evidence{
				backend: likeCoscheduling, group: group, quorum: wantedOn(likeCoscheduling, c.edit).quorumIn(group, likeCoscheduling),
				pods: c.pods, explained: c.found, now: testTime.Add(c.waited),
			}
			if got := e.status(); got.Reason != c.want || (c.message != "" && got.Message != c.message) || e.awaitsPlacement() != c.nudges {
				t.Errorf("got %+v, and a nudge: %t", got, e.awaitsPlacement())
			}
		})
	}
}
