package store

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/keys"
)

// hiddenAnnotations are those of a group whose record the cache does not show, because a
// webhook strips it or a cache transform drops annotations. Without them, every pass would
// take the group over again.
// They are kept in memory, so each restart costs a read for each group, and with such a webhook a write too.
type hiddenAnnotations struct {
	uid    types.UID
	values map[string]string
}

func hasRecord(object *unstructured.Unstructured) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations", keys.Owned)
	return found
}

// noticeHidden compares a reply with the cache's copy. It runs under the lock.
func (v *view) noticeHidden(key types.NamespacedName, reply, cached *snapshot) {
	if reply == nil || cached == nil || reply.uid != cached.uid || hasRecord(cached.object) || !hasRecord(reply.object) {
		return
	}
	if reply.version == cached.version || v.hidden[key].uid == reply.uid {
		v.hidden[key] = hiddenAnnotations{reply.uid, reply.object.GetAnnotations()}
	}
}

// keepStripped remembers a record that the server did not store.
func (v *view) keepStripped(stored *snapshot, owned *record) error {
	object := stored.object.DeepCopy()
	if err := owned.writeTo(object); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.hidden[keyOf(object)] = hiddenAnnotations{stored.uid, map[string]string{keys.Owned: object.GetAnnotations()[keys.Owned]}}
	return nil
}

// unhidden returns the stored object, or a copy with its hidden annotations.
func (v *view) unhidden(stored *snapshot) (_ *unstructured.Unstructured, wasHidden bool) {
	v.mu.Lock()
	hidden, found := v.hidden[keyOf(stored.object)]
	v.mu.Unlock()
	if !found || hidden.uid != stored.uid {
		return stored.object, false
	}
	if hasRecord(stored.object) { // a reply
		return stored.object, true
	}
	annotations := maps.Clone(hidden.values)
	maps.Copy(annotations, stored.object.GetAnnotations())
	object := stored.object.DeepCopy()
	object.SetAnnotations(annotations)
	return object, true
}
