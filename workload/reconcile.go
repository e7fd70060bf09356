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
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gangkit/gangkit/internal/decode"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// Children are what a workload's controller has created for it. Find them by [OwnerOf].
type Children struct {
	// Pods include the finished and terminating ones.
	Pods []corev1.Pod
	// Jobs are a JobSet's. They count the completions whose pods have been deleted, which
	// the gang would otherwise wait for.
	Jobs []batchv1.Job
}

// OwnerOf returns the kind and name of the workload that a pod or a Job belongs to, or "" for both.
func OwnerOf(child metav1.Object) (kind, name string) {
	switch labels, controller := child.GetLabels(), metav1.GetControllerOfNoCopy(child); {
	case labels[jobSetNameLabel] != "":
		return jobSetKind, labels[jobSetNameLabel]
	case labels[setNameLabel] != "":
		return leaderWorkerSetKind, labels[setNameLabel]
	case controller != nil && (controller.Kind == jobKind || controller.Kind == statefulSetKind):
		return controller.Kind, controller.Name
	default:
		return "", ""
	}
}

// Reconcile creates, updates and deletes the PodGroups of a stored workload, which owns them. If the
// workload is neither decorated nor enrolled, it creates none, and deletes those that no unfinished pod uses. It
// always passes [podgroup.ClaimOrphan].
//
// The controller must watch the workload, its children, and its groups through [podgroup.Manager.Source].
func (w *Workload) Reconcile(ctx context.Context, gangs *podgroup.Manager, children Children, options ...podgroup.EnsureOption) (Result, error) {
	// What an earlier workload of this name has finished awaits the garbage collector, and is no completion.
	created := w.object.GetCreationTimestamp()
	pods := without(children.Pods, func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded && pod.CreationTimestamp.Before(&created)
	})
	jobs := slices.DeleteFunc(slices.Clone(children.Jobs), func(job batchv1.Job) bool { return job.CreationTimestamp.Before(&created) })
	wanted, roleLabel, fault := w.kind.current(w, Children{pods, jobs})
	fault = cmp.Or(w.fault, fault)
	// The replicas of a LeaderWorkerSet that is no longer decorated are replaced whole, and are gangs until then.
	if _, isSet := w.kind.(*leaderWorkerSet); !w.hasGang() && (!isSet || w.Enrolled()) {
		for i := range wanted {
			wanted[i].Mode = podgroup.ModeOff
		}
	}
	// A group's name has a hash of the workload's, so one without an owner is from before a delete with --cascade=orphan.
	options = append(slices.Clip(options), podgroup.ClaimOrphan())
	if w.object.GetKind() != jobKind { // their controllers cannot be made to wait
		options = append(options, podgroup.WithoutDelay())
	}

	state := Result{generation: w.object.GetGeneration(), goAhead: true}
	var results []podgroup.Result
	var err error
	switch isSet := w.object.GetKind() == leaderWorkerSetKind || len(wanted) != 1; {
	case isSet && !w.hasHadGangs(pods): // a set would delete the groups that someone else keeps for it
		state.Status = withoutGang
	case !isSet:
		// Unlike a set, this also counts the pods from before the workload opted in.
		var result podgroup.Result
		result, err = gangs.Reconcile(ctx, w.object, wanted[0], podgroup.PodsOf(pods, roleLabel), options...)
		state.Status, state.RequeueAfter, state.goAhead, results = result.Status, result.RequeueAfter, !result.DelayPodCreation(), []podgroup.Result{result}
	default:
		var set podgroup.SetResult
		set, err = gangs.ReconcileSet(ctx, w.object, wanted, podgroup.PodsOf(pods, roleLabel), options...)
		state.Status, state.RequeueAfter, results = set.Status, set.RequeueAfter, set.Results
	}

	state.holdsGate = w.gateHolder(wanted, results)
	if i := slices.IndexFunc(results, func(result podgroup.Result) bool { return result.Refusal != nil }); i >= 0 {
		fault = w.locateError(wanted[i], results[i].Refusal)
		state.Refusal = fault
	} else if w.hasGang() && errors.Is(fault, podgroup.ErrInvalid) {
		state.Refusal = fault
	}
	state.Status = cmp.Or(w.statusInPlaceOf(state.Status, fault), state.Status)
	return state, err
}

// without copies the pods only if it leaves some out. They are large, and can be thousands.
func without(pods []corev1.Pod, isLeftOut func(*corev1.Pod) bool) []corev1.Pod {
	var kept []int
	for i := range pods {
		if !isLeftOut(&pods[i]) {
			kept = append(kept, i)
		}
	}
	if len(kept) == len(pods) {
		return pods
	}
	copied := make([]corev1.Pod, len(kept))
	for to, from := range kept {
		copied[to] = pods[from]
	}
	return copied
}

// gateHolder takes no results for a workload that has no groups.
func (w *Workload) gateHolder(wanted []podgroup.Gang, results []podgroup.Result) func(*corev1.Pod) bool {
	held := sets.New[string]()
	for i, result := range results {
		if result.HoldGates() {
			held.Insert(wanted[i].Name)
		}
	}
	return func(pod *corev1.Pod) bool { return held.Len() > 0 && held.Has(w.groupName(w.kind.partOf(pod))) }
}

// withoutGang's message is read back from the workload's status, so it can never change.
var withoutGang = podgroup.Status{
	State: podgroup.StateScheduled, Reason: podgroup.ReasonNotRequired,
	Message: "the pod templates were not decorated when the workload was created, so it has no gang",
}

func (w *Workload) hasHadGangs(pods []corev1.Pod) bool {
	wasUndecorated := w.object.GetAnnotations()[undecoratedAnnotation] == string(w.object.GetUID())
	isDecorated := func(pod corev1.Pod) bool { return pod.Annotations[keys.Workload] == w.identity() }
	if w.Decorated() || w.Enrolled() || wasUndecorated || slices.ContainsFunc(pods, isDecorated) {
		return true
	}
	// Its templates can also be replaced with no call of Undecorate.
	conditions, _, _ := decode.Field[[]metav1.Condition](w.object, "status", "conditions")
	ours := meta.FindStatusCondition(conditions, podgroup.ConditionType)
	return ours != nil && ours.Message != withoutGang.Message
}

// statusInPlaceOf returns what only the workload can tell, or the zero Status.
func (w *Workload) statusInPlaceOf(gangs podgroup.Status, fault error) podgroup.Status {
	switch {
	case !w.hasGang() && w.OptedIn():
		return withoutGang
	case !w.hasGang() || fault == nil:
		return podgroup.Status{}
	case errors.Is(fault, podgroup.ErrInvalid):
		return podgroup.Status{State: podgroup.StatePending, Reason: podgroup.ReasonInvalid, Message: fault.Error()}
	case errors.Is(fault, errReplicasMissing) && gangs.State == podgroup.StateScheduled:
		return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonAwaitingPods, Message: fault.Error()}
	default:
		return podgroup.Status{}
	}
}
