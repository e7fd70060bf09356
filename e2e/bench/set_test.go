package bench_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

// A service is one owner with running gangs of four pods.
type service struct {
	*testing.B
	wire    *harness.Wire
	manager *podgroup.Manager
	owner   *metav1.PartialObjectMetadata
	gangs   []podgroup.Gang
	// pods are in the order of the gangs.
	pods []*corev1.Pod
}

func newService(b *testing.B, backend string, gangs int, annotations map[string]string) *service {
	s := &service{B: b, wire: &harness.Wire{}, owner: harness.Owner(harness.Namespace(b, local.Client), "service")}
	s.owner.Annotations = annotations
	connection, _ := harness.Connect(b, s.wire.Wrap(local.Config), s.owner.Namespace)
	s.manager = harness.Manager(b, harness.Backend(b, connection, backend), podgroup.Options{})
	for i := range gangs {
		gang := harness.Workers(4)
		gang.Name = fmt.Sprint("replica-", i)
		s.gangs = append(s.gangs, gang)
	}
	for _, result := range s.reconcileSet().Results {
		for range 4 {
			pod, err := result.NewPod("worker")
			harness.Must(b, err)
			pod.Spec.NodeName = "node"
			s.pods = append(s.pods, pod)
		}
	}
	return s
}

func (s *service) reconcileSet() podgroup.SetResult {
	set, err := s.manager.ReconcileSet(s.Context(), s.owner, s.gangs, podgroup.PodsOf(s.pods, ""), podgroup.WithoutDelay())
	harness.Must(s, err)
	return set
}

func (s *service) reconcileEach() (last podgroup.Status) {
	for i, gang := range s.gangs {
		state, err := s.manager.Reconcile(s.Context(), s.owner, gang, podgroup.PodsOf(s.pods[4*i:][:4], ""))
		harness.Must(s, err)
		last = state.Status
	}
	return last
}

// measure fails unless each pass leaves the service scheduled, and costs no request.
func (s *service) measure(pass func() podgroup.Status) {
	time.Sleep(time.Second) // for the cache, and for the reads that explained the wait
	pass()
	s.ReportAllocs()
	requests := s.wire.During(func() {
		for s.Loop() {
			if status := pass(); status.State != podgroup.StateScheduled {
				s.Fatalf("got %+v", status)
			}
		}
	})
	if len(requests) > 0 {
		s.Errorf("got the requests %v", requests)
	}
}

func BenchmarkReconcileSet(b *testing.B) {
	for _, gangs := range []int{100, 1000} {
		b.Run(fmt.Sprint(gangs), func(b *testing.B) {
			s := newService(b, "scheduler-plugins", gangs, nil)
			s.measure(func() podgroup.Status { return s.reconcileSet().Status })
		})
	}
}

// BenchmarkReconcileSeparately is one call for each gang of one owner, on a backend that splits gangs.
func BenchmarkReconcileSeparately(b *testing.B) {
	for _, gangs := range []int{100, 1000} {
		b.Run(fmt.Sprint(gangs), func(b *testing.B) {
			s := newService(b, "scheduler-plugins", gangs, nil)
			s.measure(s.reconcileEach)
		})
	}
}

// BenchmarkReconcileAnnotations is a job with annotations that Volcano's group inherits.
func BenchmarkReconcileAnnotations(b *testing.B) {
	for _, count := range []int{200, 2000} {
		annotations := map[string]string{}
		for i := range count {
			annotations[fmt.Sprint("volcano.sh/key-", i)] = "value"
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			s := newService(b, "volcano", 1, annotations)
			s.measure(s.reconcileEach)
		})
		b.Run(fmt.Sprint(count, "/opted-out"), func(b *testing.B) {
			s := newService(b, "volcano", 1, nil)
			s.owner.Annotations = annotations
			s.gangs[0].Mode = podgroup.ModeOff
			s.pods = make([]*corev1.Pod, 4)
			s.measure(s.reconcileEach)
		})
	}
}
