package store

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// holdingRequiredTopology returns those of the spec's fields that must not be lost.
func (s *Store[Spec, Status]) holdingRequiredTopology(fields fieldSet, spec *podgroup.Spec) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fields["spec"])), func(name string) bool {
		features := []podgroup.Feature{s.kind.Fields[name]}
		if name == s.kind.SubgroupsField {
			features = []podgroup.Feature{podgroup.FeatureSubgroups, podgroup.FeatureSubgroupIndexes, podgroup.FeatureRoleTopology}
		}
		return !slices.ContainsFunc(features, spec.CarriesRequiredTopology)
	})
}

// standingFields are those that decide a gang's standing among the others.
func (s *Store[Spec, Status]) standingFields() [2]string {
	return [...]string{s.fieldFor(podgroup.FeatureQueue), s.fieldFor(podgroup.FeaturePriority)}
}

func (s *Store[Spec, Status]) noteUnkept(owned *record, unkept fieldSet, want tree) {
	owned.Unkept, owned.Asked = unkept, map[string]string{}
	for _, name := range s.standingFields() {
		if asked, ok := branch(want["spec"])[name].(string); ok && unkept["spec"][name] != nil {
			owned.Asked[name] = asked
		}
	}
}

// stillReplaced returns the queue and the priority class, if the server replaced them and the job
// still asks for the same. A webhook may act only on create, and a resize would then move the gang.
func (s *Store[Spec, Status]) stillReplaced(previous *record, want tree, stored *unstructured.Unstructured) (fields fieldSet) {
	for _, name := range s.standingFields() {
		asked, _ := branch(want["spec"])[name].(string)
		if asked == "" || asked == branch(stored.Object["spec"])[name] {
			continue
		}
		// A group that is taken over has no record, and one of the first release has no Asked.
		replaced := s.isPlaceholder(name, asked) && (previous == nil || (previous.Asked == nil && previous.Unkept["spec"][name] != nil))
		if replaced || (previous != nil && previous.Asked[name] == asked) {
			fields = fields.with("spec", fields["spec"].with(name, fieldSet{}))
		}
	}
	return fields
}

func (s *Store[Spec, Status]) isPlaceholder(field, value string) bool {
	return value != "" && value == s.kind.PlaceholderQueue && field == s.fieldFor(podgroup.FeatureQueue)
}

func (s *Store[Spec, Status]) describeUnkept(owned *record) []podgroup.UnkeptField {
	var fields []podgroup.UnkeptField
	for _, part := range slices.Sorted(maps.Keys(owned.Unkept)) {
		for _, name := range slices.Sorted(maps.Keys(owned.Unkept[part])) {
			if part == "spec" && (name == s.kind.Optional || s.isPlaceholder(name, owned.Asked[name])) {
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
	s.noteUnkept(owned, unkept, want)
	if !hasRecord(stored.object) {
		if err := s.view.keepStripped(stored, owned); err != nil {
			return podgroup.WriteResult{}, err
		}
	} else if isNews {
		noted, err := s.patch(ctx, stored, owned.writeTo)
		if apierrors.IsConflict(err) && len(owned.Asked) > 0 {
			// The conflict stands, so that the caller looks at what the other writer did.
			err = cmp.Or(s.noteAfterConflict(ctx, stored, owned), err)
		}
		if err != nil {
			return podgroup.WriteResult{}, err
		}
		stored = noted
		s.log(ctx, "Recorded the fields of a pod group that the server does not keep", stored.object)
	}
	result := s.settle(group, stored, owned)
	result.Changed = true
	return result, nil
}

// noteAfterConflict records a replaced queue or priority class on a group that someone, usually
// its scheduler, has written since. The next write would else undo the replacement as a stray edit.
func (s *Store[Spec, Status]) noteAfterConflict(ctx context.Context, written *snapshot, owned *record) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := s.view.refresh(ctx, keyOf(written.object))
		if err != nil || stored == nil || stored.uid != written.uid {
			return err
		}
		held := recordOf(stored.object)
		if held == nil || held.Digest != owned.Digest {
			return nil
		}
		held.Unkept, held.Asked = owned.Unkept, owned.Asked
		_, err = s.patch(ctx, stored, held.writeTo)
		return err
	})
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
