// Package scheduler_test is the scheduler tier: real schedulers and a garbage collector,
// on the local cluster or on the one that E2E_KUBECONFIG names.
package scheduler_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

var (
	// local is nil on an existing cluster.
	local      *localcluster.Cluster
	restConfig *rest.Config
	admin      client.Client
	// interrupted lets the cases on an existing cluster end early, and clean up.
	interrupted context.Context
	tested      []string

	summaryLock sync.Mutex
	summary     []string
)

// summarize adds a line to what is printed at the end.
func summarize(format string, args ...any) {
	summaryLock.Lock()
	defer summaryLock.Unlock()
	summary = append(summary, fmt.Sprintf(format, args...))
	slices.Sort(summary)
}

func TestMain(m *testing.M) {
	harness.Main(m, "scheduler", "make e2e", func(ctx context.Context, tests func() int) (int, error) {
		interrupted = ctx
		defer func() { fmt.Printf("\nScheduler tier\n  %s\n", strings.Join(summary, "\n  ")) }()
		if path := os.Getenv("E2E_KUBECONFIG"); path != "" {
			return onExistingCluster(path, tests)
		}
		return onLocalCluster(ctx, tests)
	})
}

func onLocalCluster(ctx context.Context, tests func() int) (_ int, err error) {
	for _, backend := range backends.Names() {
		if missing := localcluster.MissingScheduler(backend); missing != "" {
			summarize("%s: its scheduler was NOT RUN: %s", backend, missing)
		} else {
			tested = append(tested, backend)
		}
	}
	if missing := localcluster.MissingVolcanoManagers(); missing != "" {
		summarize("volcano: its webhook and controller managers were NOT RUN: %s", missing)
	}
	options := localcluster.Options{
		Backends: tested, Schedulers: tested, GarbageCollector: true, Kubelet: true, JobCRDs: true, Preemption: true,
		Workloads: []string{"Job", "JobSet", "LeaderWorkerSet", "StatefulSet"},
	}
	if local, err = localcluster.Start(ctx, options); err != nil {
		return 1, err
	}
	defer harness.ExitOnInterrupt(ctx)()
	restConfig, admin = local.Config, local.Client
	if err := local.AddNode(ctx, "node", nil, nil); err != nil {
		return 1, err
	}
	code := tests()
	if *update {
		err = writeReports(ctx)
	}
	return code, errors.Join(err, local.Err(), local.Stop())
}

func onExistingCluster(path string, tests func() int) (int, error) {
	// Not the loading rules: they fall back on the in-cluster configuration.
	content, err := clientcmd.LoadFromFile(path)
	if err == nil {
		err = clientcmd.ResolveLocalPaths(content)
	}
	if err == nil {
		restConfig, err = clientcmd.NewDefaultClientConfig(*content, nil).ClientConfig()
	}
	if err != nil {
		return 1, fmt.Errorf("E2E_KUBECONFIG: %w", err)
	}
	restConfig.QPS = -1
	if admin, err = client.New(restConfig, client.Options{}); err != nil {
		return 1, err
	}
	tested = []string{cmp.Or(os.Getenv("BACKEND"), backends.Auto)}
	return tests(), nil
}

// Not parallel with the other tests: the cases of four schedulers fill two cores by themselves.
func TestConformance(t *testing.T) {
	for _, name := range tested {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connection, _ := harness.Connect(t, restConfig)
			backend := harness.Backend(t, connection, name)
			harness.Must(t, harness.Manager(t, backend, podgroup.Options{}).Check(t.Context(), podgroup.CheckRequest{}))
			cluster := conformance.Cluster{Client: admin, Backend: backend, Queue: os.Getenv("E2E_QUEUE"), Image: os.Getenv("E2E_IMAGE")}
			// On two shared cores both can answer after over a minute. KAI looks for victims among all cases' pods.
			if name == "kai" || name == "volcano" {
				cluster.Timeout = 5 * time.Minute
			}
			report := conformance.RunScheduler(interrupted, t, cluster)
			summarize("%s", report)
			recordSuite(report)
		})
	}
}

// needLocal skips a test that changes the cluster as a whole, or needs a scheduler that is not there.
func needLocal(t *testing.T, backend string) {
	t.Helper()
	if local == nil {
		t.Skip("it needs the local cluster")
	}
	if missing := localcluster.MissingScheduler(backend); missing != "" {
		t.Skip(missing)
	}
	t.Cleanup(func() { recordTest(t, backend) })
	t.Parallel()
}
