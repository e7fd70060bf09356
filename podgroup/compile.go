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
	// updateErr is why an earlier pass could not write what the job wants.
	updateErr error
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
	// choosesRunID is set if the job leaves its run id to gangkit.
	choosesRunID bool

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
	warnings      []Warning
}

// compile turns a request into what is wanted. It reads only the cache of Options.Lookups.
func (m *Manager) compile(ctx context.Context, request request) wanted {
	w := wanted{key: request.observed, follows: request.follows, option: request.option, pods: request.pods}
	owner, gang := request.owner, request.gang
	var ownerErr error
	if gang != nil {
		w.roles, w.choosesRunID = gang.Roles, gang.RunID == ""
		w.owner, ownerErr = m.referenceTo(owner)
	}
	if !isNil(owner) {
		w.key.Namespace, w.generation, w.ownerDeleted = owner.GetNamespace(), owner.GetGeneration(), owner.GetDeletionTimestamp() != nil
	}
	switch {
	case m.off:
		w.mode, w.stopped = ModeOff, gang.stopped()
	case gang == nil && !m.stores:
		w.err = errNoStorage
	case gang == nil:
	case ownerErr != nil:
		w.err = ownerErr
	default:
		w.key.Name, w.stopped = gang.groupName(owner), gang.stopped()
		if !gang.Finished {
			w.compiled, w.err = m.compileRequest(ctx, request)
			w.err = cmp.Or(w.err, request.updateErr)
		}
		if w.mode != ModeGang && m.stores {
			asGang, _ := m.compileGroup(ctx, owner, gang, nil) // an opted-out job need not be valid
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
	if request.pods != nil && gang.Mode == ModeGang {
		if err := request.pods.validate(gang.Roles); err != nil {
			return compiled{}, err
		}
	}
	switch {
	case !request.follows || gang.Mode != ModeGang:
	case gang.Name == "":
		return compiled{}, invalid(field.Required(field.NewPath("name"), "it names the group to follow"))
	case m.stores:
		gang, lookups = &Gang{Name: gang.Name, Roles: gang.Roles, MinMember: gang.MinMember, OmitResources: true}, nil
	case gang.RunID == "":
		return compiled{}, fmt.Errorf("%w: runID: the %s backend stores no group, so a follower needs the owner's run id", errors.ErrUnsupported, m.description.Name)
	}
	return m.compileGang(ctx, request.owner, gang, lookups)
}

// compileGang takes an owner that is not stored yet. lookups may be nil.
func (m *Manager) compileGang(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader) (compiled, error) {
	switch {
	case isNil(owner):
		return compiled{}, invalid(field.Required(field.NewPath("owner"), ""))
	case gang.Mode != ModeGang && gang.Mode != ModeSchedulerOnly && gang.Mode != ModeOff:
		return compiled{}, invalid(field.NotSupported(field.NewPath("mode"), gang.Mode, []Mode{ModeGang, ModeSchedulerOnly, ModeOff}))
	case m.off || gang.Mode == ModeOff:
		return compiled{mode: ModeOff}, nil
	case gang.Mode == ModeSchedulerOnly:
		_, warnings, err := m.resolveSchedulers(gang.Roles)
		return compiled{mode: ModeSchedulerOnly, warnings: warnings}, err
	default:
		return m.compileGroup(ctx, owner, gang, lookups)
	}
}
