package podgroup

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Pods are all of a job's pods, as [PodsOf] or [CountsOf] describes them.
type Pods struct {
	list      iter.Seq[*corev1.Pod]
	roleLabel string
	// counts is nil for a list.
	counts map[string]PodCounts
}

// PodsOf takes the pods from a client's list or from a lister, and never changes them. Pass
// finished and terminating pods too.
//
// roleLabel is the key of the pod label whose value is the role's name, in any case.
// [Result.NewPod] sets it. It may be empty if the gang has one role.
func PodsOf[Pod corev1.Pod | *corev1.Pod](pods []Pod, roleLabel string) Pods {
	return Pods{roleLabel: roleLabel, list: func(yield func(*corev1.Pod) bool) {
		for i := range pods {
			pod, ok := any(&pods[i]).(*corev1.Pod)
			if !ok {
				pod = *any(&pods[i]).(**corev1.Pod)
			}
			if pod != nil && !yield(pod) {
				return
			}
		}
	}}
}

// CountsOf is for an operator that sees only the status of the children that create its pods.
// The keys are role names, in any case. Without the pods, the condition gives only what the
// scheduler says of the group.
func CountsOf(byRole map[string]PodCounts) Pods {
	if byRole == nil {
		byRole = map[string]PodCounts{}
	}
	return Pods{counts: byRole}
}

// PodCounts are the numbers of one role's pods that exist now.
type PodCounts struct {
	// Live pods are neither finished nor terminating, like a Job's status.active.
	Live int32
	// Bound are the live pods that are known to have a node. A Job's status.ready will do.
	Bound int32
	// Succeeded leaves out pods that have been deleted since, which Volcano no longer counts.
	Succeeded int32
	// Terminating pods are being deleted, and have not finished.
	Terminating int32
}

// only returns some of the pods.
func (p *Pods) only(pods []*corev1.Pod) *Pods {
	return &Pods{roleLabel: p.roleLabel, list: slices.Values(pods)}
}

func (p *Pods) validate(roles []Role) error {
	var v validator
	at := root("pods")
	if p.counts == nil && p.roleLabel == "" && len(roles) > 1 {
		v.errs = append(v.errs, field.Required(at().Child("roleLabel"), "the gang has several roles"))
	}
	v.text(at.child("roleLabel"), p.roleLabel, validation.IsQualifiedName)
	for _, role := range slices.Sorted(maps.Keys(p.counts)) {
		if c := p.counts[role]; min(c.Bound, c.Succeeded, c.Terminating) < 0 || c.Bound > c.Live {
			v.errs = append(v.errs, field.Invalid(at().Key(role), c, "no count may be negative, and Bound may not exceed Live"))
		}
	}
	return invalid(v.errs...)
}
