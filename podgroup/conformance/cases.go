package conformance

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gangkit/gangkit/podgroup"
)

// A testCase is a rule and its check, which runs in an environment of type E.
type testCase[E any] struct {
	name, rule string
	needs      []podgroup.Feature
	// decides is the feature that the case checks, whether it is claimed or not.
	decides podgroup.Feature
	run     func(E)
}

// runCases runs all cases at once, since they mostly wait.
func runCases[E any](t *testing.T, description podgroup.Description, cases []testCase[E], newEnv func(testing.TB) E) Report {
	report := Report{Backend: description.Name, Date: time.Now().UTC().Format(time.DateOnly), Cases: make([]CaseResult, len(cases))}
	var running sync.WaitGroup
	for i, c := range cases {
		result := &report.Cases[i]
		*result = CaseResult{Name: c.name, Rule: c.rule, Feature: c.decides, Outcome: Skipped}
		running.Go(func() {
			succeeded := t.Run(c.name, func(t *testing.T) {
				if i := slices.IndexFunc(c.needs, func(f podgroup.Feature) bool { return !description.Has(f) }); i >= 0 {
					result.Outcome = Unsupported
					t.Skipf("unsupported: the backend does not claim %s", c.needs[i])
				}
				t.Log(c.rule)
				c.run(newEnv(t))
				if result.Outcome = Passed; c.decides != "" && !description.Has(c.decides) {
					result.Outcome = Unsupported
				}
			})
			if !succeeded {
				result.Outcome = Failed
			}
		})
	}
	running.Wait()
	return report
}

// A checker ends a case at its first failure.
type checker struct{ testing.TB }

func (c checker) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatalf("unexpected error: %v", err)
	}
}

func (c checker) check(holds bool, format string, args ...any) {
	c.Helper()
	if !holds {
		c.Fatalf(format, args...)
	}
}
