package fit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gangkit/gangkit/internal/cause"
)

// An obstacle keeps a role's pods off a node, however much room it has.
type obstacle struct {
	// reason follows "3 nodes".
	reason, advice string
	// passing is set for a node's state, such as a cordon, which ends with no change to its role in the cluster.
	passing bool
}

func (r *Report) findObstacles(role *role, nodes []*node) {
	role.obstacles = map[*node]obstacle{}
	if role.Template == nil {
		r.skip("selectors and taints, for a role with no template")
		return
	}
	pod := &corev1.Pod{Spec: role.Template.Spec}
	if pod.Spec.NodeName != "" { // no scheduler sees such a pod
		return
	}
	selector, affinity := labels.SelectorFromValidatedSet(pod.Spec.NodeSelector), nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{Affinity: pod.Spec.Affinity}})
	unselected := obstacle{reason: "outside the node selector " + labels.Set(pod.Spec.NodeSelector).String(), advice: "Correct the pods' node selector, or label more nodes."}
	for _, n := range nodes {
		if !selector.Matches(labels.Set(n.object.Labels)) {
			role.obstacles[n] = unselected
		} else if matches, _ := affinity.Match(n.object); !matches { // the scheduler also takes a bad term as no match
			role.obstacles[n] = obstacle{reason: "outside the required node affinity", advice: "Correct the pods' node affinity, or label more nodes."}
		} else if found, ok := r.taintAgainst(role, n.object); ok {
			role.obstacles[n] = found
		}
	}
}

// taintAgainst prefers a lasting taint to a passing one.
func (r *Report) taintAgainst(role *role, n *corev1.Node) (found obstacle, ok bool) {
	tolerates := func(taint *corev1.Taint) bool {
		return corev1helpers.TolerationsTolerateTaint(logr.Discard(), role.Template.Spec.Tolerations, taint, true)
	}
	cordon := obstacle{reason: cause.Cordoned, advice: "Wait for the nodes' maintenance to end, or uncordon them.", passing: true}
	if n.Spec.Unschedulable && !tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		found, ok = cordon, true
	}
	for _, taint := range n.Spec.Taints {
		switch {
		case taint.Effect == corev1.TaintEffectPreferNoSchedule, tolerates(&taint):
		case role.existing.Live == 0 && admissionMayTolerate(role, taint):
			r.skip(fmt.Sprintf("the taint %s, for which admission may add a toleration", taint.ToString()))
		case !isPassing(taint):
			return obstacle{reason: "with the taint " + taint.ToString(), advice: "Add a toleration to the pods, or remove the taint."}, true
		case !ok:
			found, ok = obstacle{reason: "with the taint " + taint.ToString(), advice: "Wait for the nodes to start or to recover, or repair them.", passing: true}, true
		}
	}
	return found, ok
}

// These start the keys of the taints that a node has while it starts, and while it fails or leaves.
var (
	startingTaints = []string{
		corev1.TaintNodeNotReady, "node.cloudprovider.kubernetes.io/uninitialized", "node.cluster.x-k8s.io/uninitialized", "readiness.k8s.io/",
		"karpenter.sh/unregistered", "startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/",
	}
	otherPassingTaints = []string{"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}
)

func isAmong(taint corev1.Taint, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

// isOfStart also knows the name that network and storage drivers give theirs.
func isOfStart(taint corev1.Taint) bool {
	return isAmong(taint, startingTaints) || strings.HasSuffix(taint.Key, "/agent-not-ready")
}

func isPassing(taint corev1.Taint) bool {
	return isOfStart(taint) || isAmong(taint, otherPassingTaints)
}

// isStarting reports whether a node may have yet to say which devices it has.
func (n *node) isStarting() bool { return slices.ContainsFunc(n.object.Spec.Taints, isOfStart) }

// admissionMayTolerate knows the plugins DefaultTolerationSeconds, ExtendedResourceToleration and RuntimeClass, and JobSet's exclusive placement.
func admissionMayTolerate(role *role, taint corev1.Taint) bool {
	if role.Template.Spec.RuntimeClassName != nil || (role.Varied && taint.Key == "alpha.jobset.sigs.k8s.io/no-schedule") {
		return true
	}
	if taint.Effect == corev1.TaintEffectNoExecute {
		return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
	}
	return strings.Contains(taint.Key, "/") && role.requests[corev1.ResourceName(taint.Key)] > 0
}
