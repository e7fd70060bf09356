package podgroup

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/census"
)

// A job is what an owner asks for, worked out for one backend.
type job struct {
	request
	// reference is zero if the owner is not stored, or its kind is not known.
	reference  metav1.OwnerReference
	namespace  string
	generation int64
	isDeleted  bool
	gangs      []*wanted
	// groupsInUse is filled when it is first needed.
	groupsInUse map[string]string
}

// wanted is one of a job's gangs.
type wanted struct {
	job *job
	key types.NamespacedName
	// name is the gang's, which is its group's unless it has a Run.
	name string
	// earlierRuns are the owner's other groups of that name.
	earlierRuns []*PodGroup
	// roles are the caller's own.
	roles    []Role
	recovery Recovery
	// stopped is set for a gang that is suspended or finished.
	stopped Status
	// runIDInSet is set for a gang of a set, on a backend that stores no group.
	runIDInSet string
	compiled
	err error
}

// compiled is a valid gang.
type compiled struct {
	mode Mode
	// part is the gang's own group for a new run, whatever its pods have done. It has no
	// group unless mode is ModeGang.
	part
	// replicas is set for a gang that is split.
	replicas *splitReplicas
	// stages is nil unless a role has After or Deferred.
	stages *stages
	// computesTotal is set if minResources follows from the roles.
	computesTotal bool
	// stated are the settings of the Gang itself. inherited names those that the job gives
	// in its scheduler's labels and annotations.
	stated    Settings
	inherited []string
	// runIDs is for a backend that stores no group.
	runIDs runIDs

	// podSettings are for the pods of a job in ModeSchedulerOnly.
	podSettings Settings
	// asGang compiles an opted-out job as if it had not.
	asGang func() *wanted

	warnings []Warning
	// startErr refuses a job that has not started. One that has gets only the warning.
	startErr error
}

// A part is one group of a gang, and the pods that it cannot do without.
type part struct {
	group  *PodGroup
	quorum census.Quorum
}

// compile turns a request into what is wanted. It reads only caches: that of Options.Lookups, and the backend's.
func (m *Manager) compile(ctx context.Context, r request) *job {
	if r.observed != nil {
		return m.compileObserved(r)
	}
	j, ownerErr := m.compileOwner(r)
	j.gangs = make([]*wanted, len(r.gangs))
	for i := range r.gangs {
		gang := &r.gangs[i]
		w := &wanted{job: j, roles: gang.Roles, recovery: gang.Recovery, stopped: gang.stopped(), err: ownerErr}
		if ownerErr == nil {
			w.name = m.groupName(r, gang)
			w.key.Namespace = j.namespace
			w.key.Name, w.earlierRuns, w.err = m.groupOfRun(ctx, j, w.name, gang.Run, gang.Mode != ModeGang)
			w.runIDInSet = m.runIDInSet(w, gang)
		}
		if w.err == nil && !gang.Finished {
			w.compiled, w.err = m.compileGang(ctx, w, gang)
		}
		if m.isOff {
			w.mode = ModeOff
		}
		j.gangs[i] = w
	}
	return j
}

func (m *Manager) compileOwner(r request) (*job, error) {
	j := &job{request: r}
	if isNil(r.owner) {
		return j, validateOwner(nil)
	}
	j.namespace = r.owner.GetNamespace()
	j.generation = r.owner.GetGeneration()
	j.isDeleted = r.owner.GetDeletionTimestamp() != nil && !r.isDryRun
	reference, err := m.referenceTo(r.owner)
	j.reference = reference
	if r.isDryRun || m.isOff { // neither writes a group
		return j, nil
	}
	return j, cmp.Or(validateOwner(r.owner), err)
}

func (m *Manager) compileObserved(r request) *job {
	j := &job{request: r, namespace: r.observed.Namespace}
	w := &wanted{job: j, key: *r.observed, name: r.observed.Name}
	if m.isOff {
		w.mode = ModeOff
	} else if !m.stores {
		w.err = errNoStorage
	}
	j.gangs = []*wanted{w}
	return j
}

func (g *Gang) stopped() Status {
	switch {
	case g.Finished:
		return Status{State: StatePending, Reason: ReasonFinished, Message: "the job has finished"}
	case g.Suspended:
		return Status{State: StatePending, Reason: ReasonSuspended, Message: "the job is suspended"}
	default:
		return Status{}
	}
}

func (m *Manager) compileGang(ctx context.Context, w *wanted, gang *Gang) (c compiled, err error) {
	if m.isOff { // that is not the job's choice, so nothing of the job's refuses it
		return m.compileOptOut(w, gang, ModeOff)
	}
	if problem := validateMode(gang.Mode); problem != nil {
		return compiled{}, invalid(problem)
	}
	switch mode := m.convention.modeOf(gang); {
	case mode != ModeGang:
		c, err = m.compileOptOut(w, gang, mode)
	case w.job.follows:
		c, err = m.compileFollower(ctx, w, gang)
	default:
		c, err = m.compileGroup(ctx, w, gang, w.job.lookups)
	}
	c.startErr = m.refuseStart(c.warnings)
	return c, err
}

func (m *Manager) compileFollower(ctx context.Context, w *wanted, gang *Gang) (compiled, error) {
	switch {
	case w.key.Name == "":
		return compiled{}, invalid(field.Required(field.NewPath("name"), "it names the group to follow, since the follower has no controller"))
	case m.stores: // the settings are the followed group's
		return m.compileGroup(ctx, w, &Gang{Roles: gang.Roles, MinMember: gang.MinMember, OmitResources: true}, nil)
	default: // each pod carries the whole gang
		return m.compileGroup(ctx, w, gang, w.job.lookups)
	}
}
