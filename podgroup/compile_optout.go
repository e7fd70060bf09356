package podgroup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// compileOptOut is for a job that gets no group. Its gang need not be valid. Its pods carry
// what they can of its settings, and the others are reported.
func (m *Manager) compileOptOut(w *wanted, gang *Gang, mode Mode) (compiled, error) {
	c := compiled{mode: mode}
	c.asGang = func() *wanted {
		asGang := *w
		asGang.compiled, asGang.err = m.compileGroup(context.Background(), w, gang, nil)
		return &asGang
	}
	lost := &PodGroup{}
	lost.Spec.takeSettings(gang)
	for _, role := range gang.Roles {
		lost.Spec.Roles = append(lost.Spec.Roles, RoleSpec{Topology: role.Topology, Subgroup: role.Subgroup, Template: role.Template})
	}
	if mode == ModeSchedulerOnly {
		otherSchedulers, err := m.resolveSchedulers(lost.Spec.Roles)
		if err != nil {
			return c, err
		}
		carried, problems := m.moveSettingsToPods(lost, w.job.owner)
		carried.RunID = cmp.Or(w.runIDInSet, carried.RunID)
		c.podSettings = carried
		c.warnings = slices.Concat(otherSchedulers, problems, m.warnOfOwnSettings(carried, gang.Roles))
	}
	for _, need := range featureNeeds {
		if !need.feature.needsRoleNames() && need.usedBy(&lost.Spec) {
			c.warnings = append(c.warnings, Warning{Reason: WarningIgnored, Field: need.field, Feature: need.feature, Message: "has no effect without gang scheduling"})
		}
	}
	return c, nil
}

// moveSettingsToPods returns the settings for pods in no gang, and leaves in group those that they cannot carry.
func (m *Manager) moveSettingsToPods(group *PodGroup, owner metav1.Object) (Settings, []Warning) {
	if m.settingsDecorator == nil {
		return Settings{}, nil
	}
	var warnings []Warning
	if problem := m.nameLevel(field.NewPath("topology"), group.Spec.Topology); problem != nil {
		group.Spec.Topology = nil
		warnings = append(warnings, Warning{Reason: WarningInvalid, Field: problem.Field, Message: problem.ErrorBody()})
	}
	in := m.inherit(settingsOf(group), owner, nil, nil)
	for _, warning := range in.warnings {
		// A key that gangkit ignores is still open to the scheduler's controller, which now makes the group.
		if warning.Reason == WarningInvalid || warning.Field == ownerField {
			warnings = append(warnings, warning)
		}
	}
	_, left := m.settingsDecorator.DecorateSettings(settingsOf(group))
	left.applyTo(group)
	return in.Settings, warnings
}

// warnOfOwnSettings reports the templates that keep a setting in place of the job's.
func (m *Manager) warnOfOwnSettings(jobs Settings, roles []Role) (warnings []Warning) {
	for i, role := range roles {
		if role.Template == nil || m.settingsDecorator == nil {
			continue
		}
		own, _ := m.settingsDecorator.ReadSettings(role.Template)
		for _, name := range own.names() {
			if name != prioritySetting && jobs.text(name) != "" && jobs.text(name) != own.text(name) {
				warnings = append(warnings, Warning{
					Reason: WarningIgnored, Field: templatePath(i).String(),
					Message: fmt.Sprintf("keeps %s as %s, in place of the job's %s", own.quoted(name), name, jobs.quoted(name)),
				})
			}
		}
	}
	return warnings
}
