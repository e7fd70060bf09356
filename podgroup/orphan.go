package podgroup

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/stall"
)

// An orphanWatch frees the room that groups without an owner reserve. No reconcile leads to those.
type orphanWatch struct {
	manager *Manager
	// awaited has the keys of the groups for which a goroutine runs.
	awaited sync.Map
}

func (o *orphanWatch) note(ctx context.Context, event Event) {
	m := o.manager
	if !event.Orphaned || !m.description.Has(FeatureAdmission) {
		return
	}
	if _, isAwaited := o.awaited.LoadOrStore(event.Key, true); isAwaited {
		return
	}
	go func() {
		defer o.awaited.Delete(event.Key)
		// The wait is for a restore from a backup, whose job takes its group back. It ends only with ctx.
		_ = wait.PollUntilContextCancel(ctx, stall.IdleReservation, false, func(ctx context.Context) (bool, error) {
			err := m.freeOrphan(ctx, event.Key)
			if err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Could not free the room of a pod group that has no owner", "podGroup", event.Key)
			}
			return err == nil, nil
		})
	}()
}

func (m *Manager) freeOrphan(ctx context.Context, key types.NamespacedName) error {
	group, err := m.backend.Get(ctx, GetRequest{Key: key})
	if err != nil || len(group.OwnerReferences) > 0 || group.Annotations[keys.Owned] == "" || !m.reserves(group) {
		return client.IgnoreNotFound(err)
	}
	operation, err := m.resize(ctx, withoutReservation(*group))
	m.count("release", operation, err)
	return err
}
