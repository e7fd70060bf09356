package podgroup

import (
	"cmp"
	"testing"
	"time"

	"github.com/gangkit/gangkit/internal/census"
)

func TestDiagnose(t *testing.T) {
	const sibling, cause = "0/1 nodes are available: 1 optimistic rejection in PostFilter", "0/1 nodes are available: 1 too small"
	var (
		scheduled = ScheduledStatus()
		pending   = Status{State: StatePending, Reason: ReasonAwaitingScheduler}
		vague     = Status{State: StateAdmitted, Reason: ReasonUnschedulable, Message: "the group does not fit"}
		noQueue   = Status{State: StateAdmitted, Reason: ReasonQueueNotFound}

		oneUnbound = func() *census.Gang {
			return with(workersAre(census.Count{Live: 4, Ungated: 4, Bound: 3}), func(c *census.Census) { c.NewestUnbound = testTime })
		}
		refused = with(oneUnbound(), func(c *census.Census) { c.Refusals = []census.Refusal{{Message: sibling}, {Message: cause}} })
		counted = with(oneUnbound(), func(c *census.Census) { c.Source = census.FromCounts })
		strays  = with(workersAre(running(3)), func(c *census.Census) { c.Add("wroker", running(1)) })
		inWaves = func(r *request) { r.gangs[0].Roles[0].Remaining = new(int32(6)) }
		unknown = census.NewGang(census.FromNothing, census.Layout{})
	)
	for _, c := range []struct {
		name   string
		edit   func(*request)
		group  Status
		pods   *census.Gang
		found  Status
		waited time.Duration

		want    Reason
		message string
		nudges  bool
	}{
		{name: "bound", group: vague, pods: workersAre(running(4)), want: ReasonScheduled},
		{name: "one has succeeded", pods: workersAre(running(3), census.Count{Succeeded: 1}), want: ReasonScheduled},
		{name: "every pod has failed", group: scheduled, pods: workersAre(census.Count{}), want: ReasonAwaitingPods},
		{name: "one is lost", group: scheduled, pods: workersAre(running(3)), want: ReasonAwaitingPods},
		{name: "its replacement is new", group: scheduled, pods: oneUnbound(), want: ReasonAdmitted, nudges: true},
		{name: "and is ignored", group: scheduled, pods: oneUnbound(), waited: time.Minute, want: ReasonSchedulerNotResponding, nudges: true},
		{name: "or is refused", group: scheduled, pods: refused, want: ReasonUnschedulable, message: cause, nudges: true},
		{name: "or is gated", group: scheduled, pods: workersAre(running(3), census.Count{Live: 1}), want: ReasonSchedulingGated},
		{name: "or has no queue", group: scheduled, pods: oneUnbound(), found: noQueue, want: ReasonQueueNotFound, nudges: true},
		{name: "a pod says more than its group", group: vague, pods: refused, want: ReasonUnschedulable, message: cause, nudges: true},
		{name: "between waves", edit: inWaves, group: scheduled, pods: workersAre(census.Count{Succeeded: 4}), want: ReasonAwaitingPods},
		{name: "a pod of no role does not count", pods: strays, want: ReasonAwaitingPods},
		{name: "with no census, the group is believed", pods: unknown, group: scheduled, want: ReasonScheduled},
		{name: "counts tell nothing of silence", pods: counted, waited: time.Minute, want: ReasonAdmitted, nudges: true},
		{name: "counts and the group's word", group: vague, pods: counted, want: ReasonUnschedulable, message: vague.Message, nudges: true},
		{name: "not looked at yet", group: pending, pods: workersAre(census.Count{}), want: ReasonAwaitingScheduler},
		{name: "never looked at", group: pending, pods: workersAre(census.Count{}), waited: time.Minute, want: ReasonSchedulerNotResponding},
	} {
		t.Run(c.name, func(t *testing.T) {
			group := storedAs(func(g *PodGroup) { g.Status = cmp.Or(c.group, g.Status) })
			_, w := wantedOn(likeCoscheduling, c.pods.Whole.Source, c.edit)
			e := evidence{
				backend: likeCoscheduling, group: group, quorum: w.quorum,
				pods: &c.pods.Whole, explained: c.found, now: testTime.Add(c.waited),
			}
			if got := e.status(); got.Reason != c.want || (c.message != "" && got.Message != c.message) || e.awaitsPlacement() != c.nudges {
				t.Errorf("got %+v, and a nudge: %t", got, e.awaitsPlacement())
			}
		})
	}
}
