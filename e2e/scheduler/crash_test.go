package scheduler_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
)

var crashJobs = flag.Int("crash-jobs", 0, "how many jobs are in flight in the crash test")

// TestJobsSurviveCrashes kills the API server and the example operator, as real
// processes, while jobs are being started and again while they are being released.
func TestJobsSurviveCrashes(t *testing.T) {
	if *crashJobs == 0 {
		t.Skip("make soak runs it")
	}
	binary := buildProgram(t, "examples/operator")
	for _, backend := range []string{"scheduler-plugins", "volcano"} {
		t.Run(backend, func(t *testing.T) {
			if missing := localcluster.MissingScheduler(backend); missing != "" {
				t.Skip(missing)
			}
			crashWhileInFlight(t, backend, binary, *crashJobs)
		})
	}
}

func crashWhileInFlight(t *testing.T, backend, binary string, jobs int) {
	own := harness.StartCluster(t, localcluster.Options{Backends: []string{backend}, Schedulers: []string{backend}, JobCRDs: true})
	harness.Must(t, own.AddNode(t.Context(), "node", nil, nil))
	for i := range jobs {
		_, err := own.Apply(t.Context(), harness.JobManifest("default", fmt.Sprint("job-", i), "{cpu: 1}", "{}"))
		harness.Must(t, err)
	}
	groups := func() int {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(harness.SchedulerOf(backend).Object().GroupVersionKind())
		if own.Client.List(t.Context(), list) != nil {
			return -1
		}
		return len(list.Items)
	}
	var operator *localcluster.Process
	startOperator := func() {
		var err error
		operator, err = own.Run("operator", binary, "-backend="+backend)
		harness.Must(t, err)
	}
	crashBoth := func(phase string, begun func(groups int) bool) {
		await := func(reached func(int) bool) (now int) {
			harness.Eventually(t, func() error {
				now = groups()
				return harness.Unless(now >= 0 && reached(now), "%s: stuck at %d groups: %v", phase, now, own.Err())
			})
			return now
		}
		startOperator()
		await(begun)
		harness.Must(t, operator.Kill())
		first := groups()
		startOperator()
		second := await(func(now int) bool { return now != first })
		harness.Must(t, own.CrashAPIServer(3*time.Second))
		t.Logf("%s: killed the operator at %d groups, and the API server at %d", phase, first, second)
	}

	crashBoth("starting", func(groups int) bool { return groups > jobs/10 })
	var pods corev1.PodList
	awaitLong(t, func() error {
		err := own.Client.List(t.Context(), &pods)
		bound := len(harness.Bound(pods.Items))
		return harness.Unless(err == nil && bound == 2*jobs && groups() == jobs, "%d pods are bound, in %d groups: %v", bound, groups(), err)
	})

	harness.Must(t, operator.Kill())
	for _, pod := range pods.Items {
		harness.Must(t, own.SetPodPhase(t.Context(), &pod, corev1.PodSucceeded))
	}
	crashBoth("releasing", func(groups int) bool { return groups < jobs })
	awaitLong(t, func() error { return harness.Unless(groups() == 0, "%d groups are left", groups()) })
	summarize("%s: %d jobs were bound and released through four crashes", backend, jobs)
}

// awaitLong outlasts the back-off of informers and of a scheduler whose binds have failed.
func awaitLong(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(8 * time.Minute); check() != nil; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatal(check())
		}
	}
}
