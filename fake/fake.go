// Package fake is an in-memory [podgroup.Backend] for the unit tests of operators. It
// passes the same conformance suite as the real backends. [Like] makes one that behaves like a
// given scheduler's backend, and [New] one with the features that you choose.
//
// The test plays the scheduler: a new group stays pending until [Backend.Admit].
// Nothing places pods or collects the groups of deleted owners, reads never lag, and
// watchers are called before the call that caused the event returns.
package fake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/podgroup"
)

// Name is the backend's name, and its default scheduler name.
const Name = "fake"

// The annotations that Decorate writes.
const (
	GroupAnnotation = "fake.gangkit.github.io/group"
	RoleAnnotation  = "fake.gangkit.github.io/role"
)

var resource = schema.GroupResource{Group: "fake.gangkit.github.io", Resource: "podgroups"}

// Options configure the backend. The zero value has every feature.
type Options struct {
	// Features are the features to claim. Nil means all, which matches no real
	// scheduler. To test how the operator behaves on one, use [Like].
	Features []podgroup.Feature
	// SchedulerName defaults to "fake".
	SchedulerName string
	// CountsSucceededPods is as in [podgroup.Description].
	CountsSucceededPods bool
}

// A Backend holds groups in memory. It is safe for concurrent use.
type Backend struct {
	description podgroup.Description
	// model and borrowed are set by Like.
	model, borrowed podgroup.Backend

	mu       sync.Mutex
	groups   map[types.NamespacedName]*entry
	byPrefix contract.PrefixIndex
	// deleted has the last version of each group that is gone.
	deleted  map[types.NamespacedName]*entry
	calls    []Call
	faults   []Fault
	watchers []watcher
}

type entry struct {
	group *podgroup.PodGroup
	// labels and annotations are those that the last write set.
	labels, annotations map[string]string
}

// New returns an empty backend.
func New(options Options) *Backend {
	if options.Features == nil {
		options.Features = podgroup.AllFeatures()
	}
	return &Backend{
		description: podgroup.Description{
			Name:                Name,
			SchedulerName:       cmp.Or(options.SchedulerName, Name),
			Features:            slices.Clone(options.Features),
			CountsSucceededPods: options.CountsSucceededPods,
		},
		groups:  map[types.NamespacedName]*entry{},
		deleted: map[types.NamespacedName]*entry{},
	}
}

// Describe implements [podgroup.Backend].
func (b *Backend) Describe() podgroup.Description {
	if b.model != nil {
		return b.model.Describe()
	}
	description := b.description
	description.Features = slices.Clone(description.Features)
	return description
}

// Create implements [podgroup.Backend].
func (b *Backend) Create(ctx context.Context, group *podgroup.PodGroup) (result podgroup.WriteResult, err error) {
	if err := contract.Accept(b.description, group); err != nil {
		return result, err
	}
	err = b.write(ctx, Call{VerbCreate, group.Key()}, func(stored *entry) (*entry, error) {
		if stored != nil {
			return nil, apierrors.NewAlreadyExists(resource, group.Name)
		}
		created := newEntry(group)
		created.group.UID, created.group.CreationTimestamp, created.group.DeletionTimestamp = uuid.NewUUID(), metav1.Now(), nil
		created.group.Status = admitted
		if b.description.Has(podgroup.FeatureAdmission) {
			created.group.Status = pending
		}
		result = podgroup.WriteResult{UID: created.group.UID, Status: created.group.Status, Changed: true, Adopted: group.Spec.Adopted}
		return created, nil
	})
	return result, err
}

