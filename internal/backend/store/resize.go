package store

import (
	"context"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/podgroup"
)

// Resize implements [podgroup.Resizer]. It sets the native fields in which the two sizes differ.
// The record stays, and the next Update undoes the change like any other edit.
func (s *Store[Spec, Status]) Resize(ctx context.Context, group *podgroup.PodGroup) error {
	stored, err := s.findUID(ctx, group.Key(), group.UID)
	if err != nil {
		return err
	}
	object, _ := s.view.unhidden(stored)
	held, owned, err := s.specOf(object)
	if err != nil {
		return err
	}
	before, _, beforeErr := s.encode(&podgroup.PodGroup{Spec: held}, held.Adopted)
	after, next, afterErr := s.encode(&podgroup.PodGroup{Spec: group.Spec}, held.Adopted)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	resize := attempt{stored.uid, next.Digest}
	if s.view.futileWritesOf(group.Key()).resize == resize {
		return nil
	}

	resized, err := s.patch(ctx, stored, func(object *unstructured.Unstructured) error {
		err := setDifferences(object, branch(before["spec"]), branch(after["spec"]))
		if err != nil || owned == nil || len(owned.Replicas) == 0 {
			return err
		}
		owned.Replicas = listedRolesOf(&group.Spec) // their minimums are read from there
		return owned.writeTo(object)
	})
	if err != nil {
		return err
	}
	s.log(ctx, "Resized pod group", resized.object)
	kept, _, err := s.specOf(resized.object)
	if err != nil || kept.MinMember != group.Spec.MinMember || len(kept.MinResources) != len(group.Spec.MinResources) {
		s.view.noteUndoneResize(group.Key(), resize)
	}
	return nil
}

func setDifferences(object *unstructured.Unstructured, from, to tree) error {
	for name := range from {
		if to[name] == nil {
			unstructured.RemoveNestedField(object.Object, "spec", name)
		}
	}
	for name, value := range to {
		if reflect.DeepEqual(value, from[name]) {
			continue
		}
		if err := unstructured.SetNestedField(object.Object, value, "spec", name); err != nil {
			return err
		}
	}
	return nil
}
