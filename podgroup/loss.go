package podgroup

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/keys"
)

// tolerate returns an error unless a warning will do for settings that do not take effect.
// A required topology is never dropped: spread out, the gang may be too slow to be of use.
func (m *Manager) tolerate(spec *Spec, losses ...Warning) error {
	for _, loss := range losses {
		if loss.Field == keys.OwnedPath { // it is no setting of the job's
			continue
		}
		if m.options.Strict || loss.Feature == FeatureRequiredTopology || spec.CarriesRequiredTopology(loss.Feature) {
			return unsupported(loss)
		}
	}
	return nil
}

// refuseStart returns an error for the first warning with which a new job may not start.
func (m *Manager) refuseStart(warnings []Warning) error {
	for _, w := range warnings {
		if w.Reason == WarningInvalid {
			return invalid(field.Invalid(field.NewPath(w.Field), field.OmitValueType{}, w.Message))
		}
		if w.Reason == WarningIgnored && (m.options.Strict || w.Feature == FeatureRequiredTopology) {
			return unsupported(w)
		}
	}
	return nil
}

// dropUnsupported takes the settings that the backend lacks out of group, and returns them.
func (m *Manager) dropUnsupported(group *PodGroup) (losses []Warning, _ error) {
	for _, need := range m.lacking {
		if !need.usedBy(&group.Spec) {
			continue
		}
		loss := m.description.lacks(need.feature, need.field)
		if err := m.tolerate(&group.Spec, loss); err != nil {
			return nil, err
		}
		need.drop(&group.Spec)
		losses = append(losses, loss)
	}
	if m.stores || len(group.Labels)+len(group.Annotations) == 0 {
		return losses, nil
	}
	loss := m.description.lacks(FeatureStorage, "labels, annotations")
	return append(losses, loss), m.tolerate(&group.Spec, loss)
}

// lostInStorage returns the settings of a written group that the stored object lacks.
func lostInStorage(group *PodGroup) (losses []Warning) {
	for _, unkept := range group.Unkept {
		losses = append(losses, unkept.warning())
	}
	for _, need := range featureNeeds {
		if group.Spec.Adopted && need.feature.needsRoleNames() && need.usedBy(&group.Spec) {
			losses = append(losses, Warning{
				Reason: WarningUnsupported, Field: need.field, Feature: need.feature,
				Message: "not added to a group that was created without them, because its running pods may not name their roles",
			})
		}
	}
	return losses
}
