package podgroup

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A backend that cannot hold replicas in one group gets several: one for the gang's minimum,
// and one for each spare replica. A scheduler leaves a pod alone until its group exists, so
// a spare is held back by storing its group late.

// A split is such a gang in parts.
type split struct {
	minimum Gang
	spares  []spare
	// groupOf has each spare replica's group, by subgroup.
	groupOf  map[replicaKey]string
	warnings []Warning
}

type spare struct {
	gang Gang
	// needed is set for a replica of the minimum that has begun its life as a spare.
	needed bool
}

const (
	spareInfix = "-spare-"
	// spareHashLength is that of the hash of the gang's name, and of that of the replica's.
	spareHashLength = 8
)

// sparePrefix starts the name of every spare group of a gang, so that they can be found without
// its roles. Clusters store these names, so they can never change.
func sparePrefix(group string) string {
	readable := strings.TrimRight(group[:min(len(group), 30)], ".-")
	return fmt.Sprintf("%s%s%.4x-", readable, spareInfix, sha256.Sum256([]byte(group)))
}

func spareName(prefix string, replica replicaKey) string {
	return fmt.Sprintf("%s%.4x", prefix, sha256.Sum256([]byte(replica.name+"/"+replica.index)))
}

// prefixOfSpare returns "" for a name that is no spare's.
func prefixOfSpare(name string) string {
	if infix := len(name) - 2*spareHashLength - 1; infix > 0 && strings.HasSuffix(name[:infix], spareInfix) {
		return name[:len(name)-spareHashLength]
	}
	return ""
}

func (m *Manager) splits(gang *Gang) bool {
	return m.splitsReplicas && m.convention.modeOf(gang) == ModeGang && gang.listsReplicas()
}

// splitGang keeps a replica in the group that its live pods name, which homes has by subgroup.
func (m *Manager) splitGang(gang *Gang, name string, homes map[replicaKey]string) (split, error) {
	if _, err := validate(gang, gang.Annotations); err != nil {
		return split{}, err
	}
	spec, err := shareOut(gang)
	if err != nil {
		return split{}, err
	}
	s, prefix := split{minimum: *gang, groupOf: map[replicaKey]string{}}, sparePrefix(name)
	s.minimum.Name, s.minimum.Roles = name, slices.Clone(gang.Roles)
	positions := make(map[string]int, len(spec.Roles))
	for i, role := range spec.Roles {
		positions[role.Name] = i
	}
	for _, subgroup := range spec.Subgroups() {
		if len(subgroup.Indexes) == 0 {
			continue
		}
		var staying, needed int32
		for i, index := range subgroup.Indexes {
			key, isNeeded := replicaKey{subgroup.Name, index}, int32(i)*subgroup.Size < subgroup.MinMember
			if home := homes[key]; home == name || (home == "" && isNeeded) {
				if staying++; isNeeded {
					needed++
				}
				continue
			}
			part := spare{gang: *gang, needed: isNeeded}
			part.gang.Name, part.gang.Roles, part.gang.Topology = spareName(prefix, key), nil, nil
			part.gang.MinResources, part.gang.OmitResources = nil, gang.OmitResources || gang.MinResources != nil
			for _, role := range subgroup.Roles {
				part.gang.Roles = append(part.gang.Roles, flattened(gang.Roles[positions[role]], 1, 1))
			}
			s.spares, s.groupOf[key] = append(s.spares, part), part.gang.Name
		}
		for _, role := range subgroup.Roles {
			s.minimum.Roles[positions[role]] = flattened(gang.Roles[positions[role]], staying, needed)
		}
		if needed*subgroup.Size < subgroup.MinMember {
			s.warnings = append(s.warnings, Warning{
				Reason: WarningStoredKept, Field: fmt.Sprintf("roles[%d].minMember", positions[subgroup.Roles[0]]), Feature: FeatureSubgroupIndexes,
				Message: "some replicas of the minimum have pods from when they were spare, and start on their own until those are deleted",
			})
		}
		if staying > needed {
			s.minimum.OmitRoleMinimums = !m.description.Has(FeatureRoleMinimums) && !slices.ContainsFunc(spec.Roles, hasUnlistedSubgroups)
			s.warnings = append(s.warnings, Warning{
				Reason: WarningStoredKept, Field: fmt.Sprintf("roles[%d].subgroupIndexes", positions[subgroup.Roles[0]]), Feature: FeatureSubgroupIndexes,
				Message: "some spare replicas have pods in the gang's own group, and are placed pod by pod until those are deleted",
			})
		}
	}
	return s, m.noteSplitLosses(&s, &spec, gang)
}

// flattened returns a role of so many replicas' pods.
func flattened(role Role, replicas, needed int32) Role {
	size := role.Subgroup.Size
	role.Replicas, role.MinMember, role.Subgroup, role.SubgroupIndexes, role.Topology = replicas*size, new(needed*size), nil, nil, nil
	return role
}

// noteSplitLosses reports the topologies that span several groups, or a part of one.
func (m *Manager) noteSplitLosses(s *split, spec *Spec, gang *Gang) error {
	var errs []error
	lose := func(field string, topology *Topology) {
		if topology == nil {
			return
		}
		loss := Warning{
			Reason: WarningUnsupported, Field: field, Feature: FeaturePreferredTopology,
			Message: fmt.Sprintf("the %s backend splits a gang of replicas into several groups, which cannot keep this topology", m.description.Name),
		}
		if topology.Required {
			loss.Feature = FeatureRequiredTopology
		}
		s.warnings, errs = append(s.warnings, loss), append(errs, m.tolerate(&Spec{}, loss))
	}
	if len(s.spares) > 0 {
		lose("topology", gang.Topology)
		s.minimum.Topology = nil
	}
	for i, role := range spec.Roles {
		if role.isListed() {
			lose(fmt.Sprintf("roles[%d].topology", i), role.Topology)
			lose(fmt.Sprintf("roles[%d].subgroup.topology", i), role.Subgroup.Topology)
		}
	}
	return cmp.Or(errs...)
}

var errSplitNeedsPods = fmt.Errorf("%w: roles[*].subgroupIndexes: on this backend, only Reconcile with PodsOf can keep spare replicas whole", errors.ErrUnsupported)
