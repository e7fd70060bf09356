package podgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/report"
)

// maxGangsInSet leaves a service of 5,000 replicas room for as many again in a rollout.
const maxGangsInSet = 10_000

// A SetResult is the state of an owner's gangs in one reconcile. It is usable even if it came
// with an error.
type SetResult struct {
	// Results has one entry for each gang, in their order.
	Results []Result
	// Status sums up the gangs that are neither suspended nor finished. It is that of the first
	// that is refused, or else of the first that is stalled, or that waits.
	Status Status
	// RequeueAfter is the shortest of the gangs'. Refusal is the first, or is the set's own.
	RequeueAfter time.Duration
	Refusal      error

	generation int64
}

// Condition is as [Result.Condition]. It is True when every gang that should run is scheduled.
func (r SetResult) Condition() metav1.Condition { return r.Status.condition(r.generation) }

// ReconcileSet is [Manager.Reconcile] for an owner with many gangs, such as one for each replica and
// revision of a service. Pass all of them, each with its own Name, and all of the owner's pods
// from [PodsOf]. A pod belongs to the gang whose group it names, or else to a sole gang that has no Name.
//
// Any other group of the owner's is deleted once no unfinished pod names it. One gang's refusal or
// error does not delay another's pods. An unchanged set whose gangs run costs no request. A set of more
// than 10,000 gangs is invalid, and its groups stay as they are.
func (m *Manager) ReconcileSet(ctx context.Context, owner client.Object, gangs []Gang, pods Pods, options ...EnsureOption) (SetResult, error) {
	r := request{owner: owner, gangs: gangs, pods: pods, option: combined(options), lookups: m.options.Lookups, isSet: true}
	if err := m.validateSet(r); err != nil {
		return m.refuseSet(r, err), nil
	}
	set, err := m.reconcile(ctx, r)
	set.sumUp()
	if err != nil {
		set.RequeueAfter = 0
	}
	return set, err
}

// validateSet returns what is wrong with a set as a whole.
func (m *Manager) validateSet(r request) error {
	switch {
	case len(r.gangs) > maxGangsInSet:
		return invalid(field.TooMany(field.NewPath("gangs"), len(r.gangs), maxGangsInSet))
	case isNil(r.owner):
		return validateOwner(nil)
	case r.pods.counts != nil:
		return invalid(field.Forbidden(field.NewPath("pods"), "counts do not tell which gang a pod is in; use PodsOf"))
	case m.stores && m.members == nil:
		return fmt.Errorf("%w: the %s backend cannot tell which group a pod is in", errors.ErrUnsupported, m.description.Name)
	}
	seen := make(sets.Set[string], len(r.gangs))
	for i := range r.gangs {
		name := m.groupName(r, &r.gangs[i])
		if seen.Has(name) {
			return invalid(field.Duplicate(field.NewPath("gangs").Index(i).Child("name"), name))
		}
		seen.Insert(name)
	}
	return nil
}

func (m *Manager) refuseSet(r request, refusal error) SetResult {
	j, _ := m.compileOwner(r)
	m.reportSet(j, nil, refusal)
	refused := Result{Status: statusFor(refusal), Refusal: refusal, generation: j.generation}
	return SetResult{Results: slices.Repeat([]Result{refused}, len(r.gangs)), Status: refused.Status, Refusal: refusal, generation: j.generation}
}

// warnOfOutsiders gives each gang a warning that a pod may be one of its own, and returns that.
func (r *SetResult) warnOfOutsiders(j *job, o observed) []Warning {
	hasOptedOut := func(w *wanted) bool { return w.mode != ModeGang }
	if !o.hasOutsiders || len(j.gangs) == 0 || slices.ContainsFunc(j.gangs, hasOptedOut) {
		return nil
	}
	warning := Warning{Reason: WarningOutsideGroup, Field: "pods", Message: "some name no pod group, so they count towards no gang's minimum"}
	for i := range r.Results {
		r.Results[i].Warnings = append(r.Results[i].Warnings, warning)
	}
	return []Warning{warning}
}

func (r *SetResult) sumUp() {
	if len(r.Results) == 0 {
		r.Status = notRequired("the job has no gangs")
		return
	}
	shown := &r.Results[0]
	var running, scheduled int
	for i, result := range r.Results {
		r.RequeueAfter = sooner(r.RequeueAfter, result.RequeueAfter)
		r.Refusal = cmp.Or(r.Refusal, result.Refusal)
		if result.urgency() > shown.urgency() {
			shown = &r.Results[i]
		}
		if result.urgency() >= isScheduled {
			running++
		}
		if result.urgency() == isScheduled {
			scheduled++
		}
	}
	r.Status = shown.Status
	switch {
	case running > 1 && scheduled == running:
		r.Status.Message = "every gang's minimum is bound to nodes"
	case running > 1:
		r.Status.Message = report.WithNote(r.Status.Message, fmt.Sprintf("that is pod group %s; %d of %d gangs are scheduled", shown.groupName, scheduled, running))
	}
}

// An urgency says how much the owner of a set needs to hear of one gang.
type urgency int

const (
	needsNoGroup urgency = iota
	isStopped
	isScheduled
	isAdmitted
	isWaiting
	isTurnedDown
	isStalled
	isRefused
)

func (r Result) urgency() urgency {
	switch status := r.Status; {
	case r.Refusal != nil:
		return isRefused
	case status.Reason == ReasonNotRequired:
		return needsNoGroup
	case status.State == StateScheduled:
		return isScheduled
	case status.Reason == ReasonAdmitted:
		return isAdmitted
	case status.Reason == ReasonStalled:
		return isStalled
	case !status.waits():
		return isStopped
	case status.Reason == ReasonAwaitingPods || status.Reason == ReasonAwaitingScheduler:
		return isWaiting
	default:
		return isTurnedDown
	}
}
