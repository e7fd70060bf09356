package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// Create implements [podgroup.Backend].
func (s *Store[Spec, Status]) Create(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	object, want, owned, err := s.render(group, s.view.predecessor(group))
	if err != nil {
		return podgroup.WriteResult{}, err
	}
	if err := s.view.ready(ctx, group.Namespace); err != nil {
		return podgroup.WriteResult{}, err
	}
	queue := queueKey{namespace: group.Namespace}
	queue.queue, _, _ = unstructured.NestedString(object.Object, "spec", s.fieldFor(podgroup.FeatureQueue))
	if refused := s.refusals.standing(queue); refused != nil {
		return podgroup.WriteResult{}, s.api.describe("create", group.Key(), refused)
	}
	allowsNamesakes, err := s.allowsNamesakes(ctx, group.Key())
	if err != nil {
		return podgroup.WriteResult{}, err
	}
	created, err := s.view.track(group.Key(), group.OwnerReferences, func() (knowledge, error) {
		if !allowsNamesakes && s.view.hasNamesake(group.Key()) {
			return knowledge{}, s.errNamesake(group.Name)
		}
		return s.learn("create", group.Key(), object, s.api.cluster.GetClient().Create(ctx, object, fieldOwner))
	})
	s.refusals.note(queue, err)
	if err != nil {
		return podgroup.WriteResult{}, err
	}
	s.log(ctx, "Created pod group", object)
	return s.finishWrite(ctx, group, created, want, owned)
}

// Update implements [podgroup.Backend].
func (s *Store[Spec, Status]) Update(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	if group == nil {
		return podgroup.WriteResult{}, contract.Accept(s.kind.Description, group)
	}
	stored, err := s.findUID(ctx, group.Key(), group.UID)
	if err != nil {
		return podgroup.WriteResult{}, err
	}
	// An extension is a function: only running it tells what it sets.
	if m := stored.matched.Load(); m != nil && m.fingerprint == fingerprint(s.seed, group) && !extension.Any[Spec](group.Spec.Extensions) {
		return m.result(stored), nil
	}

	if err := contract.Accept(s.kind.Description, group); err != nil {
		return podgroup.WriteResult{}, err
	}
	object, _ := s.view.unhidden(stored)
	if !hasRecord(object) && !stored.replied {
		// Either the group is to be taken over, or the cache hides its record.
		if _, err := s.view.refresh(ctx, group.Key()); err != nil {
			return podgroup.WriteResult{}, err
		}
		stored, err = s.findUID(ctx, group.Key(), group.UID)
		if err != nil {
			return podgroup.WriteResult{}, err
		}
		object, _ = s.view.unhidden(stored)
	}
	storedSpec, previous, err := s.specOf(object)
	if err != nil {
		return podgroup.WriteResult{}, err
	}
	if err := contract.KeepsListedRoles(&storedSpec, &group.Spec); err != nil {
		return podgroup.WriteResult{}, err
	}
	want, owned, err := s.encode(group, storedSpec.Adopted)
	if err != nil {
		return podgroup.WriteResult{}, err
	}
	toSet := runtime.DeepCopyJSON(want)
	unchanged := previous != nil && previous.Digest == owned.Digest
	unkept := s.stillReplaced(previous, want, object)
	if unchanged {
		unkept = unkept.union(previous.Unkept)
	}
	s.noteUnkept(owned, unkept, want)
	remove(toSet, owned.Unkept, nil)
	if unchanged && slices.Equal(previous.Inherited, owned.Inherited) && s.missing(toSet, object) == nil {
		return s.settle(group, stored, owned), nil
	}
	update := attempt{stored.uid, owned.Digest}
	if futile := s.view.futileWritesOf(group.Key()); futile.update == update {
		return podgroup.WriteResult{}, futile.refusal
	}

	updated, err := s.patch(ctx, stored, func(object *unstructured.Unstructured) error {
		s.removeUnwanted(object.Object, previous, owned)
		merge(object.Object, toSet)
		return owned.writeTo(object)
	})
	if errors.Is(err, podgroup.ErrImmutable) {
		s.view.noteRefusedUpdate(group.Key(), update, err)
	}
	if err != nil {
		return podgroup.WriteResult{}, err
	}
	s.log(ctx, "Updated pod group", updated.object)
	return s.finishWrite(ctx, group, updated, want, owned)
}

