// Package controller reconciles Kubeflow jobs. This file holds all of its use of
// gangkit; pods.go and status.go are what any job operator has.
package controller

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/gangkit/gangkit/examples/kubeflow"
	"github.com/gangkit/gangkit/podgroup"
)

// A Reconciler runs the jobs of one kind.
type Reconciler struct {
	Kind schema.GroupVersionKind
	// Cache reads, and Client writes. A manager's client would read unstructured
	// jobs from the API server on every pass.
	Cache    client.Reader
	Client   client.Client
	Recorder events.EventRecorder
	Gangs    *podgroup.Manager
}

// Setup adds a controller for each job kind that the cluster serves.
func Setup(mgr ctrl.Manager, gangs *podgroup.Manager) error {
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
			Recorder: mgr.GetEventRecorder("gangkit-example"), Gangs: gangs,
		}
		err = ctrl.NewControllerManagedBy(mgr).
			For(r.newJob()).
			Owns(&corev1.Pod{}).
			WatchesRawSource(gangs.Source(r.newJob())).
			WithOptions(controller.Options{
				MaxConcurrentReconciles: 4,
				// No event says that a refused job's queue has opened, so retries stay frequent.
				RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](10*time.Millisecond, 15*time.Second),
			}).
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
	if isFinished(object) {
		return ctrl.Result{}, r.stop(ctx, object, unfinished(pods))
	}
	job, err := kubeflow.Read(object)
	switch {
	case err != nil:
		return ctrl.Result{}, r.report(ctx, object, notRunning(string(podgroup.ReasonInvalid), err.Error()))
	case job.ManagedElsewhere:
		return ctrl.Result{}, nil
	case job.Suspended:
		return ctrl.Result{}, errors.Join(r.stop(ctx, object, pods), r.report(ctx, object, notRunning(reasonSuspended, "the job is suspended")))
	}
	if outcome, finished := outcomeOf(job, pods); finished {
		return ctrl.Result{}, r.report(ctx, object, outcome)
	}
	return r.run(ctx, job, pods)
}

func (r *Reconciler) run(ctx context.Context, job *kubeflow.Job, pods []corev1.Pod) (ctrl.Result, error) {
	census := podgroup.CountPods(job.Gang.Roles, pods, kubeflow.RoleLabel)
	job.Gang.RunID = runID(job.Object, pods)
	gang, err := r.Gangs.Ensure(ctx, job.Object, job.Gang)
	why := r.Gangs.Explain(ctx, gang, census)
	condition := why.Condition()
	if errors.Is(err, podgroup.ErrInvalid) {
		// Only an edit can help, and an edit wakes the job.
		condition.Message = job.Locate(err).Error()
		err = nil
	}

	// Only creation waits: clean-up and the status go on.
	errs := []error{err, r.deletePods(ctx, surplus(job, pods))}
	if !gang.DelayPodCreation() {
		errs = append(errs, r.createPods(ctx, job, pods, gang.Decorate))
	}
	after, err := r.Gangs.Nudge(ctx, why)
	if err := errors.Join(append(errs, err, r.report(ctx, job.Object, condition))...); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// stop deletes the pods, and releases the group once they are gone.
func (r *Reconciler) stop(ctx context.Context, job client.Object, pods []corev1.Pod) error {
	if len(pods) > 0 {
		return r.deletePods(ctx, pods) // their deletion wakes the job again
	}
	_, err := r.Gangs.Release(ctx, job)
	return err
}
