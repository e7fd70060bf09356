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
// templates are not decorated, it creates none, and deletes those that no unfinished pod uses. It
// always passes [podgroup.ClaimOrphan].
//
// The controller must watch the workload, its children, and its groups through [podgroup.Manager.Source].
func (w *Workload) Reconcile(ctx context.Context, gangs *podgroup.Manager, children Children, options ...podgroup.EnsureOption) (Result, error) {
	// What an earlier workload of this name has finished awaits the garbage collector, and is no completion.
	created := w.object.GetCreationTimestamp()
	pods := slices.DeleteFunc(slices.Clone(children.Pods), func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded && pod.CreationTimestamp.Before(&created)
	})
	jobs := slices.DeleteFunc(slices.Clone(children.Jobs), func(job batchv1.Job) bool { return job.CreationTimestamp.Before(&created) })
	wanted, roleLabel, fault := w.kind.current(w, Children{pods, jobs})
	if _, isSet := w.kind.(*leaderWorkerSet); !isSet && !w.Decorated() {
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

	if i := slices.IndexFunc(results, func(result podgroup.Result) bool { return result.Refusal != nil }); i >= 0 {
		fault = w.LocateError(wanted[i], results[i].Refusal)
		state.Refusal = fault
	} else if w.Decorated() && errors.Is(fault, podgroup.ErrInvalid) {
		state.Refusal = fault
	}
	state.Status = cmp.Or(w.statusInPlaceOf(state.Status, fault), state.Status)
	return state, err
}

// withoutGang's message is read back from the workload's status, so it can never change.
var withoutGang = podgroup.Status{
	State: podgroup.StateScheduled, Reason: podgroup.ReasonNotRequired,
	Message: "the pod templates were not decorated when the workload was created, so it has no gang",
}

func (w *Workload) hasHadGangs(pods []corev1.Pod) bool {
	wasUndecorated := w.object.GetAnnotations()[undecoratedAnnotation] == string(w.object.GetUID())
	isDecorated := func(pod corev1.Pod) bool { return pod.Annotations[ownerAnnotation] == w.identity() }
	if w.Decorated() || wasUndecorated || slices.ContainsFunc(pods, isDecorated) {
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
	case !w.Decorated() && w.OptedIn():
		return withoutGang
	case !w.Decorated() || fault == nil:
		return podgroup.Status{}
	case errors.Is(fault, podgroup.ErrInvalid):
		return podgroup.Status{State: podgroup.StatePending, Reason: podgroup.ReasonInvalid, Message: fault.Error()}
	case errors.Is(fault, errReplicasMissing) && gangs.State == podgroup.StateScheduled:
		return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonAwaitingPods, Message: fault.Error()}
	default:
		return podgroup.Status{}
	}
}