// Annotate sets an annotation to what change makes of its value, if that differs.
func (s *Store[Spec, Status]) Annotate(ctx context.Context, group *podgroup.PodGroup, key string, change func(string) string) error {
	stored, err := s.findUID(ctx, group.Key(), group.UID)
	if err != nil {
		return err
	}
	held := stored.object.GetAnnotations()[key]
	value := change(held)
	if value == held {
		return nil
	}
	_, err = s.patch(ctx, stored, func(object *unstructured.Unstructured) error {
		return unstructured.SetNestedField(object.Object, value, "metadata", "annotations", key)
	})
	if err == nil {
		klog.FromContext(ctx).V(1).Info("Annotated pod group", "podGroup", klog.KObj(group), "annotation", key)
	}
	return err
}

// Claim implements [podgroup.Claimer].
func (s *Store[Spec, Status]) Claim(ctx context.Context, group *podgroup.PodGroup) error {
	stored, err := s.findUID(ctx, group.Key(), group.UID)
	if err != nil {
		return err
	}
	if len(stored.owners) > 0 {
		return apierrors.NewConflict(s.api.resource(), group.Name, errors.New("it has an owner"))
	}
	claimed, err := s.patch(ctx, stored, func(object *unstructured.Unstructured) error {
		object.SetOwnerReferences(group.OwnerReferences)
		return nil
	})
	if err != nil {
		return err
	}
	if len(claimed.owners) == 0 {
		return fmt.Errorf("%w: the server did not keep the owner reference of %s", podgroup.ErrNotOwned, group.Key())
	}
	s.log(ctx, "Claimed pod group", claimed.object)
	return nil
}

// Delete implements [podgroup.Backend].
func (s *Store[Spec, Status]) Delete(ctx context.Context, request podgroup.DeleteRequest) error {
	stored, err := s.findUID(ctx, request.Key, request.UID)
	if err != nil {
		return err
	}
	_, err = s.view.track(request.Key, nil, func() (knowledge, error) {
		known := knowledge{asOf: stored.version, deleted: stored.uid}
		if len(stored.object.GetFinalizers()) > 0 {
			known.group = s.view.snapshotOf(stored.object)
			known.group.deleted = new(metav1.Now())
		}
		err := s.api.cluster.GetClient().Delete(ctx, s.api.newObject(request.Key), client.Preconditions{UID: &request.UID})
		return known, s.api.wrap("delete", request.Key, err)
	})
	if err == nil {
		s.log(ctx, "Deleted pod group", stored.object)
	}
	return err
}

func (s *Store[Spec, Status]) findUID(ctx context.Context, key types.NamespacedName, uid types.UID) (*snapshot, error) {
	stored, err := s.mustFind(ctx, key)
	if err == nil && stored.uid != uid {
		err = apierrors.NewConflict(s.api.resource(), key.Name, fmt.Errorf("its UID is %s, not %q", stored.uid, uid))
	}
	return stored, err
}

// patch sends what edit changes, on condition that the group is still this version
// of this object.
func (s *Store[Spec, Status]) patch(ctx context.Context, stored *snapshot, edit func(*unstructured.Unstructured) error) (*snapshot, error) {
	base, hidden := s.view.unhidden(stored)
	if err := recordOf(base).checkVersion(keyOf(base)); err != nil {
		return nil, err
	}
	base = base.DeepCopy()
	object := base.DeepCopy()
	if hidden { // so that the patch carries the record, in case the webhook that stripped it has gone
		unstructured.RemoveNestedField(base.Object, "metadata", "annotations", keys.Owned)
	}
	if err := edit(object); err != nil {
		return nil, err
	}
	base.SetUID("") // so that the patch carries it
	patch := client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})
	key := keyOf(base)
	return s.view.track(key, nil, func() (knowledge, error) {
		return s.learn("patch", key, object, s.api.cluster.GetClient().Patch(ctx, object, patch, fieldOwner))
	})
}

func (s *Store[Spec, Status]) learn(verb string, key types.NamespacedName, reply *unstructured.Unstructured, err error) (knowledge, error) {
	if err != nil {
		return knowledge{}, s.api.wrap(verb, key, err)
	}
	return knowledge{group: s.view.snapshotOfReply(reply), asOf: reply.GetResourceVersion()}, nil
}

func (s *Store[Spec, Status]) log(ctx context.Context, message string, object *unstructured.Unstructured) {
	klog.FromContext(ctx).Info(message, "podGroup", klog.KObj(object), "backend", s.kind.Description.Name)
}
