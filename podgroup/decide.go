package podgroup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gangkit/gangkit/internal/census"
)

// decisions are those for all the groups of one gang.
type decisions struct {
	own    decision
	spares []decision
	// split has all the groups that the gang wants, stored or not.
	split split
}

// A decision says what to write of one group, and whether and how pods join it.
type decision struct {
	// claims gives the stored group its owner, ahead of verb.
	claims bool
	verb   verb
	// part's group is the argument of verb, or else the group that pods join.
	part
	// pods are those in the group.
	pods *census.Census
	// isNeeded is set for a spare that the gang's minimum needs.
	isNeeded bool
	// retryRelease is when to look again at a group that is kept only for its pods.
	retryRelease time.Duration

	// status is set if pods join no group. Their creation is then delayed, unless its reason is NotRequired.
	status Status
	// skipsAdmission lets pods be created before the group is admitted.
	skipsAdmission bool
	// delaysPods delays their creation although there is a group to join.
	delaysPods bool

	// decorateAs is the stored group, where that may differ from the one that the job wants.
	decorateAs *PodGroup
	// yieldsClass gives replacements the priority of the pods that run, whatever the template now says.
	yieldsClass bool
	// renewsRunID lets a template that was decorated for an earlier run be decorated for this one.
	renewsRunID bool

	warnings []Warning
	err      error
}

// A verb is a call of the backend.
type verb string

const (
	verbCreate verb = "create"
	verbUpdate verb = "update"
	verbResize verb = "resize"
	verbDelete verb = "delete"
	// verbRenew deletes the group and creates it again.
	verbRenew verb = "renew"
)

// decide does no I/O and reads no clock.
func (m *Manager) decide(w *wanted, f facts) decisions {
	switch {
	case w.stopped.Reason != "":
		return m.decideWithoutGroups(w, f, func(g groupFacts) decision { return m.decideRelease(w.job, g, w.stopped) })
	case w.err != nil:
		return failed(w.err)
	case w.startErr != nil && f.err == nil && !f.hasStarted():
		return failed(w.startErr)
	case w.mode != ModeGang:
		return m.decideWithoutGroups(w, f, func(g groupFacts) decision { return m.decideOptOut(w, f, g) })
	case w.group != nil && w.quorum.Size == 0:
		return m.decideWithoutGroups(w, f, func(g groupFacts) decision { return m.decideRelease(w.job, g, notRequired("the job has no pods")) })
	case w.job.isDeleted:
		return decisions{own: delay(ReasonOwnerDeleted, "the job is being deleted")}
	case f.err != nil:
		return failed(f.err)
	}

	all := m.decideToRun(w, f)
	all.own = m.withStall(all.own, f.stall)
	if all.own.group == nil {
		return all
	}
	if err := m.decoratorFor(w, all, all.own.group).tryTemplates(w.needsPods(&f.pods.Whole)); err != nil {
		return failed(err)
	}
	return all
}

func failed(err error) decisions { return decisions{own: decision{err: err}} }

// needsPods picks the roles of which pods have yet to be made. For a new run that is all of them,
// so that a job's verdict does not depend on its size.
func (w *wanted) needsPods(pods *census.Census) func(role int) bool {
	shares := w.wholeQuorum().Shares
	return func(role int) bool { return pods.All.Live == 0 || shares[role].LacksPods(pods) }
}

// decideToRun is for a gang that should have pods in a group.
func (m *Manager) decideToRun(w *wanted, f facts) decisions {
	if !m.stores {
		return decisions{own: decideRun(w, f)}
	}
	group, kept := m.keepSettings(w, f)
	all := decisions{split: m.split(w, group, f.pods)}
	if err := m.refuseSplit(w, f, all.split); err != nil {
		return failed(err)
	}
	if w.job.follows {
		all.own = m.decideFollow(w, all.split.own, f.own())
		return all
	}
	all.own = m.decideGroup(w, all.split.own, f.own())
	if all.own.err != nil {
		return failed(all.own.err)
	}
	all.own.warnings = slices.Concat(all.split.warnings, all.own.warnings, kept)
	all.spares = m.decideSpares(w, f, all.split)
	all.own.status = cmp.Or(all.own.status, awaitEarlierSpares(w, f, all.split))
	return all
}

// decideFollow is for pods that join another object's group.
func (m *Manager) decideFollow(w *wanted, own part, g groupFacts) decision {
	hasMembers := g.pods.All.Members() > 0
	switch {
	case g.stored == nil:
		return delay(ReasonGroupNotFound, fmt.Sprintf("Waiting for pod group %s to be created.", w.key.Name))
	case g.stored.DeletionTimestamp != nil && !hasMembers:
		return delayForTermination(g)
	}
	d := m.joinAsStored(g)
	if own.group != nil {
		d.quorum = own.quorum
	}
	d.skipsAdmission = w.job.option.withoutDelay || hasMembers
	d.warnings = warnOfShortRoles(w.roles, &g.stored.Spec)
	return d
}

// joinAsStored knows nothing but the stored group, so any pods make up its minimum.
func (m *Manager) joinAsStored(g groupFacts) decision {
	size := max(g.stored.Spec.MinMember, 1) // other code may have stored none
	quorum := census.Quorum{Size: size, WithoutSucceeded: !m.description.CountsSucceededPods}
	return decision{part: part{g.stored, quorum}, pods: g.pods, decorateAs: g.stored}
}

// warnOfShortRoles is for a follower that has been resized under its owner's group.
func warnOfShortRoles(roles []Role, stored *Spec) (warnings []Warning) {
	minimums := stored.roleMinimums()
	for i, role := range roles {
		if least := minimums[strings.ToLower(role.Name)]; role.Replicas < least {
			warnings = append(warnings, Warning{
				Reason: WarningStoredKept, Field: rolePath(i).Child("replicas").String(),
				Message: fmt.Sprintf("the followed group needs %d pods of this role, so new pods will wait; its owner can resize it, or set omitRoleMinimums", least),
			})
		}
	}
	return warnings
}

func delay(reason Reason, message string) decision {
	return decision{status: Status{State: StatePending, Reason: reason, Message: message}}
}

func delayForTermination(g groupFacts) decision {
	return decision{status: awaitLeaver(ReasonGroupTerminating, "Waiting for pod group "+g.stored.Name+" to finish terminating.", g.pods)}
}
