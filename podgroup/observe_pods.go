package podgroup

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/census"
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
func (m *Manager) countPods(j *job, o observed) (hasOutsiders bool) {
	for role, pods := range j.pods.counts {
		o.gangs[0].pods.Whole.Add(role, census.Count{Live: pods.Live, Ungated: pods.Live, Bound: pods.Bound, Succeeded: pods.Succeeded, Terminating: pods.Terminating})
	}
	directory := m.directoryOf(j, o)
	for pod := range j.pods.all() {
		if j.isOfPredecessor(pod) {
			continue
		}
		read := m.readMember(pod)
		if i, found := directory.gangOf(read.Group); found {
			read.Role = j.pods.roleOf(pod, j.gangs[i].roles)
			o.gangs[i].pods.Add(read)
		} else if leftover := directory.leftovers[read.Group]; leftover != nil {
			leftover.AddMember(read)
		} else if read.Group == "" && census.IsLive(pod) {
			hasOutsiders = true
		}
	}
	return hasOutsiders
}

// isOfPredecessor finds a pod that awaits the garbage collector, which a selector by name still
// lists. Once it terminates, the job has to wait for it like one of its own.
func (j *job) isOfPredecessor(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	return pod.DeletionTimestamp == nil && controller != nil && controller.UID != j.reference.UID && isPredecessor(controller, j.reference)
}

func (m *Manager) readMember(pod *corev1.Pod) census.Pod {
	if m.members == nil {
		return census.Pod{Pod: pod}
	}
	group, role := m.members.ReadMember(pod)
	return census.Pod{Pod: pod, Group: group, LacksRoleName: role == ""}
}

// A directory finds a pod's gang by the group that it names.
type directory struct {
	// gangs has their positions, under the names of their groups and the prefixes of their spares.
	gangs     map[string]int
	leftovers map[string]*census.Census
	// firstTakesOthers is set if the job has one gang that all its other pods are of.
	firstTakesOthers bool
}

func (m *Manager) directoryOf(j *job, o observed) directory {
	if !j.isSet {
		return directory{firstTakesOthers: true}
	}
	d := directory{gangs: map[string]int{}, leftovers: map[string]*census.Census{}}
	// A gang with a name may be one of several over time, such as a revision, and then older pods are not its own.
	d.firstTakesOthers = m.stores && len(j.gangs) == 1 && j.request.gangs[0].Name == ""
	for i, w := range j.gangs {
		if m.stores {
			d.gangs[w.key.Name] = i
			d.gangs[o.gangs[i].sparePrefix] = i
		} else {
			d.gangs[runIDInSet(w, &j.request.gangs[i])] = i
		}
	}
	delete(d.gangs, "")
	for _, leftover := range o.leftovers {
		d.leftovers[leftover.stored.Name] = leftover.pods
	}
	return d
}

func (d directory) gangOf(group string) (position int, found bool) {
	if d.gangs == nil {
		return 0, d.firstTakesOthers
	}
	if position, found := d.gangs[group]; found {
		return position, true
	}
	if position, found := d.gangs[names.PrefixOfSpare(group)]; found {
		return position, true
	}
	return 0, d.firstTakesOthers && d.leftovers[group] == nil
}
