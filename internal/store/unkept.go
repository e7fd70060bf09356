package store

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/internal/extension"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// holdingRequiredTopology returns those of the spec's fields that must not be lost.
func (s *Store[Spec, Status]) holdingRequiredTopology(fields fieldSet, spec *podgroup.Spec) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fields["spec"])), func(name string) bool {
		return !spec.CarriesRequiredTopology(s.kind.Fields[name])
	})
}

func (s *Store[Spec, Status]) describeUnkept(owned *record) []podgroup.UnkeptField {
	var fields []podgroup.UnkeptField
	for _, part := range slices.Sorted(maps.Keys(owned.Unkept)) {
		for _, name := range slices.Sorted(maps.Keys(owned.Unkept[part])) {
			if part == "spec" && name == s.kind.Optional {
				continue
			}
			feature := s.kind.Fields[name]
			if slices.Contains(owned.Required, name) {
				feature = podgroup.FeatureRequiredTopology
			} else if feature == podgroup.FeatureRequiredTopology {
				feature = podgroup.FeaturePreferredTopology
			}
			fields = append(fields, podgroup.UnkeptField{Path: part + "." + name, Feature: feature})
		}
	}
	return fields
}

// finishWrite records what the server did not keep, so that no process writes it again.
func (s *Store[Spec, Status]) finishWrite(ctx context.Context, group *podgroup.PodGroup, stored *snapshot, want tree, owned *record) (podgroup.WriteResult, error) {
	unkept := s.missing(want, stored.object)
	isNews := !reflect.DeepEqual(unkept, owned.Unkept)
	if owned.Unkept = unkept; !hasRecord(stored.object) {
		if err := s.view.keepStripped(stored, owned); err != nil {
			return podgroup.WriteResult{}, err
		}
	} else if isNews {
		var err error
		if stored, err = s.patch(ctx, stored, owned.writeTo); err != nil {
			return podgroup.WriteResult{}, err
		}
		s.log(ctx, "Recorded the fields of a pod group that the server does not keep", stored.object)
	}
	result := s.settle(group, stored, owned)
	result.Changed = true
	return result, nil
}

// settle notes that stored needs no write for group.
func (s *Store[Spec, Status]) settle(group *podgroup.PodGroup, stored *snapshot, owned *record) podgroup.WriteResult {
	m := &match{fingerprint: fingerprint(s.seed, group), adopted: owned.Adopted, unkept: s.describeUnkept(owned)}
	if _, hidden := s.view.unhidden(stored); hidden {
		m.unkept = append(m.unkept, podgroup.UnkeptField{Path: keys.OwnedPath})
	}
	if !extension.Any[Spec](group.Spec.Extensions) {
		stored.matched.Store(m)
	}
	return m.result(stored)
}

func (m *match) result(stored *snapshot) podgroup.WriteResult {
	return podgroup.WriteResult{UID: stored.uid, Status: stored.status, Adopted: m.adopted, Unkept: slices.Clone(m.unkept)}
}

func (s *Store[Spec, Status]) missing(want tree, stored *unstructured.Unstructured) fieldSet {
	return missing(want, stored.Object, s.fieldFor(podgroup.FeatureMinResources))
}
