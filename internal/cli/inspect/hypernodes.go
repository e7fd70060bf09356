package inspect

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	topology "volcano.sh/apis/pkg/apis/topology/v1alpha1"

	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

// hyperNodes are Volcano's topology, which package fit needs as labels of nodes.
type hyperNodes struct {
	byName map[string]*topology.HyperNode
	// parentOf has the HyperNode that lists a node, or a HyperNode, by name.
	parentOf map[member]string
	matchers []matcher
	// tiers has the tier that each label stands for.
	tiers map[string]int
}

type member struct {
	kind topology.MemberType
	name string
}

type matcher struct {
	hyperNode string
	matches   func(*corev1.Node) bool
}

// readHyperNodes renames the required levels of Volcano's gangs to the labels that labelsOf gives.
func (in *Inspector) readHyperNodes(ctx context.Context, questions []*question) (*hyperNodes, error) {
	var required []*podgroup.Topology
	for _, q := range questions {
		if q.Backend.Name == volcano.Name {
			required = append(required, requiredIn(&q.Group.Spec)...)
		}
	}
	h := &hyperNodes{byName: map[string]*topology.HyperNode{}, parentOf: map[member]string{}, tiers: map[string]int{}}
	if len(required) == 0 {
		return h, nil
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(topology.SchemeGroupVersion.WithKind("HyperNodeList"))
	if _, err := each(ctx, in, "HyperNodes", list, h.add); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for _, each := range required {
		tier, err := strconv.Atoi(each.Level)
		top := 0
		for _, hyperNode := range h.byName {
			if top = max(top, hyperNode.Spec.Tier); err != nil && hyperNode.Spec.TierName == each.Level {
				tier = hyperNode.Spec.Tier
			}
		}
		// Above the top tier, Volcano has one domain with all nodes.
		if each.Level = "HyperNode of tier " + each.Level; tier <= top {
			h.tiers[each.Level] = tier
		}
	}
	return h, nil
}

func requiredIn(spec *podgroup.Spec) []*podgroup.Topology {
	all := []*podgroup.Topology{spec.Topology}
	for _, role := range spec.Roles {
		if all = append(all, role.Topology); role.Subgroup != nil {
			all = append(all, role.Subgroup.Topology)
		}
	}
	return slices.DeleteFunc(all, func(each *podgroup.Topology) bool { return each == nil || !each.Required })
}

// add passes over what Volcano could not use either.
func (h *hyperNodes) add(object *unstructured.Unstructured) {
	hyperNode := &topology.HyperNode{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, hyperNode) != nil {
		return
	}
	h.byName[hyperNode.Name] = hyperNode
	for _, each := range hyperNode.Spec.Members {
		switch selector := each.Selector; {
		case selector.ExactMatch != nil:
			h.parentOf[member{each.Type, selector.ExactMatch.Name}] = hyperNode.Name
		case selector.RegexMatch != nil && each.Type == topology.MemberTypeNode:
			if pattern, err := regexp.Compile(selector.RegexMatch.Pattern); err == nil {
				h.matchers = append(h.matchers, matcher{hyperNode.Name, func(node *corev1.Node) bool { return pattern.MatchString(node.Name) }})
			}
		case selector.LabelMatch != nil && each.Type == topology.MemberTypeNode:
			if labelled, err := metav1.LabelSelectorAsSelector(selector.LabelMatch); err == nil {
				h.matchers = append(h.matchers, matcher{hyperNode.Name, func(node *corev1.Node) bool { return labelled.Matches(labels.Set(node.Labels)) }})
			}
		}
	}
}

// labelsOf names, for each required level, the node's widest HyperNode that the level allows.
func (h *hyperNodes) labelsOf(node *corev1.Node) map[string]string {
	leaf := h.parentOf[member{topology.MemberTypeNode, node.Name}]
	if i := slices.IndexFunc(h.matchers, func(m matcher) bool { return m.matches(node) }); leaf == "" && i >= 0 {
		leaf = h.matchers[i].hyperNode
	}
	domains := map[string]string{}
	for label, tier := range h.tiers {
		above := h.byName[leaf]
		for steps := 0; above != nil && above.Spec.Tier <= tier && steps < len(h.byName); steps++ { // parents can form a cycle
			domains[label], above = above.Name, h.byName[h.parentOf[member{topology.MemberTypeHyperNode, above.Name}]]
		}
	}
	return domains
}
