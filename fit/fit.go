// Package fit tells whether a gang can fit a cluster, before it is submitted or while it waits.
//
// It does arithmetic on requests, pod slots, node selectors, node affinity, taints, required
// topology, queue limits and quotas. It proves only the two negative answers, [Never] and [NotNow].
// [MayFit] promises no placement: [Report.NotConsidered] names what else a scheduler looks at. The answer
// counts every stage of the gang. A node that is starting gives NotNow, also if it has yet to offer its devices.
//
// The package makes no request. The caller reads the nodes and pods, from a cache or page by page:
//
//	var cluster fit.Cluster
//	for i := range nodes {
//		cluster.AddNode(&nodes[i])
//	}
//	for i := range pods {
//		cluster.AddPod(&pods[i])
//	}
//	plan, err := gangs.Plan(ctx, job, gang)
//	report := cluster.Check(fit.Request{Backend: gangs.Describe(), Group: plan.Group})
package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/podgroup"
)

// A Request is a gang, and the limits that apply to it.
type Request struct {
	// Backend says what the scheduler enforces.
	Backend podgroup.Description
	// Group is a [podgroup.Plan]'s. Its roles need Replicas and PodResources, and a Template for
	// their selectors and tolerations. One with no roles is judged by its MinResources, and a nil one needs nothing.
	Group *podgroup.PodGroup
	// Pods are the gang's pods that exist, by role name in any case.
	Pods map[string]podgroup.PodCounts
	// Queues are the gang's queue, and any queue above it whose limit applies too.
	Queues []Queue
	// Quotas are the ResourceQuotas of the gang's namespace.
	Quotas []corev1.ResourceQuota
	// HasNoLimitRange is set if that namespace is known to have none. Only then can a quota be sure to refuse a pod that states no amount.
	HasNoLimitRange bool
	// IgnoreNodes is for a caller that may not list nodes. Only queues and quotas are checked.
	IgnoreNodes bool
	// IgnoredResources are not looked for on nodes, which have them without saying so. Name the
	// extendedResourceName of each DeviceClass, and [podgroup.Options.IgnoredResources].
	IgnoredResources []corev1.ResourceName
}

// A Queue is a scheduler's limit on the gangs in it.
type Queue struct {
	Name string
	// Hard leaves out the resources that have no limit.
	Hard, Used corev1.ResourceList
}

// Check returns what stands between a gang and its nodes. It changes nothing, so calls may be concurrent.
func (c *Cluster) Check(request Request) Report {
	report := Report{Verdict: MayFit, NotConsidered: slices.Clone(neverConsidered)}
	if request.Group == nil {
		return report
	}
	gang := demandOf(request)
	report.checkQueues(gang, request.Queues)
	report.checkQuotas(gang, request.Quotas, !request.HasNoLimitRange)
	switch {
	case request.IgnoreNodes:
		report.skip("nodes")
	case gang.total != nil:
		report.leaveOut(gang, request.IgnoredResources)
		report.checkTotal(gang.total, c.nodes)
	default:
		report.leaveOut(gang, request.IgnoredResources)
		report.checkNodes(gang, c.nodes)
		report.checkWithBound(gang, request, c.nodes)
	}
	return report
}

var neverConsidered = []string{
	"preemption", "node autoscalers", "other waiting gangs", "pod affinity and spread", "host ports", "volumes",
	"dynamic resource allocation", "scheduler extenders", "admission plugins that change pods",
}
