package kai

import (
	"context"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

var awaitedPods = regexp.MustCompile(`Waiting for (\d+) pods(?: for SubGroup ([^,]+))?,`)

// Acknowledged goes by the event for a gang that is short of pods, which names the minimum of each role that
// is. It needs the RBAC permission to list events.
func (b *backend) Acknowledged(ctx context.Context, group *podgroup.PodGroup, updated time.Time) (bool, error) {
	var events corev1.EventList
	err := b.Cluster().GetAPIReader().List(ctx, &events, client.InNamespace(group.Namespace),
		client.MatchingFields{"involvedObject.uid": string(group.UID), "reason": "NotReady"})
	return slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
		return !event.LastTimestamp.Time.Before(updated) && namesMinimums(event.Message, &group.Spec)
	}), err
}

func namesMinimums(message string, spec *podgroup.Spec) bool {
	named := awaitedPods.FindAllStringSubmatch(message, -1)
	for _, match := range named {
		minimum := spec.MinMember
		if role := spec.Role(match[2]); role != nil {
			minimum = role.MinMember
		}
		if cause.Number(match[1]) != int(minimum) {
			return false
		}
	}
	return len(named) > 0
}
