// Package store keeps group objects in the API server, for every backend that has
// them. A backend supplies a [Kind], which only translates.
//
// Objects are unstructured throughout. That needs nothing in the operator's scheme,
// and keeps fields that are newer than the Go types.
package store

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/podgroup"
)

// A Kind translates between the neutral model and a native spec and status.
type Kind[Spec, Status any] struct {
	// Description's Rules need not hold those for the group resource.
	Description podgroup.Description
	Version     schema.GroupVersion
	// Fields maps native spec fields to the features that they express. Topology is
	// listed as FeatureRequiredTopology.
	Fields map[string]podgroup.Feature
	// SubgroupsField is the native spec field that holds the topologies of roles and of replicas.
	SubgroupsField string
	// DefaultQueue is written on a new group that names no queue.
	DefaultQueue string
	// PlaceholderQueue is a name that the scheduler's webhook replaces with the namespace's own queue.
	PlaceholderQueue string
	// PreemptibleLabel is for a scheduler that reads Spec.Preemptible from a label of the group.
	PreemptibleLabel string
	// NamespacedSince is for a scheduler whose older versions take groups of one name for one group. It
	// is a spec that only the CRD of a later one accepts. With an older CRD, Create refuses a name
	// that it sees in another namespace.
	NamespacedSince *Spec

	// Encode gets no role's PodResources, Template or SchedulerName: the fingerprint
	// leaves them out.
	Encode func(*podgroup.Spec) Spec
	// EncodeMetadata, if set, adds the fields that labels and annotations of the group stand for.
	EncodeMetadata func(labels, annotations map[string]string, spec *Spec)
	Decode         func(*Spec) podgroup.Spec
	DecodeStatus   func(*Status) podgroup.Status
	// AutomaticPrefix starts the name of a group that the scheduler's own controller makes. The
	// name also holds its owner's UID.
	AutomaticPrefix string
	// Inspect, if set, gives a group's fields of the same names.
	Inspect func(*unstructured.Unstructured, *Status) (started, evictsPartial bool)
	// ExampleFollows, if set, starts a part of a status message that changes at random, and so wakes no owner.
	ExampleFollows string
	// Optional is a spec field that old CRDs lack. Its loss is not reported.
	Optional string
	// Deleted, if set, is called when the cache sees a group go.
	Deleted func(types.NamespacedName, types.UID)
	// Refusal, if set, gives the reason for which a webhook refused a write, or "".
	Refusal func(message string) podgroup.Reason
}

// A Store is all of a [podgroup.Backend] but Decorate.
type Store[Spec, Status any] struct {
	kind      Kind[Spec, Status]
	api       api
	view      *view
	seed      maphash.Seed
	refusals  refusals
	namesakes namesakeProbe
}

var _ interface {
	podgroup.Renderer
	podgroup.Resizer
	podgroup.Claimer
	podgroup.Checker
	podgroup.Syncer
	podgroup.ClusterProvider
} = (*Store[struct{}, struct{}])(nil)

// New makes no request. With a nil cluster the store can only describe and render.
func New[Spec, Status any](cluster podgroup.Cluster, kind Kind[Spec, Status]) *Store[Spec, Status] {
	s := &Store[Spec, Status]{
		kind: kind,
		api:  api{cluster: cluster, version: kind.Version, refusal: kind.Refusal},
		seed: maphash.MakeSeed(),
	}
	s.view = newView(s.api, s.stateOf, s.tombstoneOf)
	s.view.deleted = kind.Deleted
	if kind.NamespacedSince != nil {
		s.view.byName = index[string]{}
	}
	return s
}

// Describe implements [podgroup.Backend].
func (s *Store[Spec, Status]) Describe() podgroup.Description {
	description := s.kind.Description
	description.Features = slices.Clone(description.Features)
	description.SiblingPhrases = slices.Clone(description.SiblingPhrases)
	description.Rules = []rbacv1.PolicyRule{{
		APIGroups: []string{s.kind.Version.Group}, Resources: []string{resourceName}, Verbs: verbs(),
	}}
	for _, rule := range s.kind.Description.Rules {
		description.Rules = append(description.Rules, *rule.DeepCopy())
	}
	return description
}

// Cluster implements [podgroup.ClusterProvider].
func (s *Store[Spec, Status]) Cluster() podgroup.Cluster { return s.api.cluster }

// Check implements [podgroup.Checker].
func (s *Store[Spec, Status]) Check(ctx context.Context, request podgroup.CheckRequest) error {
	return s.api.check(ctx, request.Namespace)
}

// DelayPodCreation implements [podgroup.Backend].
func (s *Store[Spec, Status]) DelayPodCreation(group *podgroup.PodGroup) bool {
	return contract.Delays(s.kind.Description, group)
}

// Get implements [podgroup.Backend].
func (s *Store[Spec, Status]) Get(ctx context.Context, request podgroup.GetRequest) (*podgroup.PodGroup, error) {
	if request.LastDeleted {
		return s.getDeleted(ctx, request.Key)
	}
	find := s.mustFind
	if request.Stale && s.view.feed.synced.Load() != nil {
		find = s.mustPeek
	}
	stored, err := find(ctx, request.Key)
	if err != nil {
		return nil, err
	}
	return s.decode(request.Key, stored, request.Brief)
}

func (s *Store[Spec, Status]) getDeleted(ctx context.Context, key types.NamespacedName) (*podgroup.PodGroup, error) {
	stored, err := s.view.find(ctx, key)
	if err != nil {
		return nil, err
	}
	last := s.view.tombstone(key)
	if stored != nil || last == nil {
		return nil, s.api.notFound(key)
	}
	return last.DeepCopy(), nil
}

// List implements [podgroup.Backend].
func (s *Store[Spec, Status]) List(ctx context.Context, request podgroup.ListRequest) ([]*podgroup.PodGroup, error) {
	if err := s.view.ready(ctx, request.Namespace); err != nil {
		return nil, err
	}
	keys := s.view.candidates(request)
	slices.SortFunc(keys, func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	var groups []*podgroup.PodGroup
	for _, key := range slices.Compact(keys) {
		stored, err := s.view.find(ctx, key)
		if err != nil {
			return nil, err
		}
		if stored == nil || (request.OwnerUID != "" && !hasOwner(stored.owners, request.OwnerUID)) {
			continue
		}
		group, err := s.decode(key, stored, request.Brief)
		if err != nil {
			return nil, err
		}
		groups = append(groups, group)
	}
	return groups, nil
}

func (s *Store[Spec, Status]) mustFind(ctx context.Context, key types.NamespacedName) (*snapshot, error) {
	stored, err := s.view.find(ctx, key)
	if err == nil && stored == nil {
		err = s.api.notFound(key)
	}
	return stored, err
}

func (s *Store[Spec, Status]) mustPeek(_ context.Context, key types.NamespacedName) (*snapshot, error) {
	if stored, _ := s.view.peek(key); stored != nil {
		return stored, nil
	}
	return nil, s.api.notFound(key)
}

func keyOf(object *unstructured.Unstructured) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}
