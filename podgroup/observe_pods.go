package podgroup

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/names"
)

// newCensus returns a gang's census with no pods.
func (m *Manager) newCensus(w *wanted, sparePrefix string) *census.Gang {
	layout := census.Layout{SparePrefix: sparePrefix}
	// The pods of an observed group are whichever the caller passes.
	if m.stores && m.members != nil && w.job.observed == nil {
		layout.Group = w.key.Name
	}
	for _, role := range w.roles {
		if !role.isListed() {
			continue
		}
		if layout.Listed == nil {
			layout.Listed = map[string]census.Listing{}
		}
		layout.Listed[strings.ToLower(role.Name)] = census.Listing{Subgroup: role.Subgroup.nameIn(role.Name), IndexLabel: role.Subgroup.IndexLabel}
	}
	return census.NewGang(w.job.source(), layout)
}

func (j *job) source() census.Source {
	switch {
	case j.isDryRun || (j.observed != nil && j.option.pods == nil):
		return census.FromNothing
	case j.pods.counts != nil:
		return census.FromCounts
	default:
		return census.FromPods
	}
}

// knowsMembers reports whether a census has read from each pod which group it is in.
func (m *Manager) knowsMembers(pods *census.Census) bool {
	return m.members != nil && pods.Source == census.FromPods
}

// countPods walks the job's pods once, and adds each to the census of its gang or of its leftover
// group. It reports whether a live pod of a set names no group.
func (m *Manager) countPods(j *job, gangs directory, o observed) (hasOutsiders bool) {
	for role, pods := range j.pods.counts {
		o.gangs[0].pods.Whole.Add(role, census.Count{Live: pods.Live, Ungated: pods.Live, Bound: pods.Bound, Ready: pods.Bound, Succeeded: pods.Succeeded, Terminating: pods.Terminating})
	}
	leftovers := map[string]*census.Census{}
	for _, leftover := range o.leftovers {
		leftovers[leftover.stored.Name] = leftover.pods
	}
	hasSoleGang := m.hasSoleGang(j)
	for pod := range j.pods.all() {
		read := m.readMember(pod)
		read.IsForeign = !j.isMember(pod)
		switch i, found := gangs.find(read.Group); {
		case leftovers[read.Group] != nil:
			leftovers[read.Group].AddMember(read)
		case found || hasSoleGang:
			read.IsForeign = read.IsForeign || j.gangs[i].hasOutlived(read)
			read.Role = j.pods.roleOf(pod, j.gangs[i].roles)
			o.gangs[i].pods.Add(read)
			if o.gangs[i].isHeldBack(read) {
				o.gangs[i].heldBack++
			}
		case read.Group == "" && census.IsLive(pod) && !read.IsForeign:
			hasOutsiders = true
		}
	}
	return hasOutsiders
}

func (f *facts) isHeldBack(pod census.Pod) bool {
	return f.history.HasGivenWay() && !pod.IsForeign && census.IsLive(pod.Pod) && pod.Annotations[keys.HeldBack] == f.history.Mark()
}

// isMember is also false for a predecessor's pod that awaits the garbage collector, which a selector by name still lists.
func (j *job) isMember(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller != nil && controller.UID != j.reference.UID && isPredecessor(controller, j.reference) {
		return false
	}
	return j.pods.isMember == nil || j.pods.isMember(pod)
}

// hasOutlived finds a completion of an earlier run, whose group has gone since.
func (w *wanted) hasOutlived(pod census.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded && pod.Group != w.key.Name && names.IsOfGang(pod.Group, w.name)
}

func (m *Manager) readMember(pod *corev1.Pod) census.Pod {
	if m.members == nil {
		return census.Pod{Pod: pod}
	}
	group, role := m.members.ReadMember(pod)
	return census.Pod{Pod: pod, Group: group, LacksRoleName: role == ""}
}

// A directory has the positions of a set's gangs, under what their pods name: their groups and the
// prefixes of their spares, or else their run ids.
type directory map[string]int

func (m *Manager) directoryOf(j *job) directory {
	if !j.isSet {
		return nil
	}
	d := directory{}
	for i, w := range j.gangs {
		d[cmp.Or(w.runIDInSet, w.key.Name)] = i
		if m.splitsReplicas {
			d[names.SparePrefix(w.name)] = i
		}
	}
	delete(d, "")
	return d
}

func (d directory) find(group string) (position int, found bool) {
	if len(d) == 0 {
		return 0, false
	}
	if position, found := d[group]; found {
		return position, true
	}
	position, found = d[names.PrefixOfSpare(group)]
	return position, found
}

// hasSoleGang reports whether all the job's pods are of its first gang, whatever they name. A set's gang
// with a name may be one of several over time, such as a revision, and then older pods are not its own.
func (m *Manager) hasSoleGang(j *job) bool {
	return !j.isSet || (m.stores && len(j.gangs) == 1 && j.request.gangs[0].Name == "")
}
