package podgroup

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/names"
)

// decideRefusal is for a gang with pods that could not be compiled or written. It goes on in its groups
// as they are stored. It gets the replacements that the stored minimums need, but does not grow: the new
// pods would be placed one by one, and without the refused setting. The gang need not be valid.
func (m *Manager) decideRefusal(w *wanted, f facts, cause error) decisions {
	own := f.own()
	switch {
	case w.job.isDeleted:
		return failed(cause)
	case !m.stores && w.group != nil:
		run := decideRun(w, f)
		run.err = cause
		return decisions{own: run}
	case f.err != nil:
		return failed(f.err)
	case own.stored == nil || (!w.job.follows && !w.job.owns(own.stored)):
		return failed(cause)
	}

	all := decisions{own: m.joinAsStored(own), split: split{spareOf: w.sparesAsStored(f)}}
	all.own.err = cause
	all.own.skipsAdmission = true
	all.own.yieldsClass = true
	if w.group != nil {
		all.own.quorum = w.quorum
	}
	mayResize := needsEdit(cause) && !w.job.follows && !w.job.option.createOnly
	if mayResize {
		all.own.resize(own.stored, m.fillable(w.roles, own))
	}
	lacksPods := m.isBelowMinimum(&all.own.group.Spec, own.pods) || hasEmptyRole(w.roles, &f.pods.Whole) || hasBrokenReplica(w.roles, &f.pods.Whole)
	for replica, name := range all.split.spareOf {
		spare := f.spare(name)
		if !w.job.owns(spare.stored) {
			continue
		}
		d := m.joinAsStored(spare)
		if mayResize {
			d.resize(spare.stored, m.fillable(rolesOfOneReplica(w.roles, replica.Name), spare))
		}
		all.spares = append(all.spares, d)
		lacksPods = lacksPods || m.isBelowMinimum(&d.group.Spec, spare.pods)
	}
	all.own.delaysPods = !lacksPods
	return all
}

// sparesAsStored leaves each replica in the group that it has. One that has none waits as a spare,
// unless the minimum needs it.
func (w *wanted) sparesAsStored(f facts) map[census.Replica]string {
	if f.sparePrefix == "" {
		return nil
	}
	spareOf := map[census.Replica]string{}
	for _, role := range w.roles {
		if !role.isListed() {
			continue
		}
		neededPods := max(ptr.Deref(role.MinMember, role.Replicas), 1)
		for i, index := range role.SubgroupIndexes {
			replica := census.Replica{Name: role.Subgroup.nameIn(role.Name), Index: index}
			name := names.Spare(f.sparePrefix, replica.Name, index)
			isNeeded := isNeededReplica(i, role.Subgroup.Size, neededPods)
			if w.isInSpare(replica, f.pods, f.spares[name] != nil || !isNeeded) {
				spareOf[replica] = name
			}
		}
	}
	return spareOf
}

// counted is the number of pods that the scheduler counts towards a minimum.
func (m *Manager) counted(pods census.Count) int32 {
	if m.description.CountsSucceededPods {
		return pods.Members() + pods.SucceededMembers()
	}
	return pods.Members()
}

func (m *Manager) isBelowMinimum(stored *Spec, pods *census.Census) bool {
	isShort := func(role RoleSpec) bool { return m.counted(pods.Role(role.Name)) < role.MinMember }
	return m.counted(pods.All) < stored.MinMember || slices.ContainsFunc(stored.Roles, isShort)
}

// hasEmptyRole is needed because not every scheduler stores a role's minimum, and none a late role's.
func hasEmptyRole(roles []Role, pods *census.Census) bool {
	return slices.ContainsFunc(roles, func(role Role) bool {
		own := pods.Role(strings.ToLower(role.Name))
		return role.Replicas > 0 && own.Live+own.Succeeded == 0
	})
}

// hasBrokenReplica finds a listed replica that has some of its pods. They are of no use without the others.
func hasBrokenReplica(roles []Role, pods *census.Census) bool {
	hasPods := sets.New[census.Replica]()
	lacksPods := sets.New[census.Replica]()
	for _, role := range roles {
		if !role.isListed() {
			continue
		}
		for _, index := range role.SubgroupIndexes {
			replica := census.Replica{Name: role.Subgroup.nameIn(role.Name), Index: index}
			own := pods.Replica(strings.ToLower(role.Name), index)
			if own.Live > 0 {
				hasPods.Insert(replica)
			}
			if own.Live+own.Succeeded < role.Subgroup.Size {
				lacksPods.Insert(replica)
			}
		}
	}
	return hasPods.Intersection(lacksPods).Len() > 0
}

func rolesOfOneReplica(roles []Role, subgroup string) (own []Role) {
	for _, role := range roles {
		if role.isListed() && role.Subgroup.nameIn(role.Name) == subgroup {
			own = append(own, Role{Name: role.Name, Replicas: role.Subgroup.Size})
		}
	}
	return own
}

// fillable returns the stored group with no minimum above the pods that the job can still have.
func (m *Manager) fillable(roles []Role, g groupFacts) *PodGroup {
	isNegative := func(role Role) bool { return role.Replicas < 0 }
	if len(roles) == 0 || len(roles) > maxRoles || slices.ContainsFunc(roles, isNegative) {
		return g.stored
	}
	byRole := map[string]int64{}
	inAll := int64(g.pods.All.Live)
	for _, role := range roles {
		name := strings.ToLower(role.Name)
		pods := m.mostPodsOf(role, g.pods)
		byRole[name] += pods
		inAll += pods - int64(g.pods.Role(name).Live)
	}

	group := *g.stored
	spec := &group.Spec
	spec.Roles = slices.Clone(spec.Roles)
	for i := range spec.Roles {
		role := &spec.Roles[i]
		most := max(byRole[role.Name], int64(g.pods.Role(role.Name).Live))
		lowered := int32(min(int64(role.MinMember), most))
		if !role.Late && !spec.Adopted {
			spec.MinMember -= role.MinMember - lowered
		}
		role.MinMember = lowered
	}
	spec.MinMember = int32(max(min(int64(spec.MinMember), inAll), 1))
	if spec.MinMember < g.stored.Spec.MinMember || g.needsAdmissionAgain(m.description) {
		spec.MinResources = nil
	}
	return &group
}

// mostPodsOf is how many pods of a role the scheduler can still come to count.
func (m *Manager) mostPodsOf(role Role, pods *census.Census) int64 {
	share := census.Share{Role: strings.ToLower(role.Name), Replicas: role.Replicas, InWaves: role.replacesSucceeded()}
	if role.Remaining != nil {
		share.Replicas = min(share.Replicas, max(*role.Remaining, 0))
	}
	own := pods.Role(share.Role)
	toCreate := max(share.Replicas-share.Excused(pods)-own.Members(), 0)
	return int64(m.counted(own)) + int64(toCreate)
}
