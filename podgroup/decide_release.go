package podgroup

import (
	"errors"
	"slices"
)

func notRequired(message string) Status {
	return Status{State: StateScheduled, Reason: ReasonNotRequired, Message: message}
}

// decideRelease is for a job that wants no group. The group stays while an unfinished pod names
// it: without it, an unbound pod is never scheduled, and a bound one leaves its queue's accounts.
func decideRelease(w wanted, f facts, status Status) decision {
	d := decision{status: status}
	switch {
	case w.follows, w.option.createOnly && status.Reason == ReasonNotRequired, errors.Is(f.err, ErrNotInstalled):
	case f.err != nil:
		d.err = f.err
	case !w.owns(f.stored) || f.stored.DeletionTimestamp != nil:
	case f.pods.members()+f.pods.all.terminating > 0:
		d.status.Message += "; its pod group is kept until the pods in it are gone"
		// An owner of other objects' pods does not watch them.
		switch {
		case status.Reason == ReasonFinished && f.pods.all.terminating == 0: // some operators keep such pods for good
			d.retryRelease = maxRecheck
		case status.Reason != ReasonNotRequired:
			d.retryRelease = retryInterval
		}
	default:
		d.verb, d.group = verbDelete, f.stored
	}
	return d
}

// decideOptOut is for a job whose new pods join no group. Those that are in the group can then
// never be joined by the rest of their gang, so the group stops asking for it.
func decideOptOut(backend Description, w wanted, f facts) decision {
	status := notRequired("gang scheduling is off for this job")
	for _, warning := range w.warnings { // with the backend "off", there may be no events
		if warning.Reason == WarningIgnored {
			status.Message += "; " + warning.String()
		}
	}
	d := decideRelease(w, f, status)
	if f.pods.members() == 0 || f.err != nil || w.follows || w.ownerDeleted {
		return d
	}
	switch {
	case w.owns(f.stored) && !w.option.createOnly:
		if group := withoutMinimum(*f.stored); !sameSize(&group.Spec, &f.stored.Spec) {
			d.verb, d.group = verbResize, group
		}
	case f.stored == nil && f.pods.readsMarks && w.asGang != nil:
		d.group = withoutMinimum(*w.asGang)
		d.verb = identify(d.group, backend, w, f)
	}
	return d
}

func withoutMinimum(group PodGroup) *PodGroup {
	spec := &group.Spec
	spec.MinMember, spec.MinResources, spec.NeedsRoleMinimums, spec.Roles = 1, nil, false, slices.Clone(spec.Roles)
	for i := range spec.Roles {
		spec.Roles[i].MinMember = 0
	}
	return &group
}
