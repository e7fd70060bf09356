package store

import (
	"k8s.io/apimachinery/pkg/types"
)

// An attempt is a change of one group. One that the server has refused as immutable, or that a
// webhook has undone, is futile, and is not sent again.
type attempt struct {
	uid    types.UID
	digest string
}

// futileWrites are the last such attempts on a group. A refused update can be followed by a resize.
type futileWrites struct {
	update  attempt
	refusal error
	resize  attempt
}

func (v *view) futileWritesOf(key types.NamespacedName) futileWrites {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.futile[key]
}

func (v *view) noteRefusedUpdate(key types.NamespacedName, update attempt, refusal error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.futile[key] = futileWrites{update: update, refusal: refusal, resize: v.futile[key].resize}
}

func (v *view) noteUndoneResize(key types.NamespacedName, resize attempt) {
	v.mu.Lock()
	defer v.mu.Unlock()
	writes := v.futile[key]
	writes.resize = resize
	v.futile[key] = writes
}
