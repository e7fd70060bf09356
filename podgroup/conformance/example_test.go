package conformance_test

import (
	"fmt"
	"strings"

	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

// examples/backend has a whole test that calls Run.
func ExampleTable() {
	report := conformance.Report{Backend: "mine", Cases: []conformance.CaseResult{
		{Name: "FeatureStorage", Feature: podgroup.FeatureStorage, Outcome: conformance.Passed},
		{Name: "FeatureUpdate", Feature: podgroup.FeatureUpdate, Outcome: conformance.Unsupported},
	}}
	fmt.Println(report)
	fmt.Println(strings.Join(strings.Split(conformance.Table(report), "\n")[:5], "\n"))
	// Output:
	// mine: 1 passed, 0 failed, 1 unsupported, 0 skipped
	// | Feature | mine |
	// |---|---|
	// | Storage | yes |
	// | Update | no |
	// | Admission | not run |
}
