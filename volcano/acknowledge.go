package volcano

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/podgroup"
)

// Acknowledged goes by the condition of a gang that is short of pods, which names its minimum.
func (b *backend) Acknowledged(ctx context.Context, group *podgroup.PodGroup, updated time.Time) (bool, error) {
	stored, err := b.Get(ctx, podgroup.GetRequest{Key: group.Key(), Stale: true})
	if err != nil {
		return false, err
	}
	native, err := Object(stored)
	if err != nil {
		return false, err
	}
	minimum := fmt.Sprintf(" %d minAvailable", group.Spec.MinMember)
	return slices.ContainsFunc(native.Status.Conditions, func(condition v1beta1.PodGroupCondition) bool {
		return strings.Contains(condition.Message, minimum) && !condition.LastTransitionTime.Time.Before(updated)
	}), nil
}
