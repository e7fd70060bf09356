package podgroup

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// stages are the dependencies among a gang's roles, by the roles' positions.
type stages struct {
	after [][]dependency
	// order has each role behind those that it waits for. It lacks those that a cycle blocks.
	order []int
}

type dependency struct {
	role  int
	until Milestone
}

func (r Role) isStaged() bool { return len(r.After) > 0 || r.Deferred != nil }

// stagesOf leaves out a dependency that names no role.
func stagesOf(roles []Role) *stages {
	if !slices.ContainsFunc(roles, Role.isStaged) {
		return nil
	}
	positions := positionsOf(roles)
	s := &stages{after: make([][]dependency, len(roles))}
	dependents := make([][]int, len(roles))
	awaited := make([]int, len(roles))
	for i, role := range roles {
		for _, needed := range role.After {
			if position, found := positions[strings.ToLower(needed.Role)]; found {
				s.after[i] = append(s.after[i], dependency{position, needed.Until})
				dependents[position] = append(dependents[position], i)
			}
		}
		awaited[i] = len(s.after[i])
		if awaited[i] == 0 {
			s.order = append(s.order, i)
		}
	}
	for next := 0; next < len(s.order); next++ {
		for _, dependent := range dependents[s.order[next]] {
			awaited[dependent]--
			if awaited[dependent] == 0 {
				s.order = append(s.order, dependent)
			}
		}
	}
	return s
}

func positionsOf(roles []Role) map[string]int {
	positions := make(map[string]int, len(roles))
	for i, role := range roles {
		positions[strings.ToLower(role.Name)] = i
	}
	return positions
}

// inCycle returns a role that waits for itself, by way of others or not.
func (s *stages) inCycle() (role int, found bool) {
	if len(s.order) == len(s.after) {
		return 0, false
	}
	isBlocked := slices.Repeat([]bool{true}, len(s.after))
	for _, i := range s.order {
		isBlocked[i] = false
	}
	// Each blocked role waits for another, so a long enough walk ends within a cycle.
	role = slices.Index(isBlocked, true)
	for range s.after {
		next := slices.IndexFunc(s.after[role], func(d dependency) bool { return isBlocked[d.role] })
		role = s.after[role][next].role
	}
	return role, true
}

func (v *validator) stages(roles []Role) {
	s := stagesOf(roles)
	if s == nil {
		return
	}
	positions := positionsOf(roles)
	listsReplicas := slices.ContainsFunc(roles, Role.isListed)
	for i, role := range roles {
		if role.isStaged() && (role.Late || listsReplicas) {
			v.add(field.Forbidden(rolePath(i), "may not have after or deferred if it is late, or if a role has subgroupIndexes"))
		}
		for j, needed := range role.After {
			v.dependency(rolePath(i).Child("after").Index(j), needed, positions)
		}
	}
	if i, found := s.inCycle(); found {
		v.add(field.Invalid(rolePath(i).Child("after"), roles[i].Name, "the role waits for itself, so its pods could never be created"))
	}
}

func (v *validator) dependency(at *field.Path, needed Dependency, roles map[string]int) {
	if _, found := roles[strings.ToLower(needed.Role)]; !found {
		v.add(field.NotFound(at.Child("role"), needed.Role))
	}
	if milestones := []Milestone{UntilReady, UntilComplete}; !slices.Contains(milestones, needed.Until) {
		v.add(field.NotSupported(at.Child("until"), string(needed.Until), milestones))
	}
}

// warnOfUnreserved names each role whose pods can find their room taken, while the gang's earlier pods hold theirs.
func (m *Manager) warnOfUnreserved(gang *Gang, spec *Spec) (warnings []Warning) {
	admitsTotal := m.description.Has(FeatureAdmission) && m.description.Has(FeatureMinResources)
	if admitsTotal || m.description.UsesPlaceholders {
		return nil
	}
	for i, role := range gang.Roles {
		runsBesideEarlier := role.Late || role.Deferred != nil || slices.ContainsFunc(role.After, Dependency.overlaps)
		isNeeded := spec.Roles[i].MinMember+spec.Roles[i].Deferred > 0
		if runsBesideEarlier && isNeeded {
			warnings = append(warnings, Warning{
				Reason: WarningIgnored, Field: rolePath(i).String(),
				Message: fmt.Sprintf("the %s backend cannot reserve room for the later pods of role %s, so the gang's first pods can hold nodes while those wait", m.description.Name, spec.Roles[i].Name),
			})
		}
	}
	return warnings
}

func (d Dependency) overlaps() bool { return d.Until != UntilComplete }
