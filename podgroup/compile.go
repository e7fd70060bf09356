package podgroup

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
)

// A request holds the arguments of one call.
type request struct {
	owner  client.Object
	gang   *Gang
	option EnsureOption
	// observed is the group given to Observe, which has no owner and no gang.
	observed *types.NamespacedName
}

// wanted is what the job asks for, worked out for one backend.
type wanted struct {
	compiled
	key    types.NamespacedName
	option EnsureOption
	// follows is set if the group is another object's.
	follows bool

	owner        metav1.OwnerReference
	generation   int64
	ownerDeleted bool
	// roles are the caller's own.
	roles []Role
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
	w := wanted{option: request.option, follows: request.observed != nil}
	owner := request.owner
	if !isNil(owner) {
		w.generation = owner.GetGeneration()
	}
	switch {
	case m.off:
		w.mode = ModeOff
		return w
	case request.observed != nil:
		w.key = *request.observed
		return w
	}
	if w.owner, w.err = m.referenceTo(owner); w.err != nil {
		return w
	}
	w.key = types.NamespacedName{Namespace: owner.GetNamespace(), Name: request.gang.groupName(owner)}
	w.ownerDeleted, w.roles = owner.GetDeletionTimestamp() != nil, request.gang.Roles
	w.compiled, w.err = m.compileGang(ctx, owner, request.gang, m.options.Lookups)
	return w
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

func (m *Manager) compileGroup(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader) (compiled, error) {
	annotations := gang.Annotations
	if gang.InheritAnnotations && m.stores {
		annotations = withInherited(owner.GetAnnotations(), annotations)
	}
	doubts, err := validate(gang, annotations)
	if err != nil {
		return compiled{}, err
	}
	computesTotal := gang.MinResources == nil && !gang.OmitResources && m.description.Has(FeatureMinResources)
	spec, err := compileSpec(ctx, owner, gang, lookups, computesTotal)
	if err != nil {
		return compiled{}, err
	}
	schedulers, kept, err := m.resolveSchedulers(gang.Roles)
	if err != nil {
		return compiled{}, err
	}
	for i := range spec.Roles {
		spec.Roles[i].SchedulerName = schedulers[i]
	}
	quorum := quorumOf(&spec, m.description)

	group := &PodGroup{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Namespace:   owner.GetNamespace(),
		Name:        gang.groupName(owner),
		Labels:      maps.Clone(gang.Labels),
		Annotations: maps.Clone(annotations),
	}}
	dropped, err := m.dropUnsupported(group)
	if err != nil {
		return compiled{}, err
	}
	var backends []Warning
	if preparer, ok := m.backend.(Preparer); ok {
		if backends, err = preparer.Prepare(group); err != nil {
			return compiled{}, err
		}
	}
	return compiled{group: group, quorum: quorum, computesTotal: computesTotal, warnings: slices.Concat(doubts, kept, dropped, backends)}, nil
}

func compileSpec(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader, computesTotal bool) (Spec, error) {
	spec, err := shareOut(gang)
	if err != nil {
		return Spec{}, err
	}
	spec.Queue = gang.Queue
	spec.PriorityClassName = gang.PriorityClassName
	spec.ScheduleTimeout = (gang.ScheduleTimeout + time.Second - 1).Truncate(time.Second)
	spec.Topology = gang.Topology.clone()
	spec.Extensions = slices.Clone(gang.Extensions)
	spec.RunID = gang.runID(owner)
	if err := sizePods(ctx, lookups, owner.GetNamespace(), gang.Roles, &spec); err != nil {
		return Spec{}, err
	}
	if !computesTotal {
		spec.MinResources = overlaid(nil, gang.MinResources)
		return spec, nil
	}
	spec.MinResources = total(spec.Roles)
	return spec, validateTotal(spec.MinResources)
}

func withInherited(owners, own map[string]string) map[string]string {
	all := make(map[string]string, len(owners)+len(own))
	for key, value := range owners {
		if !strings.HasPrefix(key, "kubectl.kubernetes.io/") && !strings.HasPrefix(key, keys.Prefix) {
			all[key] = value
		}
	}
	maps.Copy(all, own)
	return all
}
