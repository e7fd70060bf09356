package podgroup

import "fmt"

// resolveSchedulers returns the scheduler name that each role's pods will have, and a
// warning for each template that keeps another scheduler's.
func (m *Manager) resolveSchedulers(roles []Role) (names []string, warnings []Warning, _ error) {
	wanted := m.description.SchedulerName
	names = make([]string, len(roles))
	for i := range roles {
		if roles[i].Template == nil {
			continue
		}
		var err error
		if names[i], err = m.options.SchedulerPolicy.Resolve(roles[i].Template.Spec.SchedulerName, wanted); err != nil {
			return nil, nil, templateConflict(i, err)
		}
		if wanted != "" && names[i] != wanted {
			warnings = append(warnings, Warning{
				Reason:  WarningSchedulerKept,
				Field:   fmt.Sprintf("roles[%d].template.spec.schedulerName", i),
				Message: fmt.Sprintf("keeps %q in place of %q, so these pods may be placed without their gang", names[i], wanted),
			})
		}
	}
	return names, warnings, nil
}