// Update implements [podgroup.Backend].
func (b *Backend) Update(ctx context.Context, group *podgroup.PodGroup) (result podgroup.WriteResult, err error) {
	if err := contract.Accept(b.description, group); err != nil {
		return result, err
	}
	err = b.write(ctx, Call{VerbUpdate, group.Key()}, func(stored *entry) (*entry, error) {
		if err := stored.mustBe(group.Name, group.UID); err != nil {
			return nil, err
		}
		if err := contract.KeepsListedRoles(&stored.group.Spec, &group.Spec); err != nil {
			return nil, err
		}
		next := newEntry(group)
		spec := next.group.Spec
		spec.Queue, spec.Adopted = cmp.Or(spec.Queue, stored.group.Spec.Queue), stored.group.Spec.Adopted
		if !b.description.Has(podgroup.FeatureUpdate) && !equality.Semantic.DeepEqual(fixedPart(spec), fixedPart(stored.group.Spec)) {
			return nil, fmt.Errorf("%w: only the minimum of %s can change", podgroup.ErrImmutable, group.Key())
		}
		next.group = stored.group.DeepCopy()
		next.group.Spec = spec
		next.group.Labels = replaced(next.group.Labels, stored.labels, next.labels)
		next.group.Annotations = replaced(next.group.Annotations, stored.annotations, next.annotations)
		result = podgroup.WriteResult{UID: group.UID, Status: stored.group.Status, Adopted: spec.Adopted, Unkept: slices.Clone(stored.group.Unkept)}
		result.Changed = !equality.Semantic.DeepEqual(next.group, stored.group)
		if !result.Changed {
			return stored, nil
		}
		return next, nil
	})
	return result, err
}

// Resize implements [podgroup.Resizer]. It counts as an update.
func (b *Backend) Resize(ctx context.Context, group *podgroup.PodGroup) error {
	if err := contract.Accept(b.description, group); err != nil {
		return err
	}
	return b.write(ctx, Call{VerbUpdate, group.Key()}, func(stored *entry) (*entry, error) {
		if err := stored.mustBe(group.Name, group.UID); err != nil {
			return nil, err
		}
		return stored.edited(func(next *podgroup.PodGroup) { next.Spec = newEntry(group).group.Spec }), nil
	})
}

// Claim implements [podgroup.Claimer]. It counts as an update.
func (b *Backend) Claim(ctx context.Context, group *podgroup.PodGroup) error {
	if err := contract.Accept(b.description, group); err != nil {
		return err
	}
	return b.write(ctx, Call{VerbUpdate, group.Key()}, func(stored *entry) (*entry, error) {
		if err := stored.mustBe(group.Name, group.UID); err != nil {
			return nil, err
		}
		if len(stored.group.OwnerReferences) > 0 {
			return nil, apierrors.NewConflict(resource, group.Name, errors.New("it has an owner"))
		}
		return stored.edited(func(next *podgroup.PodGroup) { next.OwnerReferences = group.DeepCopy().OwnerReferences }), nil
	})
}

// Delete implements [podgroup.Backend]. A group with finalizers stays, terminating.
func (b *Backend) Delete(ctx context.Context, request podgroup.DeleteRequest) error {
	return b.write(ctx, Call{VerbDelete, request.Key}, func(stored *entry) (*entry, error) {
		if err := stored.mustBe(request.Key.Name, request.UID); err != nil {
			return nil, err
		}
		return stored.edited(func(group *podgroup.PodGroup) { group.DeletionTimestamp = new(metav1.Now()) }), nil
	})
}

// Get implements [podgroup.Backend].
func (b *Backend) Get(ctx context.Context, request podgroup.GetRequest) (*podgroup.PodGroup, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.description.Has(podgroup.FeatureStorage) {
		return podgroup.Objectless{}.Get(ctx, request)
	}
	if fault := b.record(Call{VerbGet, request.Key}); fault.Err != nil {
		return nil, fault.Err
	}
	stored := b.groups[request.Key]
	if request.LastDeleted {
		stored = b.deleted[request.Key]
	}
	if stored == nil {
		return nil, apierrors.NewNotFound(resource, request.Key.Name)
	}
	return b.read(stored, request.Brief), nil
}

