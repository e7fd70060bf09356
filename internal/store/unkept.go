package store

import (
	"maps"
	"slices"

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
