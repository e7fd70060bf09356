package podgroup

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Pods are all of a job's pods, as [PodsOf] or [CountsOf] describes them.
type Pods struct {
	list      iter.Seq[*corev1.Pod]
	roleLabel string
	roleFunc  func(*corev1.Pod) string
	// isMember is nil if all are.
	isMember func(*corev1.Pod) bool
	// counts is nil for a list.
	counts map[string]PodCounts
}

// PodsOf takes the pods from a client's list or from a lister, and never changes them. Pass
// finished and terminating pods too.
//
// roleLabel is the key of the pod label whose value is the role's name, in any case.
// [Result.NewPod] sets it. It may be empty if the gang has one role, or with [Pods.WithRoles].
//
// A pod whose label names no role counts for nothing, and gets a warning. A bound pod that is no member and names the
// group raises the stored minimum, because the scheduler counts it.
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
//
// Counts also cannot delay a resumed job until its old pods are gone, tell the pods in the group from others, or give a
// new run id. Coscheduling is nudged until Bound has reached the minimum. A job that opts out keeps its group until it has no
// live pod, and a running job that opts in must replace all of its pods at once, since they are taken to be in the group.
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
	// Bound are the live pods that are known to have a node. A Job's status.ready will do, and [UntilReady] needs that.
	Bound int32
	// Succeeded leaves out pods that have been deleted since, which Volcano no longer counts.
	Succeeded int32
	// Terminating pods are being deleted, and have not finished.
	Terminating int32
}

// WithRoles is for a job whose pods have no single label for their role. roleOf returns a
// pod's role in upper or lower case, and must not change the pod. It takes the place of the role label,
// which [Result.NewPod] then does not set.
func (p Pods) WithRoles(roleOf func(*corev1.Pod) string) Pods {
	p.roleFunc = roleOf
	return p
}

// WithMembers is for pods that were found by their labels, which anyone can copy. Those for which isMember is false
// never count towards the gang. Pass them all the same: the scheduler counts those that name the group.
func (p Pods) WithMembers(isMember func(*corev1.Pod) bool) Pods {
	p.isMember = isMember
	return p
}

func (p Pods) all() iter.Seq[*corev1.Pod] {
	if p.list == nil {
		return slices.Values([]*corev1.Pod(nil))
	}
	return p.list
}

// roleOf takes the roles of the pod's gang.
func (p Pods) roleOf(pod *corev1.Pod, roles []Role) string {
	switch {
	case p.roleFunc != nil:
		return p.roleFunc(pod)
	case p.roleLabel != "":
		return pod.Labels[p.roleLabel]
	case len(roles) == 1:
		return roles[0].Name
	default:
		return ""
	}
}

func (v *validator) pods(pods Pods, roles []Role) {
	if pods.list != nil && pods.roleLabel == "" && pods.roleFunc == nil && len(roles) > 1 {
		v.add(field.Required(field.NewPath("pods", "roleLabel"), "the gang has several roles"))
	}
	v.text(nil, "pods.roleLabel", pods.roleLabel, validation.IsQualifiedName)
	for role, counts := range pods.counts {
		if min(counts.Bound, counts.Succeeded, counts.Terminating) < 0 || counts.Bound > counts.Live {
			v.add(field.Invalid(field.NewPath("pods").Key(role), counts, "no count may be negative, and Bound may not exceed Live"))
		}
	}
}
