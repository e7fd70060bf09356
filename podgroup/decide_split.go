package podgroup

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/names"
)

// A backend that cannot hold replicas in one group gets several: one for the gang's minimum,
// and one for each spare replica. A scheduler leaves a pod alone until its group exists, so
// a spare is kept waiting by storing its group late.

// splitReplicas are the listed replicas of such a gang.
type splitReplicas struct {
	subgroups []SubgroupSpec
	// positions has each role's place among the roles.
	positions map[string]int
	// whole is the quorum of all the gang's groups together.
	whole census.Quorum
	// topologies span several groups, or a part of one.
	topologies []Warning
}

// takeReplicasOut leaves a group with the pods of the needed replicas, and with no list of them.
func takeReplicasOut(group *PodGroup, whole census.Quorum) *splitReplicas {
	spec := &group.Spec
	replicas := &splitReplicas{subgroups: spec.listedSubgroups(), positions: map[string]int{}, whole: whole}
	for i := range spec.Roles {
		role := &spec.Roles[i]
		if !role.isListed() {
			continue
		}
		replicas.positions[role.Name] = i
		replicas.topologies = slices.Concat(replicas.topologies,
			lostInSplit(rolePath(i).Child("topology"), role.Topology),
			lostInSplit(rolePath(i).Child("subgroup", "topology"), role.Subgroup.Topology))
		role.Replicas = role.MinMember
		role.Topology = nil
		role.Subgroup = nil
		role.SubgroupIndexes = nil
	}
	spec.NeedsRoleMinimums = spec.NeedsRoleMinimums && !spec.minimumImpliesShares(spec.MinMember)
	return replicas
}

// ifRequired is what each part keeps of a gang's topology. Only a gang that runs already is split with one.
func (t *Topology) ifRequired() *Topology {
	if !t.required() {
		return nil
	}
	return t
}

func lostInSplit(at *field.Path, topology *Topology) []Warning {
	if topology == nil {
		return nil
	}
	loss := Warning{
		Reason: WarningUnsupported, Field: at.String(), Feature: FeaturePreferredTopology,
		Message: "the backend splits a gang of replicas into several groups, which cannot keep this topology",
	}
	if topology.Required {
		loss.Feature = FeatureRequiredTopology
	}
	return []Warning{loss}
}

// A split is a gang in parts.
type split struct {
	own    part
	spares []spare
	// spareOf has each spare replica's group, by subgroup.
	spareOf  map[census.Replica]string
	warnings []Warning
}

type spare struct {
	part
	// isNeeded is set for a replica of the minimum that has begun its life as a spare.
	isNeeded bool
}

// split keeps each replica in the group that its live pods name. It returns one part if the
// gang needs no more. group is the wanted one, with the settings that it keeps.
func (m *Manager) split(w *wanted, group *PodGroup, pods *census.Gang) split {
	if w.replicas == nil {
		return split{own: part{group, w.quorum}}
	}
	own := *group
	own.Spec.Roles = slices.Clone(group.Spec.Roles)
	s := split{spareOf: map[census.Replica]string{}}
	var subgroups []census.Subgroup
	for _, subgroup := range w.replicas.subgroups {
		staying, needed := m.splitSubgroup(&s, w, group, subgroup, pods)
		for _, name := range subgroup.Roles {
			position := w.replicas.positions[name]
			size := w.roles[position].Subgroup.Size
			own.Spec.Roles[position].Replicas = staying * size
			own.Spec.Roles[position].MinMember = needed * size
		}
		s.warnings = append(s.warnings, warnOfMovedReplicas(w.replicas.positions[subgroup.Roles[0]], subgroup, staying, needed)...)
		subgroup.MinMember = needed * subgroup.Size
		subgroups = append(subgroups, subgroup.counted())
	}
	own.Spec.sumShares(anyRole)
	s.own = m.partOf(&own, w, w.roles)
	s.own.quorum.ByRole = w.quorum.ByRole
	s.own.quorum.Subgroups = subgroups
	if len(s.spares) > 0 {
		s.warnings = append(s.warnings, lostInSplit(field.NewPath("topology"), own.Spec.Topology)...)
		own.Spec.Topology = own.Spec.Topology.ifRequired()
	}
	s.warnings = append(s.warnings, w.replicas.topologies...)
	return s
}

// splitSubgroup adds a spare for each replica that is not in the gang's own group. It returns how
// many replicas stay there, and how many of those the gang needs.
func (m *Manager) splitSubgroup(s *split, w *wanted, group *PodGroup, subgroup SubgroupSpec, pods *census.Gang) (staying, needed int32) {
	prefix := names.SparePrefix(w.name)
	for i, index := range subgroup.Indexes {
		replica := census.Replica{Name: subgroup.Name, Index: index}
		isNeeded := isNeededReplica(i, subgroup.Size, subgroup.MinMember)
		if w.isInSpare(replica, pods, !isNeeded) {
			s.spareOf[replica] = names.Spare(prefix, subgroup.Name, index)
			s.spares = append(s.spares, spare{m.sparePart(w, group, subgroup, s.spareOf[replica]), isNeeded})
			continue
		}
		staying++
		if isNeeded {
			needed++
		}
	}
	return staying, needed
}

