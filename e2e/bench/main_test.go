// Package bench_test holds the benchmarks, which run against a real API server and
// informer cache. docs/design.md says how to read them.
package bench_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

var local *localcluster.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, "bench", "make bench", func(ctx context.Context, tests func() int) (code int, err error) {
		if local, err = localcluster.Start(ctx, localcluster.Options{Backends: backends.Names(), JobCRDs: true}); err != nil {
			return 1, err
		}
		defer harness.ExitOnInterrupt(ctx)()
		return tests(), errors.Join(local.Err(), local.Stop())
	})
}

// runManager keeps controller-runtime's priority queue, which the figures depend on. In v0.24 that
// can deadlock as it shuts down, which is no reason to lose a measurement that has been made.
func runManager(b *testing.B, mgr ctrl.Manager) (stop func()) {
	return harness.Run(b, func(ctx context.Context) error {
		err := mgr.Start(ctx)
		if ctx.Err() != nil && errors.Is(err, context.DeadlineExceeded) {
			b.Logf("the operator did not stop: %v", err)
			return nil
		}
		return err
	})
}

// newGang returns one leader and workers, in so many roles. A pod has three resources.
func newGang(roles int, pods int32) podgroup.Gang {
	var gang podgroup.Gang
	for i := range roles {
		role := testjob.Role(fmt.Sprint("worker-", i), (pods-1)/int32(roles-1), "cpu", "8", "memory", "32Gi", "nvidia.com/gpu", "1")
		if i == 0 {
			role.Name, role.Replicas = "master", 1
		}
		role.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": role.Template.Spec.Containers[0].Resources.Requests["nvidia.com/gpu"]}
		gang.Roles = append(gang.Roles, role)
	}
	return gang
}
