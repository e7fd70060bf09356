package store

import (
	"slices"

	"github.com/gangkit/gangkit/podgroup"
)

// A listedRole is the record of a role that lists its replicas. No native spec tells which roles form a
// replica, or which label has its index, and a pod of a stored group cannot be decorated without that.
type listedRole struct {
	Role       string           `json:"role"`
	MinMember  int32            `json:"minMember"`
	Subgroup   string           `json:"subgroup,omitempty"`
	Size       int32            `json:"size"`
	IndexLabel string           `json:"indexLabel"`
	Indexes    []string         `json:"indexes"`
	Excused    map[string]int32 `json:"excused,omitempty"`
	// Each is the topology of each replica, and All that of all together.
	Each *topology `json:"each,omitempty"`
	All  *topology `json:"all,omitempty"`
}

type topology struct {
	Level    string `json:"level,omitempty"`
	Required bool   `json:"required,omitempty"`
}

func listedRolesOf(spec *podgroup.Spec) (listed []listedRole) {
	for _, role := range spec.Roles {
		if subgroup := role.Subgroup; subgroup != nil && len(role.SubgroupIndexes) > 0 && !spec.Adopted {
			listed = append(listed, listedRole{
				Role: role.Name, MinMember: role.MinMember, Subgroup: subgroup.Name, Size: subgroup.Size, IndexLabel: subgroup.IndexLabel,
				Indexes: role.SubgroupIndexes, Excused: role.Excused, Each: (*topology)(subgroup.Topology), All: (*topology)(role.Topology),
			})
		}
	}
	return listed
}

// restoreListedRoles completes a spec that was decoded from the native one.
func restoreListedRoles(spec *podgroup.Spec, listed []listedRole) {
	listed = slices.DeleteFunc(slices.Clone(listed), func(role listedRole) bool { return role.Size < 1 || role.MinMember < 0 }) // after an edit
	names := make(map[string]bool, len(listed))
	for _, role := range listed {
		names[role.Role] = true
	}
	spec.Roles = slices.DeleteFunc(spec.Roles, func(role podgroup.RoleSpec) bool { return names[role.Name] })
	for _, role := range listed {
		spec.Roles = append(spec.Roles, podgroup.RoleSpec{
			Name: role.Role, MinMember: role.MinMember, SubgroupIndexes: role.Indexes, Excused: role.Excused, Topology: (*podgroup.Topology)(role.All),
			Subgroup: &podgroup.Subgroup{Name: role.Subgroup, Size: role.Size, IndexLabel: role.IndexLabel, Topology: (*podgroup.Topology)(role.Each)},
		})
	}
}
