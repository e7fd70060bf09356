package cause

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// What rules a node out, to follow "3 nodes".
const (
	NoPodSlot    = "with no free pod slot"
	Tainted      = "with a taint that the pod does not tolerate"
	NotSelected  = "outside the pod's node selector or affinity"
	Cordoned     = "cordoned"
	insufficient = "with too little "
)

// TooLittle rules a node out by a resource.
func TooLittle(resource string) string {
	if resource == "pods" {
		return NoPodSlot
	}
	return insufficient + resource
}

// RuledOut is a clause for nodes that are of no use to a pod.
func RuledOut(nodes int, why string) string { return Count(nodes, "node") + " " + why }

// A Tally is a scheduler's count of the nodes that failed in one way.
type Tally struct {
	Nodes  int
	Reason string
}

var (
	tallyList  = regexp.MustCompile(`nodes are (?:un)?available: (\d+ .*?)(?:\.\s|\.?$)`)
	tallyStart = regexp.MustCompile(`(?:^|, )(\d{1,9}) `)
	namedTaint = regexp.MustCompile(`^node\(s\) had untolerated taint \{(.+?): (.*)\}$`)
)

// FrameworkTallies reads the list in "0/3 nodes are available: 2 Insufficient cpu, 1 Too many pods."
// Kubernetes' scheduling framework words it so, and Volcano nearly so.
func FrameworkTallies(message string) (tallies []Tally) {
	message, _, _ = strings.Cut(message, "preemption: ") // a second list, of other failures
	list := tallyList.FindStringSubmatch(message)
	if list == nil {
		return nil
	}
	reasons := tallyStart.Split(list[1], -1)[1:]
	for i, start := range tallyStart.FindAllStringSubmatch(list[1], -1) {
		tallies = append(tallies, Tally{Number(start[1]), reasons[i]})
	}
	return tallies
}

// FilterReason rewords what a filter of Kubernetes' scheduling framework says of a node, or
// returns "". Volcano and KAI run those filters too.
func FilterReason(reason string) string {
	if resource, found := strings.CutPrefix(reason, "Insufficient "); found {
		return TooLittle(resource)
	}
	if taint := namedTaint.FindStringSubmatch(reason); taint != nil {
		return "with the taint " + strings.TrimSuffix(taint[1]+"="+taint[2], "=")
	}
	switch reason {
	case "Too many pods":
		return NoPodSlot
	case "node(s) had untolerated taint(s)":
		return Tainted
	case "node(s) didn't match Pod's node affinity/selector":
		return NotSelected
	case "node(s) were unschedulable":
		return Cordoned
	default:
		return ""
	}
}

// Clauses rewords tallies, those of the most nodes first. A reason for which reword returns ""
// is passed on. If it knows none of them, there are no clauses.
func Clauses(tallies []Tally, reword func(string) string) (clauses []string) {
	type worded struct {
		nodes  int
		clause string
	}
	var all []worded
	var anyKnown bool
	for _, tally := range tallies {
		clause := strconv.Itoa(tally.Nodes) + " " + tally.Reason
		if why := reword(tally.Reason); why != "" {
			clause, anyKnown = RuledOut(tally.Nodes, why), true
		}
		all = append(all, worded{tally.Nodes, clause})
	}
	if !anyKnown {
		return nil
	}
	slices.SortFunc(all, func(a, b worded) int { return cmp.Or(b.nodes-a.nodes, strings.Compare(a.clause, b.clause)) })
	for _, each := range all {
		clauses = append(clauses, each.clause)
	}
	return clauses
}

// Uncounted returns what rules nodes out, for tallies that are only those of some topology domains.
func Uncounted(tallies []Tally, reword func(string) string) (clauses []string) {
	for _, tally := range tallies {
		if why := reword(tally.Reason); why != "" {
			clauses = append(clauses, "nodes "+why)
		}
	}
	slices.Sort(clauses)
	return slices.Compact(clauses)
}

// Number reads digits, and gives zero for anything else.
func Number(digits string) int {
	number, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return 0
	}
	return int(number)
}
