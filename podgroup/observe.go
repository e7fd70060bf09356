package podgroup

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// Observe reads a group whoever owns it, for a controller whose pods join a group
// that another controller ensures. It writes nothing, and needs [FeatureStorage]. A
// missing group delays, and one that Ensure refuses for a field that the server dropped is
// refused here too. Pass [WithoutDelay] once the gang has live pods, so that replacements
// are not held for admission again.
func (m *Manager) Observe(ctx context.Context, key types.NamespacedName, options ...EnsureOption) (Result, error) {
	if m.off {
		return m.offResult(), nil
	}
	var result Result
	group, err := m.backend.Get(ctx, GetRequest{Key: key})
	switch {
	case apierrors.IsNotFound(err):
		result.hold(ReasonGroupNotFound, fmt.Sprintf("waiting for pod group %s to be created", key.Name))
	case err != nil:
		result.fail(err)
		return result, err
	case group.DeletionTimestamp != nil:
		result.holdForTermination(group)
	default:
		result.Group, result.Status = group, group.Status
		result.quorum = quorum{size: group.Spec.MinMember, withoutSucceeded: !m.description.CountsSucceededPods}
		result.marker = marker{manager: m, group: group, anyRole: true}
		result.goAhead = combined(options).withoutDelay || !m.backend.DelayPodCreation(group)
		for _, unkept := range group.Unkept {
			if m.options.Strict || unkept.Feature == FeatureRequiredTopology {
				err := unsupported(unkept.warning())
				result.fail(err)
				return result, err
			}
			result.Warnings = append(result.Warnings, unkept.warning())
		}
		if owner := principalOwner(group); owner != nil {
			result.owner = owner.UID
		}
	}
	return result, nil
}
