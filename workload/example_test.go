package workload_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// An operator creates a Job, which stays suspended until the scheduler has admitted its gang.
func Example() {
	ctx, backend := context.Background(), fake.New(fake.Options{})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	job := &batchv1.Job{Spec: batchv1.JobSpec{Parallelism: new(int32(4))}}
	job.Namespace, job.Name = "ml", "mnist"
	job.Spec.Template.Spec.Containers = []corev1.Container{{Name: "trainer"}}

	w, err := workload.Read(job)
	if err != nil {
		log.Fatal(err)
	}
	_, decorateErr := w.Decorate(ctx, gangs)
	_, delayErr := w.SetDelayed(true)
	if err := errors.Join(decorateErr, delayErr); err != nil {
		log.Fatal(err)
	}
	job.UID, job.ResourceVersion = "1234", "1" // as creating it would

	reconcile := func() {
		w, err := workload.Read(job)
		if err != nil {
			log.Fatal(err)
		}
		state, reconcileErr := w.Reconcile(ctx, gangs, workload.Children{})
		changed, delayErr := w.SetDelayed(state.DelayPodCreation()) // if changed, update the Job
		if err := errors.Join(reconcileErr, delayErr); err != nil {
			log.Fatal(err)
		}
		fmt.Println(state.Condition().Reason, changed, *job.Spec.Suspend)
	}
	reconcile()
	if err := backend.Admit(backend.Writes()[0].Key); err != nil {
		log.Fatal(err)
	}
	reconcile()
	// Output:
	// AwaitingAdmission false true
	// AwaitingPods true false
}
