package podgroup

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/report"
)

// kubeletSlack is how long after its grace period a pod may take to go.
const kubeletSlack = 5 * time.Second

// decideGroup is for one group that the job should own: a gang's own, or a spare.
func (m *Manager) decideGroup(w *wanted, p part, g groupFacts) decision {
	if w.takesOver(p, g) {
		return m.decideTakeover(p, g)
	}
	if obstacle, found := w.obstacleIn(g); found {
		return obstacle
	}
	group := *p.group
	spec, warnings, err := m.specToStore(w, p, g)
	if err != nil {
		return decision{err: err}
	}
	group.Spec = spec
	option := w.job.option
	d := decision{
		claims:         w.claims(g.stored),
		verb:           m.identify(&group, w.job, g),
		part:           part{&group, p.quorum},
		pods:           g.pods,
		skipsAdmission: option.withoutDelay || g.gangHasPods,
		yieldsClass:    option.keepQueueAndPriority && g.stored != nil,
		warnings:       warnings,
	}
	if option.createOnly && g.stored != nil {
		d.verb = ""
		d.decorateAs = g.stored
		group.Status = g.stored.Status
		group.Spec.Adopted = g.stored.Spec.Adopted
		group.Unkept = g.stored.Unkept
	}
	// New pods could not have the old ones' room yet, and would start on the old ones' admission.
	if g.pods.All.Live == 0 && p.quorum.WithLate() > 1 && podsAreLeaving(g.pods, g.now) {
		d.status = podsTerminating(g.pods)
	}
	return d
}

// takesOver is for a job that has been created again. Kubernetes keeps its predecessor's deleted group for as long as
// a pod names it, which can be for good: an old pod may be on a dead node, and a new one may be from a template.
func (w *wanted) takesOver(p part, g groupFacts) bool {
	if g.stored == nil || g.stored.DeletionTimestamp == nil || w.job.owns(g.stored) || !isPredecessor(principalOwner(g.stored), w.job.reference) {
		return false
	}
	isStuck := g.pods.All.Members() > 0 || (g.pods.Leaver != nil && !podsAreLeaving(g.pods, g.now))
	stored, wanted := settingsOf(g.stored), settingsOf(p.group)
	isAlike := !slices.ContainsFunc([]string{queueSetting, prioritySetting, topologySetting}, func(name string) bool { return stored.text(name) != wanted.text(name) })
	return isStuck && isAlike
}

// decideTakeover changes nothing of the group but its size.
func (m *Manager) decideTakeover(p part, g groupFacts) decision {
	d := m.joinAsStored(g)
	d.quorum = p.quorum
	d.skipsAdmission = true
	resized := *g.stored
	resized.Spec.MinMember = allowForOthers(m.description, resize(m.description, p, g.pods, false), p.quorum, g.pods).MinMember
	d.resize(g.stored, &resized)
	return d
}

// podsAreLeaving is false once their time is up, as on a dead node.
func podsAreLeaving(pods *census.Census, now time.Time) bool {
	return pods.Leaver != nil && now.Before(pods.Leaver.DeletionTimestamp.Add(kubeletSlack))
}

func podsTerminating(pods *census.Census) Status {
	return awaitLeaver(ReasonPodsTerminating, "Waiting for the job's earlier pods to finish terminating.", pods)
}

// awaitLeaver names the pod that a wait is for, if one terminates.
func awaitLeaver(reason Reason, message string, pods *census.Census) Status {
	if pod := pods.Leaver; pod != nil {
		message = report.WithNote(message, fmt.Sprintf("pod %s has yet to leave node %s", pod.Name, pod.Spec.NodeName))
	}
	return Status{State: StatePending, Reason: reason, Message: message}
}

// obstacleIn finds a stored group that the job may not use.
func (w *wanted) obstacleIn(g groupFacts) (_ decision, found bool) {
	isOurs := w.job.owns(g.stored) || w.claims(g.stored)
	switch {
	case g.stored == nil:
		return decision{}, false
	case !isOurs && !isPredecessor(principalOwner(g.stored), w.job.reference):
		return decision{err: notOwned(g.stored)}, true
	// Schedulers still honour a terminating group, and Kubernetes' own lasts as long as its pods.
	case g.stored.DeletionTimestamp != nil && (!isOurs || g.pods.All.Members() == 0):
		return delayForTermination(g), true
	case !isOurs:
		return delay(ReasonPreviousGroupExists, fmt.Sprintf("Waiting for pod group %s of an earlier job of this name to be deleted.", g.stored.Name)), true
	default:
		return decision{}, false
	}
}

// specToStore fits a wanted spec to what the group's pods have done, and to what is stored.
func (m *Manager) specToStore(w *wanted, p part, g groupFacts) (Spec, []Warning, error) {
	spec := resize(m.description, p, g.pods, w.computesTotal)
	if w.keepsReservation(m.description, g) && !p.quorum.MetBy(g.pods, census.Bound) {
		spec = withoutGrowth(spec, &g.stored.Spec, g.pods)
	}
	if !g.evictsPartial() { // it would evict those others
		spec = allowForOthers(m.description, spec, p.quorum, g.pods)
	}
	spec, flattened, err := stayFlat(spec, g)
	if err != nil {
		return Spec{}, nil, err
	}
	spec, slowed := protect(m.description, spec, g)
	spec, excused := excuse(m.description, spec, g)
	if w.leavesQueue(&spec, g.stored) {
		spec.Queue = ""
	}
	return spec, slices.Concat(flattened, slowed, excused), nil
}

// identify makes group the stored one's next version, or else a new group of the job's.
func (m *Manager) identify(group *PodGroup, j *job, g groupFacts) verb {
	group.OwnerReferences = j.ownerReferences()
	if g.stored != nil {
		group.UID = g.stored.UID
		group.CreationTimestamp = g.stored.CreationTimestamp
		return verbUpdate
	}
	// If there are pods, someone has deleted the group from under them. Per-role minimums
	// that they do not count towards would strand their replacements.
	group.Started = g.holdsNodes()
	if g.pods.HasUnnamedRoles && m.description.Has(FeatureRoleMinimums) {
		group.Spec.Adopted = true
	}
	return verbCreate
}

// ownerReferences is empty in a dry run for an owner that is not stored.
func (j *job) ownerReferences() []metav1.OwnerReference {
	if j.reference.UID == "" {
		return nil
	}
	return []metav1.OwnerReference{j.reference}
}

func (j *job) owns(group *PodGroup) bool {
	return group != nil && !j.follows && group.OwnedBy(j.reference.UID)
}

func (w *wanted) claims(group *PodGroup) bool {
	return group != nil && !w.job.follows && w.job.option.claimOrphan && len(group.OwnerReferences) == 0
}
