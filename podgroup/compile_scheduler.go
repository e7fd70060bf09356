package podgroup

import (
	"fmt"
)

// resolveSchedulers fills in the scheduler name that each role's pods will have. It returns a
// warning for each template that keeps another scheduler's.
func (m *Manager) resolveSchedulers(roles []RoleSpec) ([]Warning, error) {
	ours := m.description.SchedulerName
	var warnings []Warning
	for i := range roles {
		if roles[i].Template == nil {
			continue
		}
		name, err := m.options.SchedulerPolicy.Resolve(roles[i].Template.Spec.SchedulerName, ours)
		if err != nil {
			return nil, templateConflict(i, err)
		}
		roles[i].SchedulerName = name
		if ours != "" && name != ours {
			warnings = append(warnings, Warning{
				Reason:  WarningSchedulerKept,
				Field:   templatePath(i).Child("spec", "schedulerName").String(),
				Message: fmt.Sprintf("keeps %q in place of %q, so these pods may be placed without their gang", name, ours),
			})
		}
	}
	return warnings, nil
}
