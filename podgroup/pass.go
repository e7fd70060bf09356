package podgroup

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A request holds the arguments of one call.
type request struct {
	owner  client.Object
	gangs  []Gang
	pods   Pods
	option EnsureOption
	// isSet gives each pod to the gang whose group it names, and releases the owner's other groups.
	isSet bool
	// follows is set if the group is another object's.
	follows bool
	// observed is the group given to Observe, which has no owner and no gang.
	observed *types.NamespacedName
	// isDryRun allows an owner that is not stored yet.
	isDryRun bool
	// lookups may be nil.
	lookups client.Reader
}

// reconcile is the one pass over an owner's gangs. Each step is in the files of its name, and none
// changes what an earlier step returned. A step that fails passes its error on as a value, because
// a failure does not always delay pod creation.
func (m *Manager) reconcile(ctx context.Context, r request) (SetResult, error) {
	job := m.compile(ctx, r)
	observed := m.observe(ctx, job)
	set := SetResult{Results: make([]Result, len(job.gangs)), generation: job.generation}
	var errs []error
	for i, w := range job.gangs {
		w := m.atStage(w, &observed.gangs[i].pods.Whole)
		f := observed.gangs[i]
		f.stall = m.judgeStall(w, f)
		f, done := m.decideAndWrite(ctx, w, f)
		f.stall = m.remember(w, f, done.own)
		result, err := m.diagnose(ctx, w, f, done)
		result = m.diagnoseStall(w, f.stall, result)
		m.report(w, f, result, err)
		set.Results[i], err = settle(result, err)
		errs = append(errs, err)
	}
	for _, leftover := range observed.leftovers {
		done := m.writeGroup(ctx, m.decideLeftover(job, leftover))
		m.reportLeftover(job, leftover.stored, done)
		set.RequeueAfter = sooner(set.RequeueAfter, done.decided.retryRelease)
		errs = append(errs, done.err)
	}
	if r.isSet {
		m.reportSet(job, set.warnOfOutsiders(job, observed), nil)
	}
	m.memories.SweepSometimes(ctx)
	return set, cmp.Or(cmp.Or(errs...), observed.err)
}

// decideAndWrite decides once, unless that fails. It also returns the facts that it last went by.
func (m *Manager) decideAndWrite(ctx context.Context, w *wanted, f facts) (facts, outcome) {
	done := m.write(ctx, m.decide(w, f))
	if done.lostRace() {
		// The backend now knows that its cache was stale, and reads afresh.
		f = m.observeAgain(ctx, w, f)
		done = done.followedBy(m.write(ctx, m.decide(w, f)))
	}
	if done.hasFailed() && f.pods.Whole.All.Members() > 0 {
		f = m.observeAgain(ctx, w, f)
		done = done.followedBy(m.write(ctx, m.decideRefusal(w, f, done.own.err)))
	}
	return f, done
}

// settle leaves only an error that a retry can help, and that is not a wait.
func settle(result Result, err error) (Result, error) {
	switch {
	case needsEdit(err):
		result.Refusal = err
	case isWait(err):
		result.RequeueAfter = sooner(result.RequeueAfter, retryInterval)
	case err != nil:
		result.RequeueAfter = 0 // controller-runtime complains of both at once
		return result, err
	}
	return result, nil
}

// sooner returns the shorter of two times until a requeue, where zero is never.
func sooner(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }
