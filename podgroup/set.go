package podgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/ability"
)

const maxGangsInSet = 5000

// A SetResult is the state of an owner's gangs in one reconcile. It is usable even if it came
// with an error.
type SetResult struct {
	// Results has one entry for each gang, in their order.
	Results []Result
	// Status sums up the gangs that are neither suspended nor finished. It is that of the first
	// that is refused, or else of the first that waits.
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
// from [PodsOf]. A pod belongs to the gang whose group it names.
//
// Any other group of the owner's is deleted once no unfinished pod names it. One gang's refusal or
// error does not delay another's pods. An unchanged set costs no request. A set of more than 5,000
// gangs is invalid, and its groups stay as they are.
func (m *Manager) ReconcileSet(ctx context.Context, owner client.Object, gangs []Gang, pods Pods, options ...EnsureOption) (SetResult, error) {
	whole := request{owner: owner, pods: &pods, option: combined(options)}
	set := SetResult{Results: make([]Result, len(gangs))}
	if !isNil(owner) {
		set.generation = owner.GetGeneration()
	}
	names, err := m.namesOf(whole, gangs)
	var groups []*PodGroup
	if err == nil {
		groups, err = m.ownGroups(ctx, whole)
	}
	if err != nil {
		refused, err := settle(Result{Status: statusFor(err), generation: set.generation}, err)
		set.Results, set.Status, set.Refusal = slices.Repeat([]Result{refused}, len(gangs)), refused.Status, refused.Refusal
		return set, err
	}

	unwanted, spares := m.holdingsOf(groups, &pods), map[string]map[string]holding{}
	for name, held := range unwanted {
		if prefix := prefixOfSpare(name); prefix != "" {
			if spares[prefix] == nil {
				spares[prefix] = map[string]holding{}
			}
			spares[prefix][name] = held
		}
	}
	var errs []error
	for i, gang := range gangs {
		mark, own := names[i], map[string]holding{}
		if !m.stores && !m.off { // the pods name their run, so its id must not change with them
			gang.RunID = cmp.Or(gang.RunID, gang.defaultRunID(owner, names[i]))
			mark = gang.RunID
		}
		if len(spares) > 0 {
			maps.Copy(own, spares[sparePrefix(names[i])])
		}
		set.Results[i], err = settle(m.reconcileGang(ctx, request{owner: owner, gang: &gang, pods: pods.only(unwanted[mark].pods), option: whole.option}, own))
		errs = append(errs, err)
		delete(unwanted, mark)
		for name := range own {
			delete(unwanted, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		if held := unwanted[name]; held.stored {
			old, err := m.reconcileAndReport(ctx, request{owner: owner, gang: &Gang{Name: name, Finished: true}, pods: pods.only(held.pods)})
			set.RequeueAfter, errs = sooner(set.RequeueAfter, old.RequeueAfter), append(errs, err)
		}
	}
	if set.sumUp(names); cmp.Or(errs...) != nil {
		set.RequeueAfter = 0
	}
	return set, cmp.Or(errs...)
}

// namesOf returns the name of each gang's group, or what is wrong with the set as a whole.
func (m *Manager) namesOf(whole request, gangs []Gang) ([]string, error) {
	_, readsMarks := ability.Of[MemberReader](m.backend)
	switch {
	case len(gangs) > maxGangsInSet:
		return nil, invalid(field.TooMany(field.NewPath("gangs"), len(gangs), maxGangsInSet))
	case isNil(whole.owner):
		return nil, invalid(field.Required(field.NewPath("owner"), ""))
	case whole.pods.counts != nil:
		return nil, invalid(field.Forbidden(field.NewPath("pods"), "counts do not tell which gang a pod is in; use PodsOf"))
	case m.stores && !readsMarks:
		return nil, fmt.Errorf("%w: the %s backend cannot tell which group a pod is in", errors.ErrUnsupported, m.description.Name)
	}
	names, seen := make([]string, len(gangs)), make(map[string]bool, len(gangs))
	for i := range gangs {
		whole.gang = &gangs[i]
		if names[i] = m.groupName(whole); seen[names[i]] {
			return nil, invalid(field.Duplicate(field.NewPath("gangs").Index(i).Child("name"), names[i]))
		}
		seen[names[i]] = true
	}
	return names, nil
}

func (r *SetResult) sumUp(names []string) {
	if r.Status = notRequired("the job has no gangs"); len(r.Results) == 0 {
		return
	}
	shown, scheduled, running := 0, 0, 0
	for i, result := range r.Results {
		r.RequeueAfter, r.Refusal = sooner(r.RequeueAfter, result.RequeueAfter), cmp.Or(r.Refusal, result.Refusal)
		if result.urgency() > r.Results[shown].urgency() {
			shown = i
		}
		if result.urgency() >= isScheduled {
			running++
		}
		if result.urgency() == isScheduled {
			scheduled++
		}
	}
	switch r.Status = r.Results[shown].Status; {
	case running > 1 && scheduled == running:
		r.Status.Message = "every gang's minimum is bound to nodes"
	case running > 1:
		r.Status = withNote(r.Status, fmt.Sprintf("that is pod group %s; %d of %d gangs are scheduled", names[shown], scheduled, running))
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
	case !status.waits():
		return isStopped
	case status.Reason == ReasonAwaitingPods || status.Reason == ReasonAwaitingScheduler:
		return isWaiting
	default:
		return isTurnedDown
	}
}
