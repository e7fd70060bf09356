package conformance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gangkit/gangkit/podgroup"
)

// A Report is the outcome of one run. It can be stored as JSON.
type Report struct {
	Backend string `json:"backend"`
	// Date is the day of the run in UTC, as in 2006-01-02.
	Date string `json:"date,omitempty"`
	// Against names the scheduler or API server, with its version. The suite cannot find that out, so the caller sets it.
	Against string       `json:"against,omitempty"`
	Cases   []CaseResult `json:"cases"`
}

// A CaseResult is the outcome of one case.
type CaseResult struct {
	Name string `json:"name"`
	// Rule is what the case checks, in one line.
	Rule string `json:"rule"`
	// Feature is set on the case that decides whether the backend has it.
	Feature podgroup.Feature `json:"feature,omitempty"`
	Outcome Outcome          `json:"outcome"`
}

// An Outcome is how a case ended.
type Outcome string

const (
	// Passed means that the rule holds.
	Passed Outcome = "passed"
	// Failed means that it does not.
	Failed Outcome = "failed"
	// Unsupported means that the case needs a feature which the backend does not
	// claim. For the feature's own case, it also means that its use is refused.
	Unsupported Outcome = "unsupported"
	// Skipped means that the case was not run, and so has shown nothing.
	Skipped Outcome = "skipped"
)

// String returns a one-line summary.
func (r Report) String() string {
	counts := map[Outcome]int{}
	for _, result := range r.Cases {
		counts[result.Outcome]++
	}
	return fmt.Sprintf("%s: %d passed, %d failed, %d unsupported, %d skipped",
		r.Backend, counts[Passed], counts[Failed], counts[Unsupported], counts[Skipped])
}

// Table returns a Markdown table of features by backend, from reports of [Run].
func Table(reports ...Report) string {
	cells := map[Outcome]string{Passed: "yes", Unsupported: "no", Failed: "**failed**", Skipped: "not run"}
	var table strings.Builder
	table.WriteString("| Feature |")
	for _, report := range reports {
		fmt.Fprintf(&table, " %s |", report.Backend)
	}
	table.WriteString("\n|---|" + strings.Repeat("---|", len(reports)) + "\n")
	for _, feature := range podgroup.AllFeatures() {
		fmt.Fprintf(&table, "| %s |", feature)
		for _, report := range reports {
			outcome := Skipped
			if i := slices.IndexFunc(report.Cases, func(c CaseResult) bool { return c.Feature == feature }); i >= 0 {
				outcome = report.Cases[i].Outcome
			}
			fmt.Fprintf(&table, " %s |", cells[outcome])
		}
		table.WriteString("\n")
	}
	return table.String()
}
