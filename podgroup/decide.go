package podgroup

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A decision says what to write, and whether and how pods join the group.
type decision struct {
	verb verb
	// group is the argument of verb, or else the group that pods join.
	group *PodGroup
	// status is set if pods join no group. They are then held, unless its reason is NotRequired.
	status Status
	// skipsAdmission lets pods be created before the group is admitted.
	skipsAdmission bool
	err            error
}

// A verb is a call of the backend.
type verb string

const (
	verbNone   verb = ""
	verbCreate verb = "create"
	verbUpdate verb = "update"
	verbDelete verb = "delete"
)

// decide does no I/O and reads no clock.
func decide(backend Description, w wanted, f facts) decision {
	switch {
	case w.err != nil:
		return decision{err: w.err}
	case w.mode != ModeGang:
		return decideRelease(w, f, notRequired("gang scheduling is off for this job"))
	case w.follows:
		return decideFollow(w, f)
	case w.quorum.size == 0:
		return decideRelease(w, f, notRequired("the job has no pods"))
	case w.ownerDeleted:
		return hold(ReasonOwnerDeleted, "the job is being deleted")
	case f.err != nil:
		return decision{err: f.err}
	default:
		return decideGroup(backend, w, f)
	}
}

// decideGroup is for a job that should run in a group of its own.
func decideGroup(backend Description, w wanted, f facts) decision {
	group := *w.group
	group.OwnerReferences = []metav1.OwnerReference{w.owner}
	group.Spec = resize(backend, w.compiled, f.pods)
	d := decision{group: &group, skipsAdmission: w.option.withoutDelay || f.pods.all.live > 0}

	switch stored := f.stored; {
	case !backend.Has(FeatureStorage):
		group.Status = AdmittedStatus()
	case stored == nil:
		d.verb = verbCreate
	case !stored.OwnedBy(w.owner.UID) && !isPredecessor(principalOwner(stored), w.owner):
		return decision{err: notOwned(stored)}
	case stored.DeletionTimestamp != nil:
		return holdForTermination(stored)
	case !stored.OwnedBy(w.owner.UID):
		return hold(ReasonPreviousGroupExists, fmt.Sprintf("waiting for pod group %s of an earlier job of this name to be deleted", group.Name))
	case w.option.createOnly:
		group.UID, group.CreationTimestamp, group.Status = stored.UID, stored.CreationTimestamp, stored.Status
		group.Spec.Adopted, group.Unkept = stored.Spec.Adopted, stored.Unkept
	default:
		d.verb = verbUpdate
		group.UID, group.CreationTimestamp = stored.UID, stored.CreationTimestamp
	}
	return d
}

// decideFollow is for pods that join another object's group.
func decideFollow(w wanted, f facts) decision {
	switch {
	case f.err != nil:
		return decision{err: f.err}
	case f.stored == nil:
		return hold(ReasonGroupNotFound, fmt.Sprintf("waiting for pod group %s to be created", w.key.Name))
	case f.stored.DeletionTimestamp != nil:
		return holdForTermination(f.stored)
	default:
		return decision{group: f.stored, skipsAdmission: w.option.withoutDelay}
	}
}

// decideRelease is for a job that wants no group.
func decideRelease(w wanted, f facts, status Status) decision {
	d := decision{status: status}
	switch stored := f.stored; {
	case w.option.createOnly, errors.Is(f.err, ErrNotInstalled):
	case f.err != nil:
		d.err = f.err
	case stored != nil && stored.OwnedBy(w.owner.UID) && stored.DeletionTimestamp == nil:
		d.verb, d.group = verbDelete, stored
	}
	return d
}

func hold(reason Reason, message string) decision {
	return decision{status: Status{State: StatePending, Reason: reason, Message: message}}
}

func holdForTermination(group *PodGroup) decision {
	return hold(ReasonGroupTerminating, "waiting for pod group "+group.Name+" to finish terminating")
}

func notRequired(message string) Status {
	return Status{State: StateScheduled, Reason: ReasonNotRequired, Message: message}
}
