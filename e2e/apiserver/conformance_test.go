package apiserver_test

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

var (
	update     = flag.Bool("update", false, "rewrite the support tables")
	reportPath = flag.String("report", "", "write the conformance reports to this file, as JSON")
)

func TestConformance(t *testing.T) {
	apply(t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: conformance}, value: 10}")
	var reports []conformance.Report
	for _, scheduler := range harness.Schedulers() {
		t.Run(scheduler.Backend, func(t *testing.T) {
			report := conformance.Run(t.Context(), t, targetOf(t, scheduler))
			t.Log(report)
			reports = append(reports, report)
		})
	}
	if *reportPath != "" {
		text, err := json.MarshalIndent(reports, "", "  ")
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(*reportPath, text, 0o644))
	}
	t.Run("SupportTableIsCurrent", func(t *testing.T) { checkSupportTable(t, conformance.Table(reports...)) })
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
		Admit: func(ctx context.Context, key types.NamespacedName) error {
			return scheduler.PatchStatus(ctx, local.Client, key, `{"phase":"Inqueue"}`)
		},
	}
}

var generatedTable = regexp.MustCompile(`(?s)(<!-- support table: make generate -->\n).*?(<!-- end of support table -->)`)

func checkSupportTable(t *testing.T, table string) {
	path := filepath.Join("..", "..", "README.md")
	page, err := os.ReadFile(path)
	harness.Must(t, err)
	if !generatedTable.Match(page) {
		t.Fatalf("%s has no support table", path)
	}
	current := generatedTable.ReplaceAllString(string(page), "${1}"+table+"${2}")
	if *update {
		harness.Must(t, os.WriteFile(path, []byte(current), 0o644))
	} else if current != string(page) {
		t.Errorf("the support table in %s is stale; run make generate to get:\n%s", path, table)
	}
}
