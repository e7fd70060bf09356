package main

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

func (r *Reconciler) Setup(mgr ctrl.Manager) error {
	backend, err := volcano.New(mgr, volcano.Options{}) // or pick one by a flag, with package backends
	if err != nil {
		return err
	}
	if r.gangs, err = podgroup.NewManager(backend, podgroup.Options{}); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Job{}).WatchesRawSource(r.gangs.Source(&Job{})).Complete(r)
}

func (r *Reconciler) run(ctx context.Context, job *Job) error {
	gang, err := r.gangs.Ensure(ctx, job, podgroup.Gang{
		Roles: []podgroup.Role{{Name: "worker", Replicas: job.Spec.Workers, Template: &job.Spec.Template}},
	})
	meta.SetStatusCondition(&job.Status.Conditions, gang.Condition()) // says why the job waits
	if gang.DelayPodCreation() {
		return err
	}
	template := job.Spec.Template.DeepCopy()
	if err := gang.Decorate(template, "worker"); err != nil {
		return err
	}
	return errors.Join(err, r.createPods(ctx, job, template))
}

// Call this when the job is finished or suspended, and its pods are gone.
func (r *Reconciler) release(ctx context.Context, job *Job) error {
	_, err := r.gangs.Release(ctx, job)
	return err
}
