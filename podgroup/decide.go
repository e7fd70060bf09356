package podgroup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A decision says what to write, and whether and how pods join the group.
type decision struct {
	// claims gives the stored group its owner, ahead of verb.
	claims bool
	verb   verb
	// group is the argument of verb, or else the group that pods join.
	group *PodGroup
	// markAs is the stored group, where that may differ from the one that the job wants.
	markAs *PodGroup
	// status is set if pods join no group. They are then held, unless its reason is NotRequired.
	status Status
	// skipsAdmission lets pods be created before the group is admitted.
	skipsAdmission bool
	// holdsPods delays pods although there is a group to join.
	holdsPods bool
	// carriesOn is set for a gang that has pods in its group. An error must not cost
	// it its replacements.
	carriesOn bool
	// retryRelease is when to look again at a stopped job whose group is kept for its pods.
	retryRelease time.Duration
	// renewsRunID lets a template that was marked for an earlier run be marked for this one.
	renewsRunID bool
	warnings    []Warning
	err         error
}

// A verb is a call of the backend.
type verb string

const (
	verbCreate verb = "create"
	verbUpdate verb = "update"
	verbResize verb = "resize"
	verbDelete verb = "delete"
)

// kubeletSlack is how long after its grace period a pod may take to go.
const kubeletSlack = 5 * time.Second

// decide does no I/O and reads no clock.
func decide(backend Description, w wanted, f facts) decision {
	switch {
	case w.stopped.Reason != "":
		return decideRelease(w, f, w.stopped)
	case w.err != nil:
		return decideRefusal(backend, w, f)
	case w.startErr != nil && f.err == nil && !f.hasStarted():
		return decision{err: w.startErr}
	case w.mode != ModeGang:
		return decideOptOut(backend, w, f)
	case w.group != nil && w.quorum.size == 0:
		return decideRelease(w, f, notRequired("the job has no pods"))
	case w.ownerDeleted:
		return hold(ReasonOwnerDeleted, "the job is being deleted")
	case f.err != nil:
		return decision{err: f.err}
	case !backend.Has(FeatureStorage):
		return decideRun(w, f)
	case w.follows:
		return decideFollow(w, f)
	default:
		return decideOwnGroup(backend, w, f)
	}
}

// decideOwnGroup is for a job that should run in a group of its own.
func decideOwnGroup(backend Description, w wanted, f facts) decision {
	stored, hasMembers := f.stored, f.pods.members() > 0
	claims := w.option.claimOrphan && stored != nil && len(stored.OwnerReferences) == 0
	ours := claims || w.owns(stored)
	switch {
	case stored == nil:
	case !ours && !isPredecessor(principalOwner(stored), w.owner):
		return decision{err: notOwned(stored)}
	// Schedulers still honour a terminating group, and Kubernetes' own lasts as long as its pods.
	case stored.DeletionTimestamp != nil && (!ours || !hasMembers):
		return holdForTermination(stored)
	case !ours:
		return hold(ReasonPreviousGroupExists, fmt.Sprintf("Waiting for pod group %s of an earlier job of this name to be deleted.", stored.Name))
	}

	group := *w.group
	d := decision{group: &group, skipsAdmission: w.option.withoutDelay || f.pods.all.live > 0, carriesOn: ours && hasMembers}
	flat, flattened, err := stayFlat(resize(backend, w.compiled, f.pods), f)
	if w.err = err; err != nil {
		return decideRefusal(backend, w, f)
	}
	capped, slowed := protect(backend, flat, f)
	group.Spec, d.warnings = excuse(backend, capped, f)
	d.warnings = slices.Concat(flattened, slowed, d.warnings)
	if stored != nil && !w.option.createOnly {
		d.warnings = append(d.warnings, keepStoredSettings(&group, w, f)...)
	}
	if d.verb = identify(&group, backend, w, f); d.verb == verbUpdate && w.option.createOnly {
		d.verb, d.markAs = "", stored
		group.Status, group.Spec.Adopted, group.Unkept = stored.Status, stored.Spec.Adopted, stored.Unkept
	}
	d.claims = claims
	// Coscheduling counts terminating pods towards the minimum, and would bind part of the new gang.
	if f.pods.all.live == 0 && group.Spec.MinMember > 1 && f.now.Before(f.pods.nodesFreeAt.Add(kubeletSlack)) {
		d.status = Status{State: StatePending, Reason: ReasonPodsTerminating, Message: "Waiting for the job's earlier pods to finish terminating."}
	}
	return d
}

// identify makes group the stored one's next version, or else a new group of the owner's.
func identify(group *PodGroup, backend Description, w wanted, f facts) verb {
	group.OwnerReferences = []metav1.OwnerReference{w.owner}
	if f.stored != nil {
		group.UID, group.CreationTimestamp = f.stored.UID, f.stored.CreationTimestamp
		return verbUpdate
	}
	// If there are pods, someone has deleted the group from under them. Per-role minimums
	// that they do not count towards would strand their replacements.
	group.Started = f.holdsNodes()
	group.Spec.Adopted = group.Spec.Adopted || (f.pods.hasUnnamedRoles && backend.Has(FeatureRoleMinimums))
	return verbCreate
}

// decideFollow is for pods that join another object's group.
func decideFollow(w wanted, f facts) decision {
	hasMembers := f.pods.members() > 0
	switch {
	case f.stored == nil:
		return hold(ReasonGroupNotFound, fmt.Sprintf("Waiting for pod group %s to be created.", w.key.Name))
	case f.stored.DeletionTimestamp != nil && !hasMembers:
		return holdForTermination(f.stored)
	default:
		return decision{
			group: f.stored, markAs: f.stored, skipsAdmission: w.option.withoutDelay || hasMembers, carriesOn: hasMembers,
			warnings: warnOfShortRoles(w.roles, &f.stored.Spec),
		}
	}
}

// warnOfShortRoles is for a follower that has been resized under its owner's group.
func warnOfShortRoles(roles []Role, stored *Spec) (warnings []Warning) {
	minimums := make(map[string]int32, len(stored.Roles))
	for _, role := range stored.Roles {
		minimums[role.Name] = role.MinMember
	}
	for i, role := range roles {
		if least := minimums[strings.ToLower(role.Name)]; role.Replicas < least {
			warnings = append(warnings, Warning{
				Reason: WarningStoredKept, Field: fmt.Sprintf("roles[%d].replicas", i),
				Message: fmt.Sprintf("the followed group needs %d pods of this role, so new pods will wait; its owner can resize it, or set omitRoleMinimums", least),
			})
		}
	}
	return warnings
}

func (w wanted) owns(group *PodGroup) bool {
	return group != nil && !w.follows && group.OwnedBy(w.owner.UID)
}

func hold(reason Reason, message string) decision {
	return decision{status: Status{State: StatePending, Reason: reason, Message: message}}
}

func holdForTermination(group *PodGroup) decision {
	return hold(ReasonGroupTerminating, "Waiting for pod group "+group.Name+" to finish terminating.")
}
