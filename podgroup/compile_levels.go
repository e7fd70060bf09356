package podgroup

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// nameLevels puts the scheduler's name for each topology level into spec.
func (m *Manager) nameLevels(spec *Spec) error {
	if m.options.TopologyLevels == nil {
		return nil
	}
	problems := []*field.Error{m.nameLevel(field.NewPath("topology"), spec.Topology)}
	for i, role := range spec.Roles {
		problems = append(problems, m.nameLevel(rolePath(i).Child("topology"), role.Topology))
		if role.Subgroup != nil {
			problems = append(problems, m.nameLevel(rolePath(i).Child("subgroup", "topology"), role.Subgroup.Topology))
		}
	}
	return invalid(slices.DeleteFunc(problems, func(problem *field.Error) bool { return problem == nil })...)
}

// nameLevel takes a topology that may be nil.
func (m *Manager) nameLevel(at *field.Path, topology *Topology) *field.Error {
	levels := m.options.TopologyLevels
	if levels == nil || topology == nil || topology.Level == "" {
		return nil
	}
	level, isListed := levels[topology.Level]
	if !isListed {
		return field.NotSupported(at.Child("level"), topology.Level, slices.Sorted(maps.Keys(levels)))
	}
	topology.Level = level
	return nil
}

// isSchedulersLevel reports whether a gang may have a level as the scheduler's own keys spell it.
func (m *Manager) isSchedulersLevel(level string) bool {
	levels := m.options.TopologyLevels
	return levels == nil || level == "" || slices.Contains(slices.Collect(maps.Values(levels)), level)
}
