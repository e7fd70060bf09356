package fit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

// checkTopology is for a gang that would fit if it could spread.
func (r *Report) checkTopology(gang demand, s supply) {
	conclude := func(text string) {
		if s.empty {
			r.concludeFrom(s, gang, cause.Sentence(text+", even on empty nodes"), "Require a wider topology level, or make the gang smaller.")
		} else {
			r.conclude(NotNow, cause.Sentence(text), "Wait for other pods to end, or require a wider topology level.")
		}
	}
	domains := r.domains(s, gang.topology)
	if domains != nil && !slices.ContainsFunc(domains, func(domain supply) bool { return domain.shortfallOf(gang).missing() == 0 }) {
		var most int64
		for _, domain := range domains {
			if found := domain.shortfallOf(gang); found.smallest != nil {
				most = max(most, gang.pods-found.missing())
			} else {
				most = max(most, gang.pods-1)
			}
		}
		conclude(fmt.Sprintf("The gang needs %s within one %s, and none has room for more than %d", cause.Count(int(gang.pods), "pod"), gang.topology.Level, most))
	}
	for _, role := range gang.roles {
		var most int64
		domains := r.domains(s, role.Topology)
		for _, domain := range domains {
			most = max(most, domain.usableBy(role).slots(role))
		}
		if domains != nil && most < role.needed {
			conclude(fmt.Sprintf("The gang needs %s within one %s, and none has room for more than %d", cause.Count(int(role.needed), podOf(role)), role.Topology.Level, most))
		}
		// A replica that is partly bound needs less than a whole replica's room.
		if role.Subgroup == nil || role.Subgroup.Size < 1 || role.existing.Bound > 0 || role.existing.Succeeded > 0 {
			continue
		}
		parts, size := replicaOf(gang, role)
		var replicas int64
		domains = r.domains(s, role.Subgroup.Topology)
		for _, domain := range domains {
			replicas = plus(replicas, domain.usableBy(parts...).slots(role)/size)
		}
		if needed := role.needed / int64(role.Subgroup.Size); domains != nil && replicas < needed {
			conclude(fmt.Sprintf("The gang needs %s of %s, each within one %s, and there is room for %d",
				cause.Count(int(needed), "replica"), cause.Count(int(size), "pod"), role.Subgroup.Topology.Level, replicas))
		}
	}
}

// replicaOf returns the roles that share a replica with r and are no smaller, and their pods in one replica.
func replicaOf(gang demand, r *role) (parts []*role, size int64) {
	for _, other := range gang.roles {
		joined := r.Subgroup.Name != "" && other.Subgroup != nil && other.Subgroup.Name == r.Subgroup.Name && other.existing.Bound+other.existing.Succeeded == 0
		if other == r || (joined && other.covers(r)) {
			parts, size = append(parts, other), size+int64(other.Subgroup.Size)
		}
	}
	return parts, size
}

// domains splits the nodes by the label that a required topology names, or returns nil. Schedulers differ
// in what they do with nodes that lack the label, so those count as one more domain.
func (r *Report) domains(s supply, topology *podgroup.Topology) []supply {
	if topology == nil || !topology.Required {
		return nil
	}
	byValue := map[string]supply{}
	for _, n := range s.nodes {
		value := n.object.Labels[topology.Level]
		byValue[value] = supply{nodes: append(byValue[value].nodes, n), empty: s.empty}
	}
	if _, unlabelled := byValue[""]; unlabelled && len(byValue) == 1 {
		r.skip(fmt.Sprintf("the topology level %q, which no node has as a label", topology.Level))
		return nil
	}
	return slices.Collect(maps.Values(byValue))
}
