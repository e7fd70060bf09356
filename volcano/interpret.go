package volcano

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

var (
	shortOfMinimum = regexp.MustCompile(`^(\d+)/\d+ tasks in gang unschedulable`)
	withoutCause   = regexp.MustCompile(`^(?:(\d+)/\d+ tasks in gang unschedulable: pod group is not|pod group is) ready, [\w ,]+; Pending: (?:\d+ Schedulable, )?(\d+) Unschedulable$`)
	overQuota      = regexp.MustCompile(`^resource quota insufficient, requested: (.*), used: (.*), limited: (.*)$`)
	missingQueue   = regexp.MustCompile(`unable to find queue: .*?"([^"]+)" not found`)
	closedQueue    = regexp.MustCompile("queue `([^`]+)` status is `([^`]*)`")
)

// Interpret reads an admission plugin's event, the webhook's refusal, or the message on a group or a pod.
func (*backend) Interpret(request podgroup.InterpretRequest) string {
	spec, message, groupMessage := request.Spec, request.Message, request.GroupMessage
	if names, found := strings.CutPrefix(message, "resource in cluster is overused: "); found {
		return cause.Shortage{Details: []string{"the cluster has too little " + resourcesIn(names, "overused ")}}.String()
	}
	if names, found := strings.CutPrefix(message, "queue resource quota insufficient: "); found {
		return cause.QueueFull(spec.Queue, "it has too little "+resourcesIn(names, "insufficient ")+" left")
	}
	if lists := overQuota.FindStringSubmatch(message); lists != nil {
		return interpretQuota(lists[1], lists[2], lists[3])
	}
	if queue := missingQueue.FindStringSubmatch(message); queue != nil {
		return cause.QueueMissing(queue[1])
	}
	if queue := closedQueue.FindStringSubmatch(message); queue != nil {
		return cause.QueueClosed(queue[1], queue[2])
	}
	if strings.Contains(message, "once resource is released") {
		return cause.Sentence("Waiting for terminating pods to leave the room that the gang will get")
	}
	return interpretPlacement(spec, message, groupMessage)
}

func resourcesIn(list, adjective string) string {
	return cause.List(slices.Sorted(strings.SplitSeq(strings.ReplaceAll(list, adjective, ""), ", ")))
}

func interpretQuota(requestedDump, usedDump, hardDump string) string {
	requested, used, hard := cause.DumpedAmounts(requestedDump), cause.DumpedAmounts(usedDump), cause.DumpedAmounts(hardDump)
	var clauses []string
	for _, name := range slices.Sorted(maps.Keys(requested)) {
		if limit, found := hard[name]; found {
			clauses = append(clauses, cause.Usage(string(name), new(requested[name]).String(), new(used[name]).String(), limit.String()))
		}
	}
	return cause.QuotaFull(clauses...)
}

func interpretPlacement(spec *podgroup.Spec, message, groupMessage string) string {
	shortage := cause.Shortage{Details: cause.Clauses(cause.FrameworkTallies(message), nodeReason)}
	if counts := withoutCause.FindStringSubmatch(message); counts != nil {
		return cause.Sentence("Waiting for the scheduler to place "+cause.Count(cause.Number(cmp.Or(counts[1], counts[2])), "more pod"), "it names no node, so the cluster is full, or the queue's share of it")
	}
	if shortage.Details == nil {
		return ""
	}
	if spec.Topology != nil && spec.Topology.Required {
		// The numbers are those of whichever domain was tried last.
		level := spec.Topology.Level
		if cause.Number(level) > 0 {
			level = "domain of tier " + level
		}
		return cause.Shortage{Within: level, Details: cause.Uncounted(cause.FrameworkTallies(message), nodeReason)}.String()
	}
	if counts := shortOfMinimum.FindStringSubmatch(groupMessage); counts != nil {
		// Volcano gives up on a role, or on a replica, at its first pod that does not fit.
		shortage.Pods = cause.Number(counts[1])
		shortage.AtMost = len(spec.Roles) != 1 || hasPolicy(&spec.Roles[0])
	}
	return shortage.String()
}

func nodeReason(reason string) string {
	if reason == "node(s) pod number exceeded" {
		return cause.NoPodSlot
	}
	return cause.FilterReason(reason)
}
