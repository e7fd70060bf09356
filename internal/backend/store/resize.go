package store

import (
	"context"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/podgroup"
)

// A resizeAttempt is remembered if a webhook has undone it, so that it is not made again.
type resizeAttempt struct {
	uid         types.UID
	fingerprint uint64
}

// Resize implements [podgroup.Resizer]. It sets the native fields in which the two sizes differ.
// The record stays, and the next Update undoes the change like any other edit.
func (s *Store[Spec, Status]) Resize(ctx context.Context, group *podgroup.PodGroup) error {
	stored, err := s.findUID(ctx, group.Key(), group.UID)
	if err != nil {
		return err
	}
	attempt := resizeAttempt{stored.uid, fingerprint(s.seed, &podgroup.PodGroup{Spec: group.Spec})}
	s.view.mu.Lock()
	undone := s.view.undone[group.Key()]
	s.view.mu.Unlock()
	if undone == attempt {
		return nil
	}
	object, _ := s.view.unhidden(stored)
	held, owned, err := s.specOf(object)
	if err != nil {
		return err
	}
	before, _, beforeErr := s.encode(&podgroup.PodGroup{Spec: held}, held.Adopted)
	after, _, afterErr := s.encode(&podgroup.PodGroup{Spec: group.Spec}, held.Adopted)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	resized, err := s.patch(ctx, stored, func(object *unstructured.Unstructured) error {
		from, to := branch(before["spec"]), branch(after["spec"])
		for name := range from {
			if to[name] == nil {
				unstructured.RemoveNestedField(object.Object, "spec", name)
			}
		}
		for name, value := range to {
			if !reflect.DeepEqual(value, from[name]) {
				if err := unstructured.SetNestedField(object.Object, value, "spec", name); err != nil {
					return err
				}
			}
		}
		if owned == nil || len(owned.Replicas) == 0 {
			return nil
		}
		owned.Replicas = listedRolesOf(&group.Spec) // their minimums are read from there
		return owned.writeTo(object)
	})
	if err != nil {
		return err
	}
	s.log(ctx, "Resized pod group", resized.object)
	if kept, _, err := s.specOf(resized.object); err != nil || kept.MinMember != group.Spec.MinMember || len(kept.MinResources) != len(group.Spec.MinResources) {
		s.view.mu.Lock()
		defer s.view.mu.Unlock()
		s.view.undone[group.Key()] = attempt
	}
	return nil
}
