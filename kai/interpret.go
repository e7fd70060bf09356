package kai

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

const amdGPU = "amd.com/gpu"

var (
	missingQueue = regexp.MustCompile(`Queue '([^']*)' does not exist`)
	overLimit    = regexp.MustCompile(`(\S+) quota has reached the allowable limit of [^.]+\. Limit is (\S+) (\w+), currently (\S+) \w+ allocated and workload requested (\S+)`)
	overQuota    = regexp.MustCompile(`Workload requested (\S+) [\w ]+, but (\S+) quota is (\S+) (\w+), while (\S+) `)
	noDomain     = regexp.MustCompile(`topology \S+, requirement (\S+) couldn't be satisfied`)
	shortOfGang  = regexp.MustCompile(`Resources were found for (\d+) pods (?:while (\d+) are required|from all sub-groups while sub-group \S+ requires (\d+) pods)`)
	tally        = regexp.MustCompile(`(?m)(?:^|: )(\d{1,9}) (node\(s\) .*?|Too many pods|Insufficient \S+?)\.*\s*$`)
	largestNode  = regexp.MustCompile(`Max (.+?) resources available in a single node.*? is topped at (\d\S*?(?: cores| GB)?)\.?(?:\s|$)`)
	noneOffers   = regexp.MustCompile(`No node in the \S+ node-pool has (.+?) resources`)
	noCause      = regexp.MustCompile(`^Unable to schedule pod(group)?\.?$`)
)

// Interpret reads the message on a group or a pod.
func (*backend) Interpret(request podgroup.InterpretRequest) string {
	spec, message := request.Spec, request.Message
	if queue := missingQueue.FindStringSubmatch(message); queue != nil {
		return cause.QueueMissing(queue[1])
	}
	if m := overLimit.FindStringSubmatch(message); m != nil {
		return cause.QueueFull(m[1], usage(spec, m[3], m[5], m[4], m[2]))
	}
	if m := overQuota.FindStringSubmatch(message); m != nil {
		return cause.QueueFull(m[2], usage(spec, m[4], m[1], m[5], m[3]), "only a preemptible gang may go over the quota")
	}
	if noCause.MatchString(message) {
		return cause.QueueSilent(spec.Queue)
	}
	if level := noDomain.FindStringSubmatch(message); level != nil {
		return cause.Shortage{Within: level[1]}.String()
	}
	if m := largestNode.FindStringSubmatch(message); m != nil {
		return cause.Shortage{Details: []string{fmt.Sprintf("one pod needs more %s than the largest node's %s", resourceName(spec, m[1]), m[2])}}.String()
	}
	if m := noneOffers.FindStringSubmatch(message); m != nil {
		return cause.Shortage{Details: []string{"no node has " + resourceName(spec, m[1])}}.String()
	}
	return interpretPlacement(spec, message, int(request.Bound))
}

func interpretPlacement(spec *podgroup.Spec, message string, bound int) string {
	var tallies []cause.Tally
	for _, m := range tally.FindAllStringSubmatch(message, -1) {
		tallies = append(tallies, cause.Tally{Nodes: cause.Number(m[1]), Reason: m[2]})
	}
	reword := func(reason string) string { return nodeReason(spec, reason) }
	shortage := cause.Shortage{Details: cause.Clauses(tallies, reword)}
	if shortage.Details == nil {
		return ""
	}
	if spec.Topology != nil && spec.Topology.Required {
		// The message has numbers for each domain that was tried.
		return cause.Shortage{Within: spec.Topology.Level, Details: cause.Uncounted(tallies, reword)}.String()
	}
	// With several subgroups, the count is that of one of them, and the others may lack room too.
	if m := shortOfGang.FindStringSubmatch(message); m != nil && len(spec.Roles) <= 1 && len(spec.Subgroups()) == 0 {
		// KAI counts the pods that it found room for in this attempt, and not those that run.
		shortage.Pods = max(cause.Number(cmp.Or(m[2], m[3]))-cause.Number(m[1])-bound, 0)
	}
	return shortage.String()
}

func usage(spec *podgroup.Spec, unit, needed, used, limit string) string {
	if unit == "GB" {
		return cause.Usage("memory", needed+"G", used+"G", limit+"G")
	}
	return cause.Usage(resourceName(spec, unit), needed, used, limit)
}

func nodeReason(spec *podgroup.Spec, reason string) string {
	if name, found := strings.CutPrefix(reason, "node(s) didn't have enough resources: "); found {
		return cause.TooLittle(resourceName(spec, name))
	}
	return cause.FilterReason(reason)
}

// resourceName turns KAI's word for a resource into the one in a pod's spec.
func resourceName(spec *podgroup.Spec, word string) string {
	switch word {
	case "CPU cores", "cores", "CPU":
		return "cpu"
	case "GPUs", "GPU":
		// KAI has one word for the GPUs of both vendors.
		if slices.ContainsFunc(spec.Roles, func(role podgroup.RoleSpec) bool { _, found := role.PodResources[amdGPU]; return found }) {
			return amdGPU
		}
		return "nvidia.com/gpu"
	default:
		return word
	}
}
