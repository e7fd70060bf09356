package census

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/names"
)

// A Pod is one pod, with what its job and its decoration say of it.
type Pod struct {
	*corev1.Pod
	// Role is the job's word, in any case.
	Role string
	// Group and LacksRoleName are from its decoration, if the backend can read that.
	Group         string
	LacksRoleName bool
	// IsForeign is set for a pod of another job, or of an earlier run.
	IsForeign bool
}

// A Layout says where a gang's pods belong.
type Layout struct {
	// Group is empty if every pod is a member.
	Group string
	// SparePrefix is empty unless the gang may have groups for spare replicas.
	SparePrefix string
	// Listed has the roles that list their replicas, in lower case.
	Listed map[string]Listing
}

// A Listing says how a role's pods form replicas.
type Listing struct{ Subgroup, IndexLabel string }

// A Gang is the census of a gang, whole and in each of its groups.
type Gang struct {
	Whole  Census
	layout Layout
	// byGroup is nil unless the gang may have several groups.
	byGroup map[string]*Census
	// homes has the group that each replica's live pods name, by subgroup.
	homes map[Replica]string
}

// NewGang returns a census with no pods.
func NewGang(source Source, layout Layout) *Gang {
	g := &Gang{Whole: Census{Source: source}, layout: layout}
	if layout.SparePrefix != "" {
		g.byGroup = map[string]*Census{}
		g.homes = map[Replica]string{}
	}
	return g
}

// In returns the census of one of the gang's groups. That of its own also has the pods that are in none.
func (g *Gang) In(group string) *Census {
	if g.byGroup == nil && (group == g.layout.Group || g.layout.Group == "") {
		return &g.Whole
	}
	if census := g.byGroup[group]; census != nil {
		return census
	}
	return &Census{Source: g.Whole.Source}
}

// HomeOf returns the group that a replica's live pods name, or "". The gang's own outranks a spare.
func (g *Gang) HomeOf(replica Replica) string { return g.homes[replica] }

// Add counts a pod.
func (g *Gang) Add(pod Pod) {
	replica, listing := g.replicaOf(pod)
	isInOwn := g.layout.Group == "" || pod.Group == g.layout.Group
	isInSpare := g.layout.SparePrefix != "" && names.PrefixOfSpare(pod.Group) == g.layout.SparePrefix
	g.Whole.addPod(pod, replica, !isInOwn && !isInSpare)
	if g.byGroup == nil {
		return
	}

	if isInSpare {
		g.censusOf(pod.Group).addPod(pod, replica, false)
	}
	// If a spare's role no longer lists its replicas, the gang's own group would wait for as many more.
	if !isInSpare || listing == (Listing{}) {
		g.censusOf(g.layout.Group).addPod(pod, replica, !isInOwn)
	}
	home := Replica{listing.Subgroup, replica.Index}
	if IsLive(pod.Pod) && !pod.IsForeign && (isInOwn || (isInSpare && g.homes[home] == "")) {
		g.homes[home] = pod.Group
	}
}

// IsLive reports whether a pod is neither finished nor terminating.
func IsLive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// replicaOf returns zero values unless the pod's role lists its replicas.
func (g *Gang) replicaOf(pod Pod) (Replica, Listing) {
	if len(g.layout.Listed) == 0 {
		return Replica{}, Listing{}
	}
	role := strings.ToLower(pod.Role)
	listing, isListed := g.layout.Listed[role]
	if !isListed {
		return Replica{}, Listing{}
	}
	return Replica{role, pod.Labels[listing.IndexLabel]}, listing
}

func (g *Gang) censusOf(group string) *Census {
	if g.byGroup[group] == nil {
		g.byGroup[group] = &Census{Source: g.Whole.Source}
	}
	return g.byGroup[group]
}
