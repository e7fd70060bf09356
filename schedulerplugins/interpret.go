package schedulerplugins

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

var tooFewSiblings = regexp.MustCompile(`current pods number: (\d+), minMember of group: (\d+)`)

// Interpret reads a pod's message. The plugin says how much is missing only when the gang's
// total does not fit.
func (*backend) Interpret(request podgroup.InterpretRequest) string {
	message := request.Message
	_, dump, found := strings.Cut(message, "resource gap: ")
	if !found {
		if clauses := cause.Clauses(cause.FrameworkTallies(message), cause.FilterReason); clauses != nil {
			return cause.Shortage{Details: clauses}.String()
		}
		return interpretSibling(message)
	}
	gap := cause.DumpedAmounts(dump)
	if len(gap) == 0 {
		return ""
	}
	shortage := cause.Shortage{Pods: int(gap.Pods().Value())}
	delete(gap, corev1.ResourcePods)
	var amounts []string
	for _, name := range slices.Sorted(maps.Keys(gap)) {
		amounts = append(amounts, fmt.Sprintf("%s %s", new(gap[name]), name))
	}
	if len(amounts) > 0 {
		shortage.Details = []string{"the cluster is short of " + cause.List(amounts)}
	}
	return shortage.String()
}

// interpretSibling is for a pod that was turned back for the sake of the others.
func interpretSibling(message string) string {
	if counts := tooFewSiblings.FindStringSubmatch(message); counts != nil {
		return cause.Sentence("Waiting for the scheduler to see all of the gang's pods", fmt.Sprintf("at its last try it found %s of %s", counts[1], counts[2]))
	}
	if strings.Contains(message, "rejection in") {
		return cause.Shortage{Details: []string{"another of its pods did not fit"}}.String()
	}
	return ""
}
