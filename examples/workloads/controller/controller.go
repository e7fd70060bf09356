// Package controller keeps the groups of workloads, and reports on them.
package controller

import (
	"context"
	"errors"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

const ownerIndex = "workload"

// Setup adds the webhooks, and a controller for each kind that the cluster serves.
func Setup(ctx context.Context, mgr ctrl.Manager, gangs *podgroup.Manager) error {
	mgr.GetWebhookServer().Register("/workloads", &admission.Webhook{Handler: workload.Handler(gangs)})
	mgr.GetWebhookServer().Register("/pods", &admission.Webhook{Handler: workload.PodHandler()})
	var err error
	for _, child := range []client.Object{&corev1.Pod{}, &batchv1.Job{}} {
		err = errors.Join(err, mgr.GetFieldIndexer().IndexField(ctx, child, ownerIndex, func(child client.Object) []string {
			kind, name := workload.OwnerOf(child)
			return []string{kind + "/" + name}
		}))
	}
	for _, kind := range workload.Kinds() {
		if _, unserved := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); meta.IsNoMatchError(unserved) {
			continue
		}
		r := &reconciler{Manager: mgr, kind: kind, gangs: gangs}
		err = errors.Join(err, ctrl.NewControllerManagedBy(mgr).For(r.newObject()).
			Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(r.ownerOf)).
			Watches(&batchv1.Job{}, handler.EnqueueRequestsFromMapFunc(r.ownerOf)).
			WatchesRawSource(gangs.Source(r.newObject())).Complete(r))
	}
	return err
}

type reconciler struct {
	ctrl.Manager
	kind  schema.GroupVersionKind
	gangs *podgroup.Manager
}

func (r *reconciler) newObject() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(r.kind)
	return object
}

func (r *reconciler) ownerOf(_ context.Context, child client.Object) []ctrl.Request {
	if kind, name := workload.OwnerOf(child); kind == r.kind.Kind {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: child.GetNamespace(), Name: name}}}
	}
	return nil
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object, pods, jobs := r.newObject(), &corev1.PodList{}, &batchv1.JobList{}
	if err := r.GetCache().Get(ctx, request.NamespacedName, object); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // its groups are garbage-collected
	}
	children := []client.ListOption{client.InNamespace(request.Namespace), client.MatchingFields{ownerIndex: r.kind.Kind + "/" + request.Name}}
	if err := errors.Join(r.GetCache().List(ctx, pods, children...), r.GetCache().List(ctx, jobs, children...)); err != nil {
		return ctrl.Result{}, err
	}
	before := object.DeepCopy()
	w, err := workload.Read(object)
	if err != nil {
		return ctrl.Result{}, reconcile.TerminalError(err)
	}

	// Also without the label: a workload that has lost it may still have pods in a group.
	state, err := w.Reconcile(ctx, r.gangs, workload.Children{Pods: pods.Items, Jobs: jobs.Items})
	resumed, writeErr := w.SetDelayed(state.DelayPodCreation())
	if resumed && writeErr == nil {
		writeErr = r.GetClient().Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	}
	if writeErr == nil && (w.OptedIn() || w.Decorated() || Condition(object) != nil) {
		writeErr = r.report(ctx, object, state.Condition())
	}
	if !apierrors.IsConflict(writeErr) { // the newer version wakes the workload again
		err = errors.Join(err, client.IgnoreNotFound(writeErr))
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: state.RequeueAfter}, nil
}
