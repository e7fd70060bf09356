package workload

import (
	"cmp"
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/decode"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// Reconcile creates, updates and deletes the PodGroups of a stored workload, which owns them. If the
// workload is neither decorated nor enrolled, it creates none, and deletes those that no unfinished pod uses. It
// always passes [podgroup.ClaimOrphan].
//
// The controller must watch the workload, its children, and its groups through [podgroup.Manager.Source].
func (w *Workload) Reconcile(ctx context.Context, gangs *podgroup.Manager, children Children, options ...podgroup.EnsureOption) (Result, error) {
	isMember := w.kind.members(w, children)
	members := pick(children.Pods, isMember)
	wanted, roleLabel, fault := w.currentGangs(members, children.Jobs)
	fault = cmp.Or(w.fault, fault)
	strays := w.strays(gangs, members)
	_, isLeaderWorkerSet := w.kind.(*leaderWorkerSet)
	// The replicas of a LeaderWorkerSet that is no longer decorated are replaced whole, and are gangs until then.
	hasOptedOut := !w.hasGang() && (!isLeaderWorkerSet || w.Enrolled())
	for i := range wanted {
		if hasOptedOut || strays[wanted[i].Name] != nil {
			wanted[i].Mode = podgroup.ModeOff
		}
	}
	if set, ok := w.kind.(*statefulSet); ok {
		set.sizeForRollout(ctx, w, gangs, &wanted[0], members)
	}

	w.setRecovery(gangs.Describe(), wanted, members)

	pods := podgroup.PodsOf(children.Pods, roleLabel).WithMembers(isMember)
	options = w.withOwnOptions(gangs, options)
	state := Result{generation: w.object.GetGeneration(), goAhead: true}
	var results []podgroup.Result
	var err error
	switch isSet := isLeaderWorkerSet || len(wanted) != 1; {
	case isSet && !w.hasHadGangs(members): // a set would delete the groups that someone else keeps for it
		state.Status = withoutGang
	case isSet:
		var set podgroup.SetResult
		set, err = gangs.ReconcileSet(ctx, w.object, wanted, pods, options...)
		state.Status = set.Status
		state.RequeueAfter = set.RequeueAfter
		results = set.Results
	default: // unlike a set, this also counts the pods from before the workload opted in
		var result podgroup.Result
		result, err = gangs.Reconcile(ctx, w.object, wanted[0], pods, options...)
		state.Status = result.Status
		state.RequeueAfter = result.RequeueAfter
		state.goAhead = !result.DelayPodCreation()
		results = []podgroup.Result{result}
	}

	state.holdsGate = w.gateHolder(wanted, results, isMember)
	state.ToEnd = w.podsToEnd(wanted, results, members)
	state.ToRetry = w.creatorsToRetry(wanted, results, members, children.Jobs)
	if i := slices.IndexFunc(results, func(result podgroup.Result) bool { return result.Refusal != nil }); i >= 0 {
		fault = w.locateError(wanted[i], results[i].Refusal)
		state.Refusal = fault
	} else if w.hasGang() && errors.Is(fault, podgroup.ErrInvalid) {
		state.Refusal = fault
	}
	state.Status = cmp.Or(w.statusInPlaceOf(state.Status, fault, strays), state.Status)
	return state, err
}

// currentGangs gives a workload that is created again groups of its own, unless its templates name them.
func (w *Workload) currentGangs(members []*corev1.Pod, jobs []batchv1.Job) (_ []podgroup.Gang, roleLabel string, _ error) {
	gangs, roleLabel, err := w.kind.current(w, members, jobs)
	w.keepVaried(gangs, members)
	if w.Decorated() {
		return gangs, roleLabel, err
	}
	for i := range gangs {
		gangs[i].Run = string(w.object.GetUID())
	}
	return gangs, roleLabel, err
}

func (w *Workload) withOwnOptions(gangs *podgroup.Manager, options []podgroup.EnsureOption) []podgroup.EnsureOption {
	// A group's name has a hash of the workload's, so one without an owner is from before a delete with --cascade=orphan.
	options = append(slices.Clip(options), podgroup.ClaimOrphan())
	if w.object.GetKind() != jobKind { // their controllers cannot be made to wait
		options = append(options, podgroup.WithoutDelay())
	}
	// Its group outlives its templates, and one that refuses a new class would hold back the pods of a rollout.
	if w.object.GetKind() == statefulSetKind && !w.Decorated() && !gangs.Describe().Has(podgroup.FeatureUpdate) {
		options = append(options, podgroup.KeepQueueAndPriority())
	}
	return options
}

// gateHolder takes no results for a workload that has no groups.
func (w *Workload) gateHolder(wanted []podgroup.Gang, results []podgroup.Result, isMember func(*corev1.Pod) bool) func(*corev1.Pod) bool {
	held := resultsWhere(wanted, results, podgroup.Result.HoldGates)
	return func(pod *corev1.Pod) bool {
		return len(held) > 0 && isMember(pod) && held[w.gangOf(pod)] != nil
	}
}

// withoutGang's message is read back from the workload's status, so it can never change.
var withoutGang = podgroup.Status{
	State: podgroup.StateScheduled, Reason: podgroup.ReasonNotRequired,
	Message: "the pod templates were not decorated when the workload was created, so it has no gang",
}

func (w *Workload) hasHadGangs(pods []*corev1.Pod) bool {
	wasUndecorated := w.object.GetAnnotations()[undecoratedAnnotation] == string(w.object.GetUID())
	isDecorated := func(pod *corev1.Pod) bool { return pod.Annotations[keys.Workload] == w.identity() }
	if w.Decorated() || w.Enrolled() || wasUndecorated || slices.ContainsFunc(pods, isDecorated) {
		return true
	}
	// Its templates can also be replaced with no call of Undecorate.
	conditions, _, _ := decode.Field[[]metav1.Condition](w.object, "status", "conditions")
	ours := meta.FindStatusCondition(conditions, podgroup.ConditionType)
	return ours != nil && ours.Message != withoutGang.Message
}

// statusInPlaceOf returns what only the workload can tell, or the zero Status.
func (w *Workload) statusInPlaceOf(gangs podgroup.Status, fault error, strays map[string]*corev1.Pod) podgroup.Status {
	switch astray := w.statusOfStrays(strays); {
	case !w.hasGang() && w.OptedIn() && !w.ManagedElsewhere():
		return withoutGang
	case !w.hasGang():
		return podgroup.Status{}
	case astray.Reason != "":
		return astray
	case errors.Is(fault, podgroup.ErrInvalid):
		return podgroup.Status{State: podgroup.StatePending, Reason: podgroup.ReasonInvalid, Message: fault.Error()}
	case errors.Is(fault, errReplicasMissing) && gangs.State == podgroup.StateScheduled:
		return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonAwaitingPods, Message: fault.Error()}
	default:
		return podgroup.Status{}
	}
}