// isInSpare goes by a replica's live pods, if it has any.
func (w *wanted) isInSpare(replica census.Replica, pods *census.Gang, withoutPods bool) bool {
	if home := pods.HomeOf(replica); home != "" {
		return home != w.key.Name
	}
	return withoutPods
}

// sparePart returns a group of one replica, with the gang's settings.
func (m *Manager) sparePart(w *wanted, gang *PodGroup, subgroup SubgroupSpec, name string) part {
	group := *gang
	group.Name = name
	group.Spec.Roles = nil
	group.Spec.NeedsRoleMinimums = false
	group.Spec.MinResources = nil
	group.Spec.Topology = gang.Spec.Topology.ifRequired()
	group.OwnerReferences = w.job.ownerReferences()
	var roles []Role
	for _, name := range subgroup.Roles {
		position := w.replicas.positions[name]
		role := gang.Spec.Roles[position]
		role.Replicas = w.roles[position].Subgroup.Size
		role.MinMember = role.Replicas
		group.Spec.Roles = append(group.Spec.Roles, role)
		roles = append(roles, w.roles[position])
	}
	group.Spec.sumShares(anyRole)
	return m.partOf(&group, w, roles)
}

// partOf completes a group whose shares have changed.
func (m *Manager) partOf(group *PodGroup, w *wanted, roles []Role) part {
	p := part{group, m.quorumOf(&group.Spec, roles)}
	group.Spec.MinMember = max(group.Spec.MinMember, 1) // all of its pods may be late, or in spares
	if w.computesTotal {
		group.Spec.MinResources = total(group.Spec.Roles)
	}
	return p
}

func warnOfMovedReplicas(role int, subgroup SubgroupSpec, staying, needed int32) (warnings []Warning) {
	if needed*subgroup.Size < subgroup.MinMember {
		warnings = append(warnings, Warning{
			Reason: WarningStoredKept, Field: rolePath(role).Child("minMember").String(), Feature: FeatureSubgroupIndexes,
			Message: "some replicas of the minimum have pods from when they were spare, and start on their own until those are deleted",
		})
	}
	if staying > needed {
		warnings = append(warnings, Warning{
			Reason: WarningStoredKept, Field: rolePath(role).Child("subgroupIndexes").String(), Feature: FeatureSubgroupIndexes,
			Message: "some spare replicas have pods in the gang's own group, and are placed pod by pod until those are deleted",
		})
	}
	return warnings
}

// refuseSplit returns why a gang cannot run in these parts, or nil.
func (m *Manager) refuseSplit(w *wanted, f facts, s split) error {
	if len(s.spares) > 0 && (w.job.follows || w.job.pods.counts != nil) {
		return fmt.Errorf("%w: roles[*].subgroupIndexes: on this backend, only Reconcile with PodsOf can keep spare replicas whole", errors.ErrUnsupported)
	}
	losses := slices.DeleteFunc(slices.Clone(s.warnings), func(warning Warning) bool {
		// A label refuses only a job that has not started.
		isFromLabel := slices.Contains(s.own.group.Spec.Inherited, warning.Field)
		return warning.Reason != WarningUnsupported || (isFromLabel && f.hasStarted())
	})
	return m.tolerate(&Spec{}, losses...)
}

// decideSpares stores a spare's group once the minimum is bound, and keeps it while it has pods.
func (m *Manager) decideSpares(w *wanted, f facts, s split) (spares []decision) {
	ownIsBound := s.own.quorum.MetBy(f.own().pods, census.Bound)
	minimumIsBound := ownIsBound && !slices.ContainsFunc(s.spares, func(spare spare) bool {
		return spare.isNeeded && !spare.quorum.MetBy(f.pods.In(spare.group.Name), census.Bound)
	})
	unwanted := maps.Clone(f.spares)
	for _, spare := range s.spares {
		g := f.spare(spare.group.Name)
		isDue := minimumIsBound || (spare.isNeeded && ownIsBound)
		isInUse := g.pods.All.Bound > 0 || (g.stored != nil && g.pods.All.Live > 0)
		if !isDue && !isInUse {
			continue
		}
		delete(unwanted, spare.group.Name)
		group, _ := w.withStoredSettings(spare.group, g)
		d := m.decideGroup(w, part{group, spare.quorum}, g)
		d.isNeeded = spare.isNeeded
		spares = append(spares, d)
	}
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		spares = append(spares, m.decideLeftover(w.job, f.spare(name)))
	}
	return spares
}

// awaitEarlierSpares delays a new run until the spare groups of the last are gone. A replica
// that found its group stored would start ahead of the minimum.
func awaitEarlierSpares(w *wanted, f facts, s split) Status {
	if f.pods.Whole.All.Live > 0 || s.own.quorum.MetBy(f.own().pods, census.Bound) {
		return Status{}
	}
	for _, spare := range s.spares {
		switch g := f.spare(spare.group.Name); {
		case podsAreLeaving(g.pods, g.now):
			return podsTerminating(g.pods)
		case w.job.owns(g.stored) && g.pods.All.Terminating == 0:
			return delayForTermination(g).status
		}
	}
	return Status{}
}
