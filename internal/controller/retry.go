package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
)

const (
	firstRetry = 2 * time.Second
	// longestRetry is a Job's own. A StatefulSet's is 16 minutes.
	longestRetry = time.Minute
	// retriesPerSecond is for all workloads together.
	retriesPerSecond = 1.5
)

// A retrySchedule is for one Job or StatefulSet.
type retrySchedule struct {
	due      time.Time
	interval time.Duration
}

// retry makes Jobs and StatefulSets try again to create their pods, as they do after any change of theirs. It
// returns when the next is due, or zero.
func (c *Controller) retry(ctx context.Context, creators []corev1.ObjectReference, n *note) (next time.Duration, _ error) {
	schedules := n.retries
	n.retries = nil
	if len(creators) == 0 {
		return 0, nil
	}
	n.retries = map[string]retrySchedule{}
	now := time.Now()
	next = longestRetry
	var errs []error
	for _, creator := range creators {
		schedule := schedules[creator.Name]
		if !now.Before(schedule.due) && c.retryBudget.Allow() {
			schedule.interval = min(max(2*schedule.interval, firstRetry), longestRetry)
			schedule.due = now.Add(schedule.interval)
			errs = append(errs, c.touch(ctx, creator))
		}
		n.retries[creator.Name] = schedule
		next = min(next, max(schedule.due.Sub(now), firstRetry))
	}
	return next, errors.Join(errs...)
}

// touch goes through the status, which no webhook sees.
func (c *Controller) touch(ctx context.Context, object corev1.ObjectReference) error {
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name}}
	target.SetGroupVersionKind(object.GroupVersionKind())
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, keys.RetriedAt, time.Now().UTC().Format(time.RFC3339))
	return client.IgnoreNotFound(c.client.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)))
}
