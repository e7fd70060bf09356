package bench_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

// BenchmarkReconcileSet is an unchanged set of running gangs of four pods.
func BenchmarkReconcileSet(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			owner, wire := harness.Owner(harness.Namespace(b, local.Client), "service"), &harness.Wire{}
			connection, _ := harness.Connect(b, wire.Wrap(local.Config), owner.Namespace)
			manager := harness.Manager(b, harness.Backend(b, connection, "scheduler-plugins"), podgroup.Options{})
			gangs := make([]podgroup.Gang, size)
			for i := range gangs {
				gangs[i] = harness.Workers(4)
				gangs[i].Name = fmt.Sprint("replica-", i)
			}
			var pods []*corev1.Pod
			reconcile := func() podgroup.SetResult {
				set, err := manager.ReconcileSet(b.Context(), owner, gangs, podgroup.PodsOf(pods, ""))
				harness.Must(b, err)
				return set
			}
			for _, result := range reconcile().Results {
				for range 4 {
					pod, err := result.NewPod("worker")
					harness.Must(b, err)
					pod.Spec.NodeName, pods = "node", append(pods, pod)
				}
			}
			reconcile()
			b.ReportAllocs()
			requests := wire.During(func() {
				for b.Loop() {
					if status := reconcile().Status; status.Reason != podgroup.ReasonScheduled {
						b.Fatalf("got %+v", status)
					}
				}
			})
			if len(requests) > 0 {
				b.Errorf("got the requests %v", requests)
			}
		})
	}
}
