package store

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// isUncached is true on the cluster of a unit test, which expects to see its own edits at once.
func (v *view) isUncached() bool { return v.api.cluster != nil && v.api.cluster.GetCache() == nil }

// relist stands in for the informer.
func (v *view) relist(ctx context.Context) error {
	v.relisting.Lock()
	listedAt := time.Now()
	list, err := v.api.list(ctx, types.NamespacedName{}, &client.ListOptions{})
	if err != nil {
		v.relisting.Unlock()
		return err
	}
	v.mu.Lock()
	gone := maps.Clone(v.cached)
	v.mu.Unlock()

	var notices []func()
	for i := range list.Items {
		key := keyOf(&list.Items[i])
		delete(gone, key)
		notices = append(notices, v.takeIn(key, sighting{group: v.snapshotOfReply(&list.Items[i])}))
	}
	for key, last := range gone {
		notices = append(notices, v.takeIn(key, sighting{group: last, deleted: true}))
	}
	v.mu.Lock()
	// The list is newer than any reply, although a fake client's versions cannot show that.
	maps.DeleteFunc(v.ahead, func(_ types.NamespacedName, l *lead) bool { return l.writes+l.reads == 0 && !l.since.After(listedAt) })
	v.mu.Unlock()
	v.relisting.Unlock()
	for _, passOn := range notices { // a handler may read
		passOn()
	}
	return nil
}
