// Package controller reconciles Kubeflow jobs. This file holds all of its use of
// gangkit; pods.go and status.go are what any job operator has.
package controller

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/gangkit/gangkit/internal/kubeflow"
	"github.com/gangkit/gangkit/podgroup"
)

// A Reconciler runs the jobs of one kind.
type Reconciler struct {
	Kind schema.GroupVersionKind
	// Cache reads, and needs the [OwnerIndex]. Client writes. A manager's client would read unstructured
	// jobs from the API server on every reconcile.
	Cache    client.Reader
	Client   client.Client
	Recorder events.EventRecorder
	Gangs    *podgroup.Manager
	Recovery podgroup.Recovery
}

// Setup adds a controller for each job kind that the cluster serves.
func Setup(ctx context.Context, mgr ctrl.Manager, gangs *podgroup.Manager) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, OwnerIndex, OwnerUID); err != nil {
		return err
	}
	served := false
	for _, kind := range kubeflow.Kinds() {
		mapping, err := mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Group: kubeflow.Group, Kind: kind})
		if meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return err
		}
		served = true
		r := &Reconciler{
			Kind: mapping.GroupVersionKind, Cache: mgr.GetCache(), Client: mgr.GetClient(),
			Recorder: mgr.GetEventRecorder("gangkit-example"), Gangs: gangs, Recovery: podgroup.DefaultRecovery(),
		}
		err = ctrl.NewControllerManagedBy(mgr).
			For(r.newJob()).
			Owns(&corev1.Pod{}).
			WatchesRawSource(gangs.Source(r.newJob())).
			WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
			Complete(r)
		if err != nil {
			return err
		}
	}
	if !served {
		return errors.New("the cluster serves no Kubeflow job kind; apply config/crds.yaml")
	}
	return nil
}

func (r *Reconciler) newJob() *unstructured.Unstructured {
	job := &unstructured.Unstructured{}
	job.SetGroupVersionKind(r.Kind)
	return job
}

// Reconcile brings one job's group, pods and status in line with its spec.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object := r.newJob()
	if err := r.Cache.Get(ctx, request.NamespacedName, object); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // its group and pods are garbage-collected
	}
	pods, err := r.podsOf(ctx, object)
	if err != nil {
		return ctrl.Result{}, err
	}
	job, err := kubeflow.Read(object)
	switch {
	case err == nil && job.ManagedElsewhere:
		return ctrl.Result{}, nil
	case isFinished(object):
		job = &kubeflow.Job{Object: object, Gang: podgroup.Gang{Finished: true}}
	case err != nil && kubeflow.IsSuspended(object): // its pods must go all the same
		job = &kubeflow.Job{Object: object, Suspended: true, Gang: podgroup.Gang{Suspended: true}}
	case err != nil:
		return ctrl.Result{}, r.report(ctx, object, malformed(err))
	case job.Suspended:
		job.Gang.Suspended = true
	default:
		if outcome, finished := outcomeOf(job, pods); finished {
			return ctrl.Result{}, r.report(ctx, object, outcome)
		}
	}

	if len(job.Doubts) > 0 && len(Conditions(object)) == 0 { // only for a new job
		r.Recorder.Eventf(object, nil, corev1.EventTypeWarning, "DoubtfulSetting", "Schedule", "%s", strings.Join(job.Doubts, "; "))
	}

	job.Gang.Recovery = r.Recovery
	state, err := r.Gangs.Reconcile(ctx, object, job.Gang, podgroup.PodsOf(pods, kubeflow.RoleLabel))
	if state.Refusal != nil {
		state.Status.Message = job.Locate(state.Refusal).Error() // with the job's own field names
	}
	// Only creation waits: clean-up and the status go on.
	if !state.DelayPodCreation() {
		err = errors.Join(err, r.createPods(ctx, job, pods, state.NewPod))
	}
	// The gang has been stalled for too long. Its pods return after a back-off.
	if state.GiveWay() {
		err = errors.Join(err, r.deletePods(ctx, filter(pods, state.MustEnd)))
	}
	if err := errors.Join(err, r.deletePods(ctx, unwanted(job, pods)), r.report(ctx, object, state.Condition())); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: state.RequeueAfter}, nil
}

func malformed(err error) metav1.Condition {
	return podgroup.Result{Status: podgroup.Status{Reason: podgroup.ReasonInvalid, Message: err.Error()}}.Condition()
}

// isRoutine reports whether a job that is not scheduled needs nobody's attention.
func isRoutine(reason string) bool {
	return slices.Contains([]podgroup.Reason{
		podgroup.ReasonSuspended, podgroup.ReasonFinished, podgroup.ReasonAwaitingScheduler, podgroup.ReasonAwaitingAdmission,
		podgroup.ReasonAwaitingPods, podgroup.ReasonPodsTerminating, podgroup.ReasonSchedulingGated, podgroup.ReasonBackingOff,
	}, podgroup.Reason(reason))
}
