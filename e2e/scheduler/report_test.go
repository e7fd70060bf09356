package scheduler_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

var update = flag.Bool("update", false, "rewrite the committed reports of the schedulers that ran")

// outcomes has, by backend, the suite's report and the results of this package's other tests.
var outcomes = struct {
	sync.Mutex
	suite  map[string]conformance.Report
	others map[string][]conformance.CaseResult
}{suite: map[string]conformance.Report{}, others: map[string][]conformance.CaseResult{}}

func recordSuite(report conformance.Report) {
	outcomes.Lock()
	defer outcomes.Unlock()
	outcomes.suite[report.Backend] = report
}

func recordTest(t *testing.T, backend string) {
	result := conformance.CaseResult{Name: t.Name(), Outcome: conformance.Passed}
	if t.Failed() {
		result.Outcome = conformance.Failed
	} else if t.Skipped() {
		result.Outcome = conformance.Skipped
	}
	outcomes.Lock()
	defer outcomes.Unlock()
	outcomes.others[backend] = append(outcomes.others[backend], result)
}

func writeReports(ctx context.Context) (err error) {
	for backend, report := range outcomes.suite {
		report.Cases = append(report.Cases, slices.SortedFunc(slices.Values(outcomes.others[backend]), func(a, b conformance.CaseResult) int {
			return strings.Compare(a.Name, b.Name)
		})...)
		if report.Against, err = schedulerVersion(ctx, backend); err != nil {
			return err
		}
		if err := harness.WriteReport(ctx, "scheduler", report); err != nil {
			return err
		}
	}
	return nil
}

func schedulerVersion(ctx context.Context, backend string) (string, error) {
	pinned := func(name, tools, module string) (string, error) {
		version, err := exec.CommandContext(ctx, "go", "-C", "../tools/"+tools, "list", "-m", "-f", "{{.Version}}", module).Output()
		return name + " " + strings.TrimSpace(string(version)), err
	}
	// A program that was built from source does not know its version.
	supplied := func(name, variable string) (string, error) {
		if os.Getenv(variable) == "" {
			return "", errors.New(variable + " must hold the version of " + name)
		}
		return name + " " + os.Getenv(variable), nil
	}
	switch backend {
	case "volcano":
		return supplied("Volcano", "VC_VERSION")
	case "kai":
		return supplied("KAI", "KAI_VERSION")
	case "scheduler-plugins":
		return pinned("Coscheduling", "coscheduling", "sigs.k8s.io/scheduler-plugins")
	case "native":
		return pinned("kube-scheduler", "kubernetes", "k8s.io/kubernetes")
	default:
		return "", fmt.Errorf("no scheduler is known for %s", backend)
	}
}
