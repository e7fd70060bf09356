package e2e_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

var (
	update         = flag.Bool("update", false, "rewrite the README's support table")
	generatedTable = regexp.MustCompile(`(?s)(<!-- support table: make generate -->\n).*?(<!-- end of support table -->)`)
)

// shownBy has the tests of the scheduler tier that fail unless the scheduler honours a feature.
var shownBy = map[podgroup.Feature][]string{
	podgroup.FeatureStorage:           {"NoneThenAll"},
	podgroup.FeatureUpdate:            {"MovedToMissingQueue", "TestIgnoredResourceDoesNotHoldAGang"},
	podgroup.FeatureAdmission:         {"TestVolcanoGivesFourReasonsOnTheJob"},
	podgroup.FeatureMinResources:      {"TestVolcanoAutoscalerGetsPendingPods", "TestIgnoredResourceDoesNotHoldAGang"},
	podgroup.FeatureQuotaKeys:         {"TestVolcanoQuotaKeysHoldAGangAtItsQuota"},
	podgroup.FeatureRoleMinimums:      {"RoleMinimums"},
	podgroup.FeatureQueue:             {"MovedToMissingQueue"},
	podgroup.FeaturePriority:          {"TestUrgentGangPreemptsOrSaysWhatStopsIt"},
	podgroup.FeatureRequiredTopology:  {"TestRequiredTopologyWaitsForOneRack"},
	podgroup.FeaturePreferredTopology: {"TestPreferredTopologyPacksAndThenSpreads"},
	podgroup.FeatureSubgroups:         {"TestVolcanoPlacesSubgroupsWhole"},
	podgroup.FeaturePreemptibility:    {"TestGangThatIsNotPreemptibleKeepsItsPods"},
	podgroup.FeatureDisruptionMode:    {"TestDisruptionModeSaysHowMuchOfAGangGoes"},
	podgroup.FeatureSubgroupIndexes:   {"WholeReplicas"},
	podgroup.FeatureRoleTopology:      {"TestRoleHasATopologyOfItsOwn"},
}

func supportOf(feature podgroup.Feature, stored, scheduled conformance.Report) string {
	outcome := conformance.Skipped
	if i := slices.IndexFunc(stored.Cases, func(c conformance.CaseResult) bool { return c.Feature == feature }); i >= 0 {
		outcome = stored.Cases[i].Outcome
	}
	seen := map[conformance.Outcome]bool{}
	for _, c := range scheduled.Cases {
		if test, _, _ := strings.Cut(c.Name, "/"); slices.Contains(shownBy[feature], test) {
			seen[c.Outcome] = true
		}
	}
	switch {
	case outcome == conformance.Unsupported:
		return "no"
	case outcome == conformance.Failed || seen[conformance.Failed]:
		return "**failed**"
	case outcome == conformance.Skipped:
		return "not run"
	case seen[conformance.Passed]:
		return "works"
	default:
		return "written"
	}
}

func TestSupportTableIsMadeFromTheReports(t *testing.T) {
	features := podgroup.AllFeatures()
	head, rule, against, rows := "| Feature |", "|---|", "| Scheduler |", make([]string, len(features))
	for _, backend := range backends.Names() {
		stored, err := harness.ReadReport(t.Context(), "apiserver", backend)
		harness.Must(t, err)
		scheduled, err := harness.ReadReport(t.Context(), "scheduler", backend)
		if errors.Is(err, fs.ErrNotExist) {
			against += " none: unverified |"
		} else {
			harness.Must(t, err)
			against += fmt.Sprintf(" [%s](docs/reports/scheduler/%s.json) |", scheduled.Against, backend)
		}
		head, rule = head+" "+backend+" |", rule+"---|"
		for i, feature := range features {
			rows[i] += " " + supportOf(feature, stored, scheduled) + " |"
		}
	}
	table := head + "\n" + rule + "\n" + against + "\n"
	for i, feature := range features {
		table += fmt.Sprintf("| %s |%s\n", feature, rows[i])
	}

	const path = "../README.md"
	page, err := os.ReadFile(path)
	harness.Must(t, err)
	current := generatedTable.ReplaceAllString(string(page), "${1}"+table+"${2}")
	if *update {
		harness.Must(t, os.WriteFile(path, []byte(current), 0o644))
	} else if !strings.Contains(string(page), table) {
		t.Errorf("the README's support table is stale; run make generate to get:\n%s", table)
	}
}
