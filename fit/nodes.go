package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

func (r *Report) checkNodes(gang demand, nodes []*node) {
	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b *node) int { return strings.Compare(a.object.Name, b.object.Name) })
	for _, role := range gang.roles {
		r.findObstacles(role, nodes)
		r.Roles = append(r.Roles, supply{nodes: nodes}.describe(role))
	}
	for _, s := range []supply{{nodes: nodes, empty: true}, {nodes: nodes}} {
		if found := s.shortfallOf(gang); found.missing() > 0 {
			text, advice := s.explain(found)
			r.concludeFrom(s, gang, text, advice)
		} else {
			r.checkTopology(gang, s)
		}
	}
}

// checkWithBound finds a gang that waits for room which only its own pods hold. Those may
// run where no new pod could go, so this goes by no selector or taint.
func (r *Report) checkWithBound(gang demand, request Request, nodes []*node) {
	unbound := map[string]podgroup.PodCounts{}
	for name, counts := range request.Pods {
		counts.Bound = 0
		unbound[name] = counts
	}
	if r.Verdict != NotNow || gang.pods == 0 || maps.Equal(unbound, request.Pods) {
		return
	}
	request.Pods = unbound
	whole := demandOf(request)
	r.leaveOut(whole, request.IgnoredResources)
	s := supply{nodes: nodes, empty: true}
	if found := s.shortfallOf(whole); found.missing() > 0 {
		text, advice := s.explain(found)
		r.concludeFrom(s, whole, text, advice)
	}
}

// leaveOut keeps some of the gang's requests from being looked for on nodes.
func (r *Report) leaveOut(gang demand, ignored []corev1.ResourceName) {
	for _, role := range gang.roles {
		role.names = slices.DeleteFunc(role.names, func(name corev1.ResourceName) bool {
			isIgnored := slices.Contains(ignored, name)
			if isIgnored {
				r.skip(fmt.Sprintf("the resource %s, which nodes can have without saying so", name))
			}
			return isIgnored
		})
	}
}

// checkTotal is for a gang whose pods are not known.
func (r *Report) checkTotal(total *role, nodes []*node) {
	r.skip("the size of each pod, and the nodes that it may use, since none exists yet")
	described := Role{Name: "all", Needed: total.requests[corev1.ResourcePods]}
	for _, name := range total.names {
		needed := total.requests[name]
		for _, s := range []supply{{nodes: nodes, empty: true}, {nodes: nodes}} {
			if offered, _ := s.total(name); needed > offered {
				text, advice := s.explain(shortfall{fit: offered, needed: needed, resource: name})
				r.concludeFrom(s, demand{roles: []*role{total}}, text, advice)
			}
		}
		free, largest := supply{nodes: nodes}.total(name)
		described.Resources = append(described.Resources, Resource{
			name, quantityOf(name, needed/described.Needed), quantityOf(name, needed), quantityOf(name, free), quantityOf(name, largest),
		})
	}
	r.Roles = append(r.Roles, described)
}

// concludeFrom does not say never while a node that is starting may still come to offer what the gang lacks.
func (r *Report) concludeFrom(s supply, gang demand, text, advice string) {
	switch {
	case !s.empty:
		r.conclude(NotNow, text, advice)
	case s.mayGrow(gang):
		r.conclude(NotNow, text, "Wait for the nodes that are starting to offer their devices.")
	default:
		r.conclude(Never, text, advice)
	}
}

func (s supply) mayGrow(gang demand) bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool {
		return n.isStarting() && slices.ContainsFunc(gang.roles, func(r *role) bool {
			return s.allows(r, n) && slices.ContainsFunc(r.names, func(name corev1.ResourceName) bool { return n.allocatable[name] == 0 })
		})
	})
}

func (s supply) describe(r *role) Role {
	usable := s.usableBy(r)
	described := Role{Name: r.Name, Needed: r.needed, Fit: min(usable.slots(r), r.unbound)}
	for _, name := range r.names {
		free, largest := usable.total(name)
		described.Resources = append(described.Resources, Resource{
			name, quantityOf(name, r.requests[name]), quantityOf(name, times(r.requests[name], r.needed)), quantityOf(name, free), quantityOf(name, largest),
		})
	}
	byReason := map[string]RuledOut{}
	for _, n := range s.nodes {
		reason := r.obstacles[n].reason
		if pods, scarcest := s.room(r, n); reason == "" && pods == 0 {
			reason = cause.TooLittle(string(scarcest))
		}
		if reason == "" {
			continue
		}
		ruled := byReason[reason]
		if ruled.Reason, ruled.Nodes = reason, ruled.Nodes+1; ruled.Nodes <= 3 {
			ruled.Examples = append(ruled.Examples, n.object.Name)
		}
		byReason[reason] = ruled
	}
	described.RuledOut = slices.SortedFunc(maps.Values(byReason), func(a, b RuledOut) int { return cmp.Or(b.Nodes-a.Nodes, strings.Compare(a.Reason, b.Reason)) })
	return described
}

