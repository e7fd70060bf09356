package fit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/podsize"
	"github.com/gangkit/gangkit/podgroup"
)

// A demand is the least that a scheduler must still place before it calls the gang scheduled.
// Wherever there is doubt it asks for less, so that a refusal stays a proof.
type demand struct {
	pods     int64
	roles    []*role
	topology *podgroup.Topology
	// total is set if nothing is known but minResources. It is then the only role, as one pod that can be cut up.
	total *role
}

type role struct {
	*podgroup.RoleSpec
	existing podgroup.PodCounts
	// requests has a pod slot too, and names lists in order those of its keys that nodes offer.
	requests amounts
	names    []corev1.ResourceName
	// Of the role's unbound pods, needed must be placed whatever the other roles get.
	needed, unbound int64
	// obstacles has an entry for each node that the role's pods may not use.
	obstacles map[*node]obstacle
}

// demandOf counts the pods of later stages too, since the gang is of no use without them.
func demandOf(request Request) demand {
	spec := &request.Group.Spec
	if len(spec.Roles) == 0 && len(spec.MinResources) > 0 {
		return demandOfTotal(spec)
	}
	gang := demand{pods: int64(spec.MinMember), topology: spec.Topology}
	hasRoleMinimums := request.Backend.Has(podgroup.FeatureRoleMinimums) && !spec.Adopted
	allLate := !slices.ContainsFunc(spec.Roles, func(role podgroup.RoleSpec) bool { return !role.Late && role.Replicas > 0 })
	existing := map[string]podgroup.PodCounts{}
	for name, counts := range request.Pods {
		existing[strings.ToLower(name)] = counts
	}
	maps.Copy(existing, request.Pods) // only a planned group's role names are sure to be in lower case
	var unbound int64
	for i := range spec.Roles {
		r := &role{RoleSpec: &spec.Roles[i], existing: existing[spec.Roles[i].Name]}
		placed := int64(r.existing.Bound)
		if request.Backend.CountsSucceededPods {
			placed += int64(r.existing.Succeeded)
		}
		later := int64(r.Deferred)
		if r.Late {
			later += int64(r.MinMember)
		}
		if allLate && later > 0 { // the minimum of one is among them
			later--
			allLate = false
		}
		gang.pods += later - placed
		r.unbound = int64(r.Replicas - r.existing.Bound)
		if r.unbound <= 0 {
			continue
		}
		if r.Late || r.Deferred > 0 || (hasRoleMinimums && !r.Varied) {
			r.needed = min(max(int64(r.MinMember)+int64(r.Deferred)-placed, 0), r.unbound)
		}
		r.requests = amountsOf(r.PodResources)
		maps.DeleteFunc(r.requests, func(_ corev1.ResourceName, amount int64) bool { return amount == 0 })
		r.requests[corev1.ResourcePods] = 1
		r.names = slices.Sorted(maps.Keys(r.requests))
		gang.roles = append(gang.roles, r)
		unbound += r.unbound
	}
	gang.pods = min(max(gang.pods, 0), unbound)
	var needed int64
	for _, r := range gang.roles {
		r.needed = max(r.needed, gang.pods-(unbound-r.unbound))
		needed += r.needed
	}
	gang.pods = max(gang.pods, needed)
	return gang
}

func demandOfTotal(spec *podgroup.Spec) demand {
	all := &role{RoleSpec: &podgroup.RoleSpec{}, requests: amountsOf(spec.MinResources), needed: 1, unbound: 1}
	maps.DeleteFunc(all.requests, func(name corev1.ResourceName, amount int64) bool { return amount == 0 || podsize.IsQuotaKey(name) })
	all.requests[corev1.ResourcePods] = int64(max(spec.MinMember, 1))
	all.names = slices.Sorted(maps.Keys(all.requests))
	return demand{pods: 1, roles: []*role{all}, total: all}
}

// least is the smallest total of any choice of pods that meets the demand.
func (d demand) least(perPod func(*role) int64) (total int64) {
	free := d.pods
	for _, r := range d.roles {
		total, free = plus(total, times(perPod(r), r.needed)), free-r.needed
	}
	for _, r := range slices.SortedFunc(slices.Values(d.roles), func(a, b *role) int { return cmp.Compare(perPod(a), perPod(b)) }) {
		taken := min(free, r.unbound-r.needed)
		total, free = plus(total, times(perPod(r), taken)), free-taken
	}
	return total
}

// toCreate is the part of the demand whose pods do not exist yet.
func (d demand) toCreate() demand {
	rest := demand{pods: d.pods}
	var needed int64
	for _, r := range d.roles {
		waiting, part := min(max(int64(r.existing.Live-r.existing.Bound), 0), r.unbound), *r
		part.needed, part.unbound = max(r.needed-waiting, 0), r.unbound-waiting
		rest.roles, rest.pods, needed = append(rest.roles, &part), rest.pods-waiting, needed+part.needed
	}
	rest.pods = max(rest.pods, needed)
	return rest
}

func (d demand) resources() []corev1.ResourceName {
	var names []corev1.ResourceName
	for _, r := range d.roles {
		names = append(names, r.names...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// covers reports whether a pod of r takes at least the room of a pod of other.
func (r *role) covers(other *role) bool {
	return !slices.ContainsFunc(other.names, func(name corev1.ResourceName) bool { return r.requests[name] < other.requests[name] })
}
