package yunikorn

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// A placeholder must stand where its pod could, and must not keep that pod away: YuniKorn checks
// the pod's affinities while the placeholder is still on the node. So placeholders get none of
// the pods' labels. Each selector that picks pods of the gang has a stand-in label, which only
// their placeholders carry. That also keeps them out of the job's Services.
type placeholders struct {
	roles  []podgroup.RoleSpec
	groups []TaskGroup
	// standIns has nil for a selector that picks no pod of the gang.
	standIns map[string]*metav1.LabelSelector
}

func taskGroupsOf(roles []podgroup.RoleSpec) []TaskGroup {
	p := placeholders{roles: roles, groups: make([]TaskGroup, len(roles)), standIns: map[string]*metav1.LabelSelector{}}
	for i, role := range roles {
		group := &p.groups[i]
		group.Name = role.Name
		group.MinMember = role.MinMember + role.Deferred
		group.MinResource = corev1.ResourceList{}
		maps.Copy(group.MinResource, role.PodResources.DeepCopy())
		if role.Template != nil {
			p.copyPlacement(group, role.Template.DeepCopy())
		}
	}
	return p.groups
}

func (p *placeholders) copyPlacement(group *TaskGroup, template *corev1.PodTemplateSpec) {
	pod := &template.Spec
	group.NodeSelector, group.Tolerations, group.Affinity, group.TopologySpreadConstraints = pod.NodeSelector, pod.Tolerations, pod.Affinity, pod.TopologySpreadConstraints
	group.Annotations = contract.With(nil, allowPreemptionAnnotation, template.Annotations[allowPreemptionAnnotation])
	for i := range pod.TopologySpreadConstraints {
		constraint := &pod.TopologySpreadConstraints[i]
		constraint.LabelSelector = narrowed(constraint.LabelSelector, template.Labels, constraint.MatchLabelKeys, nil)
		if standIn := p.standInFor(constraint.LabelSelector); standIn != nil {
			constraint.LabelSelector = standIn
		}
		constraint.MatchLabelKeys = nil
	}
	if pod.Affinity == nil {
		return
	}
	if with := pod.Affinity.PodAffinity; with != nil {
		rewrite(&with.RequiredDuringSchedulingIgnoredDuringExecution, &with.PreferredDuringSchedulingIgnoredDuringExecution, template.Labels, p.attracting)
	}
	if apart := pod.Affinity.PodAntiAffinity; apart != nil {
		rewrite(&apart.RequiredDuringSchedulingIgnoredDuringExecution, &apart.PreferredDuringSchedulingIgnoredDuringExecution, template.Labels, p.repelling)
	}
}

// rewrite replaces each term with those that change makes of it.
func rewrite(required *[]corev1.PodAffinityTerm, preferred *[]corev1.WeightedPodAffinityTerm, own map[string]string, change func(corev1.PodAffinityTerm) []corev1.PodAffinityTerm) {
	changed := func(term corev1.PodAffinityTerm) []corev1.PodAffinityTerm {
		term.LabelSelector = narrowed(term.LabelSelector, own, term.MatchLabelKeys, term.MismatchLabelKeys)
		term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
		return change(term)
	}
	hard, soft := *required, *preferred
	*required, *preferred = nil, nil
	for _, term := range hard {
		*required = append(*required, changed(term)...)
	}
	for _, weighted := range soft {
		for _, term := range changed(weighted.PodAffinityTerm) {
			*preferred = append(*preferred, corev1.WeightedPodAffinityTerm{Weight: weighted.Weight, PodAffinityTerm: term})
		}
	}
}

func (p *placeholders) attracting(term corev1.PodAffinityTerm) []corev1.PodAffinityTerm {
	if standIn := p.standInFor(term.LabelSelector); standIn != nil {
		term.LabelSelector = standIn
	}
	return []corev1.PodAffinityTerm{term}
}

// repelling keeps a placeholder from the pods of other applications, and from other placeholders.
func (p *placeholders) repelling(term corev1.PodAffinityTerm) []corev1.PodAffinityTerm {
	terms := []corev1.PodAffinityTerm{term}
	if term.LabelSelector != nil {
		terms[0].MismatchLabelKeys = []string{applicationKey}
	}
	if term.LabelSelector = p.standInFor(term.LabelSelector); term.LabelSelector != nil {
		terms = append(terms, term)
	}
	return terms
}

// narrowed adds a pod's values of the given keys to a selector, as the API server does.
func narrowed(selector *metav1.LabelSelector, own map[string]string, same, different []string) *metav1.LabelSelector {
	for _, key := range slices.Concat(same, different) {
		if value, found := own[key]; found && selector != nil {
			operator := metav1.LabelSelectorOpIn
			if slices.Contains(different, key) {
				operator = metav1.LabelSelectorOpNotIn
			}
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
	return selector
}

// standInFor also puts the label on the task groups whose pods the selector picks.
func (p *placeholders) standInFor(original *metav1.LabelSelector) *metav1.LabelSelector {
	selector, err := metav1.LabelSelectorAsSelector(original)
	if err != nil || original == nil {
		return nil
	}
	key := fmt.Sprintf("%sselected-%.5x", keys.Prefix, sha256.Sum256([]byte(selector.String())))
	if _, known := p.standIns[key]; !known {
		p.standIns[key] = nil
		for i, role := range p.roles {
			if role.Template != nil && selector.Matches(labels.Set(role.Template.Labels)) {
				p.groups[i].Labels = contract.With(p.groups[i].Labels, key, "true")
				p.standIns[key] = &metav1.LabelSelector{MatchLabels: map[string]string{key: "true"}}
			}
		}
	}
	return p.standIns[key].DeepCopy()
}