// List implements [podgroup.Backend].
func (b *Backend) List(_ context.Context, request podgroup.ListRequest) ([]*podgroup.PodGroup, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if fault := b.record(Call{VerbList, types.NamespacedName{Namespace: request.Namespace}}); fault.Err != nil {
		return nil, fault.Err
	}
	keys, isIndexed := b.byPrefix.Find(request)
	if !isIndexed {
		keys = slices.Collect(maps.Keys(b.groups))
	}
	isOwner := func(owner metav1.OwnerReference) bool { return owner.UID == request.OwnerUID }
	var groups []*podgroup.PodGroup
	for _, key := range keys {
		stored := b.groups[key]
		if contract.Selects(request, key) && (request.OwnerUID == "" || slices.ContainsFunc(stored.group.OwnerReferences, isOwner)) {
			groups = append(groups, b.read(stored, request.Brief))
		}
	}
	slices.SortFunc(groups, func(a, b *podgroup.PodGroup) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return groups, nil
}

// DelayPodCreation implements [podgroup.Backend].
func (b *Backend) DelayPodCreation(group *podgroup.PodGroup) bool {
	return contract.Delays(b.description, group)
}

// Decorate implements [podgroup.Backend].
func (b *Backend) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	if b.model != nil {
		return b.model.Decorate(template, member)
	}
	if member.Spec != nil {
		if err := b.description.Supports(member.Spec); err != nil {
			return err
		}
	}
	edits := []decorate.Edit{
		decorate.SchedulerName(b.description.SchedulerName, member.SchedulerPolicy),
		decorate.Annotation(GroupAnnotation, member.Group.Name),
	}
	if member.Role != "" {
		edits = append(edits, decorate.Annotation(RoleAnnotation, strings.ToLower(member.Role)))
	}
	return decorate.Apply(template, edits...)
}

// ReadMember implements [podgroup.MemberReader].
func (b *Backend) ReadMember(pod *corev1.Pod) (group, role string) {
	if members, ok := ability.Of[podgroup.MemberReader](b.model); ok {
		return members.ReadMember(pod)
	}
	if !b.description.Has(podgroup.FeatureStorage) {
		return "", pod.Annotations[RoleAnnotation] // Decorate writes no run id
	}
	return pod.Annotations[GroupAnnotation], pod.Annotations[RoleAnnotation]
}

// write records and faults only what an API server would be asked to do: an update
// that changes nothing is no call.
func (b *Backend) write(ctx context.Context, call Call, change func(stored *entry) (*entry, error)) error {
	if !b.description.Has(podgroup.FeatureStorage) {
		return fmt.Errorf("%w: the backend stores no group", errors.ErrUnsupported)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.transact(call.Key, func(stored *entry) (*entry, error) {
		next, err := change(stored)
		if err == nil && next == stored {
			return stored, nil
		}
		fault := b.record(call)
		if err != nil || (fault.Err != nil && !fault.AfterWrite) {
			next = stored
		}
		return next, cmp.Or(fault.Err, err)
	})
}

// newEntry keeps only what real backends store. So, as with them, scaling a role
// above its minimum is no write.
func newEntry(group *podgroup.PodGroup) *entry {
	stored := group.DeepCopy()
	stored.Native, stored.Spec.Extensions, stored.Spec.RunID, stored.Spec.NeedsRoleMinimums = nil, nil, "", false
	for i, role := range stored.Spec.Roles {
		stored.Spec.Roles[i] = podgroup.RoleSpec{
			Name: role.Name, MinMember: role.MinMember, Late: role.Late,
			Topology: role.Topology, Subgroup: role.Subgroup, SubgroupIndexes: role.SubgroupIndexes, Excused: role.Excused,
		}
	}
	return &entry{group: stored, labels: maps.Clone(group.Labels), annotations: maps.Clone(group.Annotations)}
}

func (e *entry) mustBe(name string, uid types.UID) error {
	switch {
	case e == nil:
		return apierrors.NewNotFound(resource, name)
	case e.group.UID != uid:
		return apierrors.NewConflict(resource, name, fmt.Errorf("its UID is %s, not %q", e.group.UID, uid))
	}
	return nil
}

// edited returns a changed copy, or nil if that leaves the group deleted.
func (e *entry) edited(edit func(*podgroup.PodGroup)) *entry {
	next := *e
	next.group = e.group.DeepCopy()
	edit(next.group)
	if next.group.DeletionTimestamp != nil && len(next.group.Finalizers) == 0 {
		return nil
	}
	return &next
}

func fixedPart(spec podgroup.Spec) podgroup.Spec {
	spec.MinMember = 0
	spec.Roles = nil
	spec.Inherited = nil
	return spec
}

func replaced(held, before, after map[string]string) map[string]string {
	result := map[string]string{}
	for key, value := range held {
		if _, wasOurs := before[key]; !wasOurs {
			result[key] = value
		}
	}
	maps.Copy(result, after)
	return result
}
