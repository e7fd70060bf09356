package podgroup

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Decorate ties a template to a group with no I/O, for a caller that has no
// [Result], such as a pod webhook. It needs only member's Group and Role.
//
// Use a [Plan] instead for subgroups, for a priority class on the native backend, and on
// YuniKorn: those depend on the whole gang. Use a Result for a KAI group that other code created,
// because its pods must not name a role.
func (m *Manager) Decorate(template *corev1.PodTemplateSpec, member Member) error {
	if m.isOff {
		return nil
	}
	if member.ownerName != "" && member.Group.Name == GroupName(member.ownerName) {
		member.Group.Name = m.convention.defaultName(member.ownerName)
	}
	var v validator
	if template == nil {
		v.add(field.Required(field.NewPath("template"), ""))
	}
	v.requiredText(nil, "group.name", member.Group.Name, validation.IsDNS1123Subdomain)
	v.requiredText(nil, "role", member.Role, validation.IsValidLabelValue)
	if len(v.errs) > 0 {
		return invalid(v.errs...)
	}
	member.SchedulerPolicy = m.options.SchedulerPolicy
	return m.backend.Decorate(template, member)
}

// GroupOf returns the name of the group that the scheduler reads from a pod, or "". On a backend
// without [FeatureStorage] that is the run id. Only a [MemberReader] can tell.
func (m *Manager) GroupOf(pod *corev1.Pod) (group string, canTell bool) {
	return m.readMember(pod).Group, m.members != nil
}

// MemberOf returns a role's place in the group that an owner gets by default. [Manager.Decorate] adds
// what [Options.Conventions] has for the name. It is wrong for a gang that has a [Gang.Name]. An owner
// that has no name yet, as in a mutating webhook with generateName, has no group either,
// and Decorate refuses the result.
func MemberOf(owner metav1.Object, role string) Member {
	if isNil(owner) || owner.GetName() == "" {
		return Member{Role: role}
	}
	group := types.NamespacedName{Namespace: owner.GetNamespace(), Name: GroupName(owner.GetName())}
	return Member{Group: group, Role: role, ownerName: owner.GetName()}
}

// DecoratePod is [Manager.Decorate] for a Pod that has not been created yet.
func (m *Manager) DecoratePod(pod *corev1.Pod, member Member) error {
	if pod == nil {
		return invalid(field.Required(field.NewPath("pod"), ""))
	}
	return editPod(pod, member, m.Decorate)
}
