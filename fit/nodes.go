package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/cause"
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
			r.conclude(s.verdict(), text, advice)
		} else {
			r.checkTopology(gang, s)
		}
	}
}

func (s supply) verdict() Verdict {
	if s.empty {
		return Never
	}
	return NotNow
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
