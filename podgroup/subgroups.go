package podgroup

import (
	"cmp"
	"slices"
	"strings"
)

// A SubgroupSpec is the replicas of one role, or of the roles that form them together. It is
// for backend authors.
type SubgroupSpec struct {
	// Subgroup has a Name, by default the role's, and the Size of a whole replica.
	Subgroup
	Roles []string
	// MinMember is the number of pods that the gang needs of these roles.
	MinMember int32
	// Indexes is empty unless the replicas are listed.
	Indexes []string
	// Excused is the sum of the roles' [RoleSpec.Excused].
	Excused map[string]int32
	// RoleTopology is for all of the replicas together.
	RoleTopology *Topology
}

// Subgroups returns the gang's kinds of replica, in the order of the roles.
func (s *Spec) Subgroups() (all []SubgroupSpec) {
	var positions map[string]int
	for _, role := range s.Roles {
		if role.Subgroup == nil || role.Subgroup.Size < 1 {
			continue
		}
		name := role.Subgroup.nameIn(role.Name)
		if _, known := positions[name]; !known {
			if positions == nil {
				positions = map[string]int{}
			}
			positions[name] = len(all)
			all = append(all, SubgroupSpec{
				Subgroup: Subgroup{Name: name, IndexLabel: role.Subgroup.IndexLabel, Topology: role.Subgroup.Topology},
				Indexes:  role.SubgroupIndexes, Excused: map[string]int32{}, RoleTopology: role.Topology,
			})
		}
		subgroup := &all[positions[name]]
		subgroup.Roles = append(subgroup.Roles, role.Name)
		subgroup.Size += role.Subgroup.Size
		if !role.Late {
			subgroup.MinMember += role.MinMember
		}
		for index, pods := range role.Excused {
			subgroup.Excused[index] += pods
		}
	}
	return all
}

func (s *Subgroup) nameIn(role string) string { return strings.ToLower(cmp.Or(s.Name, role)) }

func (r Role) isListed() bool     { return r.Subgroup != nil && len(r.SubgroupIndexes) > 0 }
func (r RoleSpec) isListed() bool { return r.Subgroup != nil && len(r.SubgroupIndexes) > 0 }

// isNested reports whether the role's pods need more decoration than those of a flat group.
func (r RoleSpec) isNested() bool { return r.isListed() || r.Topology != nil }

func (s *Spec) listsReplicas() bool { return slices.ContainsFunc(s.Roles, RoleSpec.isListed) }

func (s *Spec) listedSubgroups() []SubgroupSpec {
	return slices.DeleteFunc(s.Subgroups(), func(subgroup SubgroupSpec) bool { return len(subgroup.Indexes) == 0 })
}

// isNeededReplica reports whether a minimum of pods needs the listed replica at a position.
func isNeededReplica(position int, size, minimum int32) bool {
	return int64(position)*int64(size) < int64(minimum)
}
