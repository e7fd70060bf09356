package podgroup

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// compileOptOut is for a job that gets no group. Its gang need not be valid. Its pods carry
// what they can of its settings, and the others are reported.
func (m *Manager) compileOptOut(owner metav1.Object, gang *Gang, mode Mode) (c compiled, err error) {
	c.mode = mode
	lost := &PodGroup{}
	lost.Spec.takeSettings(gang)
	for i := range gang.Roles {
		if role := &gang.Roles[i]; role.Subgroup != nil || role.Topology != nil {
			lost.Spec.Roles = append(lost.Spec.Roles, RoleSpec{Topology: clone(role.Topology), Subgroup: role.Subgroup.clone()})
		}
	}
	if mode == ModeSchedulerOnly {
		if _, c.warnings, err = m.resolveSchedulers(gang.Roles); err != nil {
			return c, err
		}
		if m.settingsDecorator != nil && m.nameLevels(&lost.Spec) == nil {
			// What the owner itself says is also open to the scheduler's controller, which now makes the group.
			in := m.inherit(settingsOf(lost), owner, nil)
			_, left := m.settingsDecorator.DecorateSettings(settingsOf(lost))
			left.applyTo(lost)
			invalid := slices.DeleteFunc(in.warnings, func(w Warning) bool { return w.Reason != WarningInvalid && w.Field != "owner" })
			c.podSettings, c.warnings = in.Settings, slices.Concat(c.warnings, invalid, m.warnOfOwnSettings(in.Settings, gang.Roles))
		}
	}
	for _, s := range settings {
		if !s.feature.needsRoleNames() && s.usedBy(&lost.Spec) {
			c.warnings = append(c.warnings, Warning{Reason: WarningIgnored, Field: s.field, Feature: s.feature, Message: "has no effect without gang scheduling"})
		}
	}
	return c, nil
}

// warnOfOwnSettings reports the templates that keep a setting in place of the job's.
func (m *Manager) warnOfOwnSettings(jobs Settings, roles []Role) (warnings []Warning) {
	for _, part := range jobs.parts() {
		for i := range roles {
			if roles[i].Template == nil || part.is(priorityPart) {
				continue
			}
			if own, _ := m.settingsDecorator.ReadSettings(roles[i].Template); cmp.Or(part.text(own), part.text(jobs)) != part.text(jobs) {
				warnings = append(warnings, Warning{
					Reason: WarningIgnored, Field: templatePath(i)().String(),
					Message: fmt.Sprintf("keeps %s as %s, in place of the job's %s", part.quoted(own), part.field, part.quoted(jobs)),
				})
			}
		}
	}
	return warnings
}
