package podgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A request holds the arguments of one call.
type request struct {
	owner client.Object
	gang  *Gang
	// pods is nil in the calls that take none.
	pods    *Pods
	option  EnsureOption
	follows bool
	// observed is the group given to Observe, which has no owner and no gang.
	observed types.NamespacedName
	// updateErr is why the gang could not be split, or an earlier pass could not write it.
	updateErr error
	// warnings are from splitting the gang, and isSpare is set for a part that needs no event of its own.
	warnings []Warning
	isSpare  bool
}

// wanted is what the job asks for, worked out for one backend.
type wanted struct {
	compiled
	key types.NamespacedName
	// follows is set if the group is another object's.
	follows bool
	option  EnsureOption
	// stopped is set for a job that is suspended or finished.
	stopped Status
	// asGang is the group that an opted-out job would have, if it is valid.
	asGang *PodGroup

	owner        metav1.OwnerReference
	generation   int64
	ownerDeleted bool
	// roles and pods are the caller's own.
	roles []Role
	pods  *Pods
	err   error
}

// compiled is the part of wanted that needs no stored owner.
type compiled struct {
	mode Mode
	// group has the whole minimum, whatever its pods have done. It is nil unless
	// mode is ModeGang.
	group  *PodGroup
	quorum quorum
	// computesTotal is set if minResources follows from the roles.
	computesTotal bool
	// inherited are the settings that come from the scheduler's labels and annotations, not from the Gang.
	inherited []settingPart
	// hasRunID is set unless the job leaves its run id to gangkit.
	hasRunID bool
	// podSettings are for the pods of a job in ModeSchedulerOnly.
	podSettings Settings
	warnings    []Warning
	// startErr refuses a job that has not started. One that has gets only the warning.
	startErr error
}

// compile turns a request into what is wanted. It reads only the cache of Options.Lookups.
func (m *Manager) compile(ctx context.Context, request request) wanted {
	w := wanted{key: request.observed, follows: request.follows, option: request.option, pods: request.pods}
	owner, gang := request.owner, request.gang
	var ownerErr error
	if gang != nil {
		w.roles = gang.Roles
		w.owner, ownerErr = m.referenceTo(owner)
	}
	if !isNil(owner) {
		w.key.Namespace, w.generation, w.ownerDeleted = owner.GetNamespace(), owner.GetGeneration(), owner.GetDeletionTimestamp() != nil
	}
	switch {
	case m.off:
		if w.mode, w.stopped = ModeOff, gang.stopped(); gang != nil && !gang.Finished {
			w.compiled, w.err = m.compileOptOut(owner, gang, ModeOff)
		}
	case gang == nil && !m.stores:
		w.err = errNoStorage
	case gang == nil:
	case ownerErr != nil:
		w.err = ownerErr
	default:
		w.key.Name, w.stopped = m.groupName(request), gang.stopped()
		if !gang.Finished {
			w.compiled, w.err = m.compileRequest(ctx, request)
			w.err, w.warnings = cmp.Or(request.updateErr, w.err), append(w.warnings, request.warnings...)
		}
		if w.mode != ModeGang && m.stores && !w.follows {
			asGang, _ := m.compileGroup(ctx, request, nil) // an opted-out job need not be valid
			w.asGang = asGang.group
		}
	}
	return w
}

func (g *Gang) stopped() Status {
	switch {
	case g != nil && g.Finished:
		return Status{State: StatePending, Reason: ReasonFinished, Message: "the job has finished"}
	case g != nil && g.Suspended:
		return Status{State: StatePending, Reason: ReasonSuspended, Message: "the job is suspended"}
	default:
		return Status{}
	}
}

func (m *Manager) compileRequest(ctx context.Context, request request) (compiled, error) {
	gang, lookups := request.gang, m.options.Lookups
	if m.convention.modeOf(gang) != ModeGang {
		return m.compileGang(ctx, request, lookups)
	}
	if request.pods != nil {
		if err := request.pods.validate(gang.Roles); err != nil {
			return compiled{}, err
		}
	}
	switch {
	case !request.follows:
	case m.groupName(request) == "":
		return compiled{}, invalid(field.Required(field.NewPath("name"), "it names the group to follow, since the follower has no controller"))
	case m.stores:
		request.gang, lookups = &Gang{Name: gang.Name, Roles: gang.Roles, MinMember: gang.MinMember, OmitResources: true}, nil
	}
	c, err := m.compileGang(ctx, request, lookups)
	if err == nil && request.follows && !m.stores && gang.Name != "" && !c.hasRunID {
		return compiled{}, fmt.Errorf("%w: runID: the %s backend stores no group, so a follower needs the owner's run id", errors.ErrUnsupported, m.description.Name)
	}
	return c, err
}

// compileGang takes an owner that is not stored yet. lookups may be nil.
func (m *Manager) compileGang(ctx context.Context, request request, lookups client.Reader) (c compiled, err error) {
	switch mode := m.convention.modeOf(request.gang); {
	case isNil(request.owner):
		return compiled{}, invalid(field.Required(field.NewPath("owner"), ""))
	case validateMode(request.gang.Mode) != nil:
		return compiled{}, invalid(validateMode(request.gang.Mode))
	case m.off: // that is not the job's choice, so no setting of the job's refuses it
		return m.compileOptOut(request.owner, request.gang, ModeOff)
	case mode != ModeGang:
		c, err = m.compileOptOut(request.owner, request.gang, mode)
	default:
		c, err = m.compileGroup(ctx, request, lookups)
	}
	c.startErr = m.refuseStart(c.warnings)
	return c, err
}
