package native

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

// shortOfMinimum has the words of Kubernetes 1.37 and of 1.38. It finds the pods that are needed, that fit, and that were not tried.
var shortOfMinimum = regexp.MustCompile(`(?:minCount|minimum threshold) \((\d+)\) cannot be satisfied: (\d+) scheduled, (?:\d+ unschedulable, )?(\d+) (?:remaining|not-evaluated)`)

// Interpret takes the nodes' faults from a pod's message, and the count from the group's.
func (*backend) Interpret(request podgroup.InterpretRequest) string {
	spec, message, groupMessage := request.Spec, request.Message, request.GroupMessage
	shortage := cause.Shortage{Details: cause.Clauses(cause.FrameworkTallies(message), cause.FilterReason)}
	if strings.Contains(cmp.Or(groupMessage, message), "placements are available") && spec.Topology != nil {
		// The numbers are those of the first domain that was tried, not of the best.
		return cause.Shortage{Within: spec.Topology.Level, Details: cause.Uncounted(cause.FrameworkTallies(message), cause.FilterReason)}.String()
	}
	counts := shortOfMinimum.FindStringSubmatch(cmp.Or(groupMessage, message))
	if shortage.Details == nil && (counts == nil || !shortOfMinimum.MatchString(message)) {
		return ""
	}
	if counts != nil {
		// The scheduler gives up when the remaining pods are too few. They might fit if they are of another role.
		shortage.Pods = cause.Number(counts[1]) - cause.Number(counts[2])
		shortage.AtMost = counts[3] != "0" && len(spec.Roles) != 1
	}
	return shortage.String()
}
