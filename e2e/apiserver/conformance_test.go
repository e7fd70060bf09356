package apiserver_test

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

var (
	update     = flag.Bool("update", false, "rewrite the committed reports")
	reportPath = flag.String("report", "", "write the conformance reports to this file, as JSON")
)

func TestConformance(t *testing.T) {
	apply(t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: conformance}, value: 10}")
	version, err := discovery.NewDiscoveryClientForConfigOrDie(local.Config).ServerVersion()
	harness.Must(t, err)
	var reports []conformance.Report
	for _, scheduler := range harness.Schedulers() {
		t.Run(scheduler.Backend, func(t *testing.T) {
			report := conformance.Run(t.Context(), t, targetOf(t, scheduler))
			report.Against = "kube-apiserver " + version.GitVersion + ", with no scheduler"
			t.Log(report)
			if reports = append(reports, report); *update {
				harness.Must(t, harness.WriteReport(t.Context(), "apiserver", report))
			}
			committed, err := harness.ReadReport(t.Context(), "apiserver", scheduler.Backend)
			harness.Must(t, err)
			if diff := cmp.Diff(committed.Cases, report.Cases); diff != "" {
				t.Errorf("the committed report differs; make generate rewrites it:\n%s", diff)
			}
		})
	}
	if *reportPath != "" {
		text, err := json.MarshalIndent(reports, "", "  ")
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(*reportPath, text, 0o644))
	}
}

func targetOf(t *testing.T, scheduler harness.Scheduler) conformance.Target {
	wire := &harness.Wire{}
	user := wire.Wrap(userOf(t, scheduler.Backend))
	return conformance.Target{
		NewBackend: func(t testing.TB) podgroup.Backend {
			connection, _ := harness.Connect(t, user)
			return harness.Backend(t, connection, scheduler.Backend)
		},
		ReadMarks:    scheduler.ReadMarks,
		NewNamespace: func(t testing.TB) string { return harness.Namespace(t, local.Client) },
		Writes:       wire.GroupWrites,
		EditMetadata: func(ctx context.Context, key types.NamespacedName, edit func(*metav1.ObjectMeta)) error {
			return scheduler.EditMetadata(ctx, local.Client, key, edit)
		},
		SetMinMember: func(ctx context.Context, key types.NamespacedName, minMember int32) error {
			return scheduler.SetMinMember(ctx, local.Client, key, minMember)
		},
		ReadGroup: func(ctx context.Context, key types.NamespacedName) (podgroup.Spec, error) {
			return scheduler.ReadGroup(ctx, local.Client, key)
		},
		Admit: func(ctx context.Context, key types.NamespacedName) error {
			return scheduler.PatchStatus(ctx, local.Client, key, `{"phase":"Inqueue"}`)
		},
	}
}
