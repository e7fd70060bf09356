package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
)

func (r *Reconciler) Setup(ctx context.Context, mgr ctrl.Manager, backend string) (err error) {
	if r.gangs, err = backends.NewManager(ctx, mgr, backend, backends.Options{}, podgroup.Options{}); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Job{}).Owns(&corev1.Pod{}).
		WatchesRawSource(r.gangs.Source(&Job{})).Complete(reconcile.AsReconciler(r.Client, r))
}

func (r *Reconciler) Reconcile(ctx context.Context, job *Job) (ctrl.Result, error) {
	pods, err := r.listPods(ctx, job)
	if err != nil {
		return ctrl.Result{}, err
	}
	state, err := r.gangs.Reconcile(ctx, job, podgroup.Gang{
		Roles:     []podgroup.Role{{Name: "worker", Replicas: job.Spec.Workers, Template: &job.Spec.Template}},
		Suspended: job.Spec.Suspend, Finished: isFinished(job, pods),
	}, podgroup.PodsOf(pods, ""))
	if !state.DelayPodCreation() {
		err = errors.Join(err, r.createMissingPods(ctx, job, pods, state.NewPod))
	}
	if err = errors.Join(err, r.deleteUnwantedPods(ctx, job, pods), r.setCondition(ctx, job, state.Condition())); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: state.RequeueAfter}, nil
}