// explain names the one thing that would help most.
func (s supply) explain(found shortfall) (text, advice string) {
	advice = "Wait for other pods to end, or add nodes."
	if s.empty {
		advice = "Add nodes, or make the gang smaller."
	}
	if len(s.nodes) == 0 {
		return "The cluster has no nodes.", "Add nodes."
	}
	if found.smallest == nil {
		return cause.Sentence(fmt.Sprintf("The gang needs %s %s, and the nodes that it may use have %s %s",
			format(found.resource, found.needed), found.resource, format(found.resource, found.fit), s.adjective())), advice
	}
	r, usable := found.smallest, s.usableBy(found.roles...)
	start := s.countThatFits(found)
	if blocking, nodes, pods := s.mainObstacle(found); pods >= found.missing() || len(usable.nodes) == 0 {
		return cause.Sentence(start, "there "+isOrAre(nodes)+" "+cause.RuledOut(nodes, blocking.reason)), blocking.advice
	}
	name, nodes := usable.scarcest(r)
	free, largest := usable.total(name)
	each := format(name, r.requests[name])
	switch {
	case name == corev1.ResourcePods:
		return cause.Sentence(start, fmt.Sprintf("the nodes have %s %s", cause.Count(int(free), "pod slot"), s.adjective())), advice
	case s.empty && largest < r.requests[name]:
		return cause.Sentence(fmt.Sprintf("One %s needs %s %s, and the largest node that it may use has %s", podOf(r), each, name, format(name, largest))),
			"Make the pod smaller, or add larger nodes."
	case free >= times(r.requests[name], found.needed):
		return cause.Sentence(start, fmt.Sprintf("each needs %s %s on one node, and although the nodes have %s %s, only %d of them can take a pod",
			each, name, format(name, free), s.adjective(), nodes)), advice
	default:
		return cause.Sentence(start, fmt.Sprintf("each needs %s %s, and the nodes have %s %s", each, name, format(name, free), s.adjective())), advice
	}
}

func (s supply) countThatFits(found shortfall) string {
	noun := "pod"
	if len(found.roles) == 1 {
		noun = podOf(found.smallest)
	}
	text := fmt.Sprintf("Only %d of %s fit", found.fit, cause.Count(int(found.needed), noun))
	switch found.fit {
	case 0:
		text = fmt.Sprintf("None of %s fits", cause.Count(int(found.needed), noun))
	case 1:
		text += "s"
	}
	if s.empty {
		text += ", even on empty nodes"
	}
	return text
}

func podOf(r *role) string { return strings.TrimSpace(r.Name + " pod") }

func (s supply) adjective() string {
	if s.empty {
		return "in all"
	}
	return "free"
}

func isOrAre(count int) string {
	if count == 1 {
		return "is"
	}
	return "are"
}

// mainObstacle returns the obstacle behind which there is the most room. pods is the room behind all obstacles.
func (s supply) mainObstacle(found shortfall) (main obstacle, nodes int, pods int64) {
	counts, rooms := map[obstacle]int{}, map[obstacle]int64{}
	for _, n := range s.nodes {
		// A gang that only has to wait for its own nodes is not told to change its selector or tolerations.
		blocking := found.smallest.obstacles[n]
		if s.allows(found.smallest, n) || (!s.empty && !blocking.passing) {
			continue
		}
		room, _ := s.room(found.smallest, n)
		counts[blocking], rooms[blocking], pods = counts[blocking]+1, plus(rooms[blocking], room), plus(pods, room)
		if nodes == 0 || blocking == main || rooms[blocking] > rooms[main] {
			main, nodes = blocking, counts[blocking]
		}
	}
	return main, nodes, pods
}

// scarcest returns the resource that alone allows the fewest of a role's pods, and the number of nodes with room for one.
func (s supply) scarcest(r *role) (scarcest corev1.ResourceName, nodes int) {
	var fewest int64
	for _, name := range r.names {
		var pods int64
		for _, n := range s.nodes {
			pods = plus(pods, s.free(n, name)/r.requests[name])
		}
		if scarcest == "" || pods < fewest {
			scarcest, fewest = name, pods
		}
	}
	for _, n := range s.nodes {
		if room, _ := s.room(r, n); room > 0 {
			nodes++
		}
	}
	return scarcest, nodes
}
