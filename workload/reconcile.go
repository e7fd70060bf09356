package workload

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/podgroup"
)

// A State is what [Workload.Reconcile] has found. It is usable even if it came with an error.
type State struct {
	// Condition sums up the workload's gangs.
	Condition metav1.Condition
	// Delayed is the argument for [Workload.Hold].
	Delayed bool
	// RequeueAfter is as in [podgroup.Result].
	RequeueAfter time.Duration
}

// OwnerOf returns the kind and name of the workload that a pod belongs to, or "" for both.
func OwnerOf(pod *corev1.Pod) (kind, name string) {
	switch controller := metav1.GetControllerOfNoCopy(pod); {
	case pod.Labels[jobSetNameLabel] != "":
		return jobSetKind, pod.Labels[jobSetNameLabel]
	case pod.Labels[setNameLabel] != "":
		return leaderWorkerSetKind, pod.Labels[setNameLabel]
	case controller != nil && (controller.Kind == jobKind || controller.Kind == statefulSetKind):
		return controller.Kind, controller.Name
	default:
		return "", ""
	}
}

// Reconcile keeps the groups of a stored workload, which owns them. Pass all of its pods, by [OwnerOf]. For
// a workload that is not marked, it only deletes the groups that its pods have left.
//
// The controller must watch the workload, its pods, and its groups through [podgroup.Manager.Source].
func (w *Workload) Reconcile(ctx context.Context, gangs *podgroup.Manager, pods []corev1.Pod, options ...podgroup.EnsureOption) (State, error) {
	// Finished pods of an earlier workload of this name await the garbage collector, and are no completions.
	created := w.object.GetCreationTimestamp()
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded && pod.CreationTimestamp.Before(&created)
	})
	wanted, roleLabel, fault := w.kind.current(w, pods)
	if _, isSet := w.kind.(*leaderWorkerSet); !isSet && !w.Marked() {
		for i := range wanted {
			wanted[i].Mode = podgroup.ModeOff
		}
	}
	if w.object.GetKind() != jobKind { // their controllers cannot be held
		options = append(slices.Clip(options), podgroup.WithoutDelay())
	}

	var state State
	var results []podgroup.Result
	var err error
	if w.object.GetKind() != leaderWorkerSetKind && len(wanted) == 1 {
		// Unlike a set, this also counts the pods from before the workload opted in.
		var result podgroup.Result
		result, err = gangs.Reconcile(ctx, w.object, wanted[0], podgroup.PodsOf(pods, roleLabel), options...)
		state, results = State{result.Condition(), result.DelayPodCreation(), result.RequeueAfter}, []podgroup.Result{result}
	} else {
		var set podgroup.SetResult
		set, err = gangs.ReconcileSet(ctx, w.object, wanted, podgroup.PodsOf(pods, roleLabel), options...)
		state, results = State{Condition: set.Condition(), RequeueAfter: set.RequeueAfter}, set.Results
	}

	if i := slices.IndexFunc(results, func(result podgroup.Result) bool { return result.Refusal != nil }); i >= 0 {
		fault = w.Locate(wanted[i], results[i].Refusal)
	}
	if status := w.statusInPlaceOf(state.Condition, fault); status.Reason != "" {
		generation := state.Condition.ObservedGeneration
		state.Condition = podgroup.Result{Status: status}.Condition()
		state.Condition.ObservedGeneration = generation
	}
	return state, err
}

// statusInPlaceOf returns what only the workload can tell, or the zero Status.
func (w *Workload) statusInPlaceOf(gangs metav1.Condition, fault error) podgroup.Status {
	switch {
	case !w.Marked() && w.OptedIn():
		return podgroup.Status{
			State: podgroup.StateScheduled, Reason: podgroup.ReasonNotRequired,
			Message: "the pod templates were not marked when the workload was created, so it has no gang",
		}
	case !w.Marked() || fault == nil:
		return podgroup.Status{}
	case errors.Is(fault, podgroup.ErrInvalid):
		return podgroup.Status{State: podgroup.StatePending, Reason: podgroup.ReasonInvalid, Message: fault.Error()}
	case errors.Is(fault, errReplicasMissing) && gangs.Status == metav1.ConditionTrue:
		return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonAwaitingPods, Message: fault.Error()}
	default:
		return podgroup.Status{}
	}
}
