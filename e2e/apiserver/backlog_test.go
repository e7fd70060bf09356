package apiserver_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func (o *operator) jobs(count int) (jobs []*metav1.PartialObjectMetadata) {
	for i := range count {
		jobs = append(jobs, harness.Owner(o.key.Namespace, fmt.Sprint("job-", i)))
	}
	return jobs
}

// wantBoundedBacklog reconciles the jobs again and again.
func (o *operator) wantBoundedBacklog(jobs []*metav1.PartialObjectMetadata, gang podgroup.Gang, pods []corev1.Pod, want podgroup.Reason) {
	o.t.Helper()
	ctx, start := o.t.Context(), time.Now()
	requests := o.wire.During(func() {
		harness.Eventually(o.t, func() error {
			time.Sleep(200 * time.Millisecond)
			for _, job := range jobs {
				state, err := o.gangs.Reconcile(ctx, job, gang, podgroup.PodsOf(pods, ""))
				harness.Must(o.t, err)
				if state.Status.Reason != want {
					return fmt.Errorf("got %+v", state.Status)
				}
			}
			return harness.Unless(time.Since(start) > 12*time.Second, "too short to tell")
		})
	})
	if seconds := time.Since(start).Seconds(); len(requests) == 0 || float64(len(requests)) > 2*seconds {
		o.t.Errorf("%d waiting jobs made %d requests in %.0f seconds", len(jobs), len(requests), seconds)
	}
}

func TestBacklogSharesItsRequests(t *testing.T) {
	t.Parallel()
	t.Run("events on Volcano", func(t *testing.T) {
		t.Parallel()
		o, gang := newOperator(t, "volcano"), harness.Workers(2)
		gang.Queue = o.key.Namespace
		harness.Must(t, local.SetVolcanoQueue(t.Context(), gang.Queue, "Open"))
		jobs := o.jobs(50)
		for _, job := range jobs {
			result, err := testjob.Reconcile(t.Context(), o.gangs, job, gang)
			harness.Must(t, err)
			harness.RecordVolcanoRefusal(t, local.Client, result.Group)
		}
		o.wantBoundedBacklog(jobs, gang, nil, podgroup.ReasonOverCapacity)
	})
	t.Run("creates that a webhook refuses", func(t *testing.T) {
		t.Parallel()
		o, gang := newOperator(t, "volcano"), harness.Workers(2)
		gang.Queue = o.key.Namespace
		harness.RefuseLikeVolcano(t, local.Client, o.key.Namespace)
		o.wantBoundedBacklog(o.jobs(50), gang, nil, podgroup.ReasonQueueNotFound)
	})
	t.Run("nudges on coscheduling", func(t *testing.T) {
		t.Parallel()
		o, gang := newOperator(t, "scheduler-plugins"), harness.Workers(1)
		jobs := o.jobs(50)
		var pods []corev1.Pod
		for _, job := range jobs {
			_, err := testjob.Reconcile(t.Context(), o.gangs, job, gang)
			harness.Must(t, err)
		}
		// One pod stands for each job's, so the backend's marks are hidden.
		o.gangs = harness.Manager(t, struct {
			podgroup.Backend
			podgroup.Nudger
		}{o.backend, o.backend.(podgroup.Nudger)}, podgroup.Options{})
		pods = append(pods, corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}})
		o.wantBoundedBacklog(jobs, gang, pods, podgroup.ReasonUnschedulable)
	})
}

func TestAfterARestartANewJobComesFirst(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	for _, job := range o.jobs(20) {
		_, err := testjob.Reconcile(t.Context(), o.gangs, job, harness.Workers(2))
		harness.Must(t, err)
	}
	connection, _ := harness.Connect(t, userOf(t, "volcano"), o.key.Namespace)
	groups := harness.Manager(t, harness.Backend(t, connection, "volcano"), podgroup.Options{}).Source(o.job).(source.SyncingSource)
	queue := priorityqueue.New[reconcile.Request]("")
	t.Cleanup(queue.ShutDown)
	harness.Must(t, groups.Start(t.Context(), queue))
	harness.Must(t, groups.WaitForSync(t.Context()))
	if queue.Len() != 20 {
		t.Fatalf("the source has synced with %d jobs queued", queue.Len())
	}
	queue.Add(reconcile.Request{NamespacedName: o.key})
	if first, _ := queue.Get(); first.NamespacedName != o.key {
		t.Errorf("got %v", first)
	}
}
