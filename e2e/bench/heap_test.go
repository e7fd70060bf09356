package bench_test

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

var library = regexp.MustCompile(`gangkit/(podgroup|volcano|internal/backend/store)\.`)

// heldByLibrary returns the live bytes that the Manager and the backend allocated themselves.
func heldByLibrary() (bytes float64) {
	liveHeap()
	count, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, count+1000)
	count, _ = runtime.MemProfile(records, false)
	for _, record := range records[:count] {
		frames := runtime.CallersFrames(record.Stack())
		frame, more := frames.Next()
		for more && (strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/")) {
			frame, more = frames.Next()
		}
		if library.MatchString(frame.Function) {
			bytes += float64(record.InUseBytes())
		}
	}
	return bytes
}

// BenchmarkAmongMany measures the library's own heap, and a release, among other groups.
func BenchmarkAmongMany(b *testing.B) {
	for _, jobs := range []int{100, 10_000} {
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			f, ctx := newFleet(b, jobs), b.Context()
			connection, _ := harness.Connect(b, f.cluster.Config)
			harness.Must(b, f.cluster.SetVolcanoQueue(ctx, "default", "Open"))
			var explained atomic.Int64
			groups := make([]*podgroup.PodGroup, jobs)
			newManager := func() *podgroup.Manager {
				return harness.Manager(b, harness.Backend(b, connection, "volcano"), podgroup.Options{Metrics: prometheus.NewRegistry()})
			}
			ensureAll := func(gangs *podgroup.Manager) {
				f.forEach(func(i int) error {
					state, err := gangs.Reconcile(ctx, f.jobs[i], f.gang, podgroup.PodsOf([]corev1.Pod{}, "role"))
					if groups[i] == nil {
						groups[i] = state.Group
					}
					if state.Status.Reason == podgroup.ReasonOverCapacity {
						explained.Add(1)
					}
					return err
				})
			}
			gangs := newManager()
			ensureAll(gangs)
			f.forEach(func(i int) error {
				harness.RecordVolcanoRefusal(b, f.cluster.Client, groups[i])
				return nil
			})
			time.Sleep(5 * time.Second) // for the cache

			rate := runtime.MemProfileRate
			runtime.MemProfileRate = 1
			// A second Manager on the same informer adds only what the library keeps.
			before, heldBefore, second := liveHeap(), heldByLibrary(), newManager()
			harness.Must(b, second.Watch(ctx, func(podgroup.Event) {}))
			for explained.Store(0); explained.Load() < int64(jobs); time.Sleep(5 * time.Second) {
				explained.Store(0)
				ensureAll(second)
			}
			b.ReportMetric((liveHeap()-before)/float64(jobs), "waiting-B/job")
			runtime.MemProfileRate = rate

			const sample = 50
			release := func(job client.Object) error {
				_, err := gangs.Release(ctx, job)
				return err
			}
			start := time.Now()
			for _, job := range f.jobs[:sample] {
				harness.Must(b, release(job))
			}
			b.ReportMetric(time.Since(start).Seconds()*1000/sample, "release-ms")
			time.Sleep(time.Second)
			start = time.Now()
			for i := range 1000 * sample {
				harness.Must(b, release(f.jobs[i%sample]))
			}
			b.ReportMetric(float64(time.Since(start).Nanoseconds())/(1000*sample), "no-op-release-ns")

			// The second Manager gets no call for these, as for a job that is deleted.
			f.forEach(func(i int) error { return release(f.jobs[i]) })
			time.Sleep(5 * time.Second)
			// The informer's objects have gone too, so this is measured against a heap
			// profile: what is still held of all that gangkit's own code allocated.
			b.ReportMetric(max(heldByLibrary()-heldBefore, 0)/float64(jobs), "deleted-B/job")
			b.ReportMetric(0, "ns/op")
			runtime.KeepAlive(second)
			runtime.KeepAlive(groups) // they were in the heap that was measured first
		})
	}
}
