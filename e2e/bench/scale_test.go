package bench_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

const workers = 8

var volcanoGroups = harness.SchedulerOf("volcano")

// A fleet is many stored jobs, on an API server of their own.
type fleet struct {
	b       *testing.B
	cluster *localcluster.Cluster
	wire    *harness.Wire
	jobs    []*unstructured.Unstructured
	gang    podgroup.Gang
}

func newJob() *unstructured.Unstructured {
	job := &unstructured.Unstructured{}
	job.SetGroupVersionKind(schema.GroupVersionKind{Group: "kubeflow.org", Version: "v1", Kind: "JAXJob"})
	return job
}

func newFleet(b *testing.B, jobs int) *fleet {
	f := &fleet{b: b, wire: &harness.Wire{}, jobs: make([]*unstructured.Unstructured, jobs), gang: newGang(2, 8)}
	f.cluster = harness.StartCluster(b, localcluster.Options{Backends: []string{"volcano"}, JobCRDs: true})
	f.forEach(func(i int) error {
		f.jobs[i] = newJob()
		f.jobs[i].SetNamespace("default")
		f.jobs[i].SetName(fmt.Sprint("job-", i))
		return f.cluster.Client.Create(b.Context(), f.jobs[i])
	})
	return f
}

func (f *fleet) forEach(do func(i int) error) {
	workqueue.ParallelizeUntil(f.b.Context(), workers, len(f.jobs), func(i int) {
		if err := do(i); err != nil {
			f.b.Error(err)
		}
	})
}

// An operator is a real controller over a fleet.
type operator struct {
	*fleet
	stop   func()
	resync chan event.GenericEvent

	mu      sync.Mutex
	pending map[string]bool
	// began and ended are when the first and last of the pending jobs were reconciled.
	began, ended time.Time
	admitted     chan time.Time
}

// start runs a controller that calls ensure, or gangkit's if that is nil, and returns
// once it has reconciled every job.
func (f *fleet) start(ensure func(context.Context, client.Client, client.Object) error) *operator {
	o := &operator{fleet: f, resync: make(chan event.GenericEvent), admitted: make(chan time.Time, len(f.jobs))}
	mgr := harness.ControllerManager(f.b, f.wire.Wrap(f.cluster.Config), "default")
	builder := ctrl.NewControllerManagedBy(mgr).For(newJob()).
		WatchesRawSource(source.Channel(o.resync, &handler.EnqueueRequestForObject{})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
	if ensure == nil {
		gangs := harness.Manager(f.b, harness.Backend(f.b, mgr, "volcano"), podgroup.Options{})
		builder = builder.WatchesRawSource(gangs.Source(newJob()))
		ensure = func(ctx context.Context, _ client.Client, job client.Object) error {
			result, err := testjob.Reconcile(ctx, gangs, job, f.gang)
			if !result.DelayPodCreation() {
				o.admitted <- time.Now()
			}
			return err
		}
	}
	harness.Must(f.b, builder.Complete(reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		began, job := time.Now(), newJob()
		err := mgr.GetCache().Get(ctx, request.NamespacedName, job)
		if err == nil {
			err = ensure(ctx, mgr.GetClient(), job)
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		if err == nil && o.pending[request.Name] {
			if delete(o.pending, request.Name); o.began.IsZero() {
				o.began = began
			}
			o.ended = time.Now()
		}
		return ctrl.Result{}, err
	})))
	o.pass(func() { o.stop = runManager(f.b, mgr) })
	return o
}

// pass waits until every job has been reconciled after trigger began.
func (o *operator) pass(trigger func()) {
	o.mu.Lock()
	o.pending, o.began = map[string]bool{}, time.Time{}
	for _, job := range o.jobs {
		o.pending[job.GetName()] = true
	}
	o.mu.Unlock()
	trigger()
	harness.Eventually(o.b, func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		return harness.Unless(len(o.pending) == 0, "%d jobs are left", len(o.pending))
	})
}

func (o *operator) seconds() float64 { return o.ended.Sub(o.began).Seconds() }

// BenchmarkScale compares a controller that uses gangkit with one that only sends the
// same objects, rendered beforehand, without and with an informer on them.
func BenchmarkScale(b *testing.B) {
	for _, jobs := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(jobs, "/bare"), func(b *testing.B) { benchmarkBareCreates(b, jobs, false) })
		b.Run(fmt.Sprint(jobs, "/bare-watched"), func(b *testing.B) { benchmarkBareCreates(b, jobs, true) })
		b.Run(fmt.Sprint(jobs, "/gangkit"), func(b *testing.B) {
			f := newFleet(b, jobs)
			before := liveHeap()
			o := f.start(nil)
			b.ReportMetric(float64(jobs)/o.seconds(), "creates/s")
			o.pass(func() {
				for _, job := range f.jobs {
					o.resync <- event.GenericEvent{Object: job}
				}
			})
			b.ReportMetric(o.seconds()*1000, "resync-ms")
			b.ReportMetric((liveHeap()-before)/float64(jobs), "operator-B/job")
			o.stop()
			b.ReportMetric(f.start(nil).seconds()*1000, "restart-ms")
			b.ReportMetric(0, "ns/op")
			if writes := f.wire.GroupWrites("default"); writes != jobs {
				b.Errorf("got %d writes for %d jobs, a resync and a restart", writes, jobs)
			}
		})
	}
}

func benchmarkBareCreates(b *testing.B, jobs int, watched bool) {
	f := newFleet(b, jobs)
	planner, objects := harness.Manager(b, harness.Backend(b, nil, "volcano"), podgroup.Options{}), map[string]client.Object{}
	for _, job := range f.jobs {
		plan, err := planner.Plan(b.Context(), job, f.gang)
		harness.Must(b, err)
		rendered, err := plan.Objects()
		harness.Must(b, err)
		objects[job.GetName()] = rendered[0]
	}
	if watched {
		connection, _ := harness.Connect(b, f.cluster.Config)
		_, err := connection.GetCache().GetInformer(b.Context(), volcanoGroups.Object())
		harness.Must(b, err)
	}
	o := f.start(func(ctx context.Context, c client.Client, job client.Object) error {
		return c.Create(ctx, objects[job.GetName()])
	})
	b.ReportMetric(float64(jobs)/o.seconds(), "creates/s")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkAdmissionWake measures from just before the status write to the reconcile
// that may create pods, while 1,000 other jobs wait.
func BenchmarkAdmissionWake(b *testing.B) {
	const waiting, admitted = 1000, 300
	f := newFleet(b, waiting+admitted)
	o := f.start(nil)
	o.stop()
	o = f.start(nil) // so that no event for a create is still on its way
	var latencies []time.Duration
	for _, job := range f.jobs[:admitted] {
		start := time.Now()
		harness.Must(b, volcanoGroups.PatchStatus(b.Context(), f.cluster.Client, client.ObjectKeyFromObject(job), `{"phase":"Inqueue"}`))
		latencies = append(latencies, (<-o.admitted).Sub(start))
	}
	slices.Sort(latencies)
	b.ReportMetric(latencies[admitted/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(latencies[admitted*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(0, "ns/op")
}
