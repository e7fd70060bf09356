package fit

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A supply is some nodes, as they are now or with no pod on them.
type supply struct {
	nodes []*node
	empty bool
}

func (s supply) free(n *node, name corev1.ResourceName) int64 {
	if s.empty {
		return n.allocatable[name]
	}
	return max(n.allocatable[name]-n.used[name], 0)
}

func (s supply) allows(r *role, n *node) bool {
	found, blocked := r.obstacles[n]
	return !blocked || (s.empty && found.passing)
}

// room is how many pods of a role's size a node holds, and which resource runs out first.
func (s supply) room(r *role, n *node) (pods int64, scarcest corev1.ResourceName) {
	pods = math.MaxInt64
	for _, name := range r.names {
		if fit := s.free(n, name) / r.requests[name]; fit < pods {
			pods, scarcest = fit, name
		}
	}
	return pods, scarcest
}

// usableBy returns the nodes that at least one of the roles may use.
func (s supply) usableBy(roles ...*role) supply {
	usable := supply{empty: s.empty}
	for _, n := range s.nodes {
		if slices.ContainsFunc(roles, func(r *role) bool { return s.allows(r, n) }) {
			usable.nodes = append(usable.nodes, n)
		}
	}
	return usable
}

// slots is how many pods of a role's size the nodes hold, whether or not it may use them.
func (s supply) slots(r *role) (pods int64) {
	for _, n := range s.nodes {
		room, _ := s.room(r, n)
		pods = plus(pods, room)
	}
	return pods
}

func (s supply) total(name corev1.ResourceName) (sum, largest int64) {
	for _, n := range s.nodes {
		sum, largest = plus(sum, s.free(n, name)), max(largest, s.free(n, name))
	}
	return sum, largest
}

// A shortfall is a proof that a demand cannot be met. The zero value is none.
type shortfall struct {
	// fit and needed count pods of the size of smallest, or else resource.
	fit, needed int64
	smallest    *role
	resource    corev1.ResourceName
	// roles are those whose pods were counted.
	roles []*role
}

func (s shortfall) missing() int64 { return max(s.needed-s.fit, 0) }

// maxRolesCompared bounds the work of comparing each role with each other on each node.
const maxRolesCompared = 32

// shortfallOf tries three bounds, of which each alone proves that no placement exists. Packing is
// NP-hard, so a gang that passes them may still not fit.
func (s supply) shortfallOf(gang demand) (worst shortfall) {
	// Each pod that is at least as large as a role's takes one of that role's slots.
	anyPods := shortfall{needed: gang.pods, roles: gang.roles}
	for _, r := range gang.roles {
		alone := shortfall{fit: s.usableBy(r).slots(r), needed: r.needed, smallest: r, roles: []*role{r}}
		together := shortfall{smallest: r}
		for _, other := range gang.roles {
			if len(gang.roles) <= maxRolesCompared && other.needed > 0 && other.covers(r) {
				together.roles, together.needed = append(together.roles, other), together.needed+other.needed
			}
		}
		if len(together.roles) > 1 {
			together.fit = s.usableBy(together.roles...).slots(r)
		} else {
			together = shortfall{}
		}
		for _, found := range []shortfall{together, alone} {
			if found.missing() > worst.missing() {
				worst = found
			}
		}
		if anyPods.fit += min(alone.fit, r.unbound); anyPods.smallest == nil && alone.fit < r.unbound {
			anyPods.smallest = r
		}
	}
	if worst.missing() > 0 {
		return worst
	}
	// Where any pods make up the minimum, all roles together may still have too few slots.
	if anyPods.missing() > 0 {
		return anyPods
	}
	// The pods that are needed cannot take more of a resource than the nodes have.
	usable := s.usableBy(gang.roles...)
	for _, name := range gang.resources() {
		free, _ := usable.total(name)
		if needed := gang.least(func(r *role) int64 { return r.requests[name] }); needed > free {
			return shortfall{fit: free, needed: needed, resource: name, roles: gang.roles}
		}
	}
	return shortfall{}
}
