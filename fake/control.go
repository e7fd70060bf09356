package fake

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/podgroup"
)

var (
	pending  = podgroup.Status{State: podgroup.StatePending, Reason: podgroup.ReasonAwaitingAdmission, Message: "the test has not admitted the group"}
	admitted = podgroup.AdmittedStatus()
)

// Admit ends a group's delay, as a scheduler would.
func (b *Backend) Admit(key types.NamespacedName) error {
	return b.Edit(key, func(group *podgroup.PodGroup) { group.Status = admitted })
}

// Refuse makes a group pending for the given reason, as a scheduler would.
func (b *Backend) Refuse(key types.NamespacedName, reason podgroup.Reason, message string) error {
	return b.Edit(key, func(group *podgroup.PodGroup) {
		group.Status = podgroup.Status{State: podgroup.StatePending, Reason: reason, Message: message}
	})
}

// Edit changes a stored group as someone else would, and calls the watchers. A group
// with a deletion timestamp and no finalizer goes. edit must not call the backend.
func (b *Backend) Edit(key types.NamespacedName, edit func(*podgroup.PodGroup)) error {
	return b.transact(key, func(stored *entry) (*entry, error) {
		if stored == nil {
			return nil, apierrors.NewNotFound(resource, key.Name)
		}
		return stored.edited(edit), nil
	})
}

// A Verb is a kind of call.
type Verb string

// The calls that the backend records.
const (
	VerbCreate Verb = "create"
	VerbGet    Verb = "get"
	VerbUpdate Verb = "update"
	VerbDelete Verb = "delete"
	VerbList   Verb = "list"
)

// A Call is one use of the backend. An Update that changes nothing is none.
type Call struct {
	Verb Verb
	Key  types.NamespacedName
}

// Calls returns the calls so far, oldest first, those that failed included.
func (b *Backend) Calls() []Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.calls)
}

// Writes is [Backend.Calls] without the reads.
func (b *Backend) Writes() []Call {
	return slices.DeleteFunc(b.Calls(), func(call Call) bool { return call.Verb == VerbGet || call.Verb == VerbList })
}

// A Fault makes one call fail.
type Fault struct {
	Verb Verb
	Err  error
	// AfterWrite lets the write happen all the same, as when its reply is lost.
	AfterWrite bool
}

// Inject makes the next call with the fault's verb fail. Faults queue up.
func (b *Backend) Inject(fault Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults = append(b.faults, fault)
}

// record logs a call and returns its fault, if any.
func (b *Backend) record(call Call) Fault {
	b.calls = append(b.calls, call)
	i := slices.IndexFunc(b.faults, func(fault Fault) bool { return fault.Verb == call.Verb })
	if i < 0 {
		return Fault{}
	}
	fault := b.faults[i]
	b.faults = slices.Delete(b.faults, i, i+1)
	return fault
}

type watcher struct {
	ended  func() bool
	handle func(podgroup.Event)
}

// Watch implements [podgroup.Backend].
func (b *Backend) Watch(ctx context.Context, handler func(podgroup.Event)) error {
	if handler == nil {
		return fmt.Errorf("%w: handler must not be nil", podgroup.ErrInvalid)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers = append(b.watchers, watcher{ended: func() bool { return ctx.Err() != nil }, handle: handler})
	return nil
}

// transact stores what change returns, even with an error, and then calls the
// watchers without the lock, so that they may use the backend.
func (b *Backend) transact(key types.NamespacedName, change func(stored *entry) (*entry, error)) error {
	var before, after *entry
	var watchers []watcher
	var err error
	func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		before = b.groups[key]
		after, err = change(before)
		b.replace(key, before, after)
		b.watchers = slices.DeleteFunc(b.watchers, func(w watcher) bool { return w.ended() })
		watchers = slices.Clone(b.watchers)
	}()
	if before == after || (before != nil && after != nil && equality.Semantic.DeepEqual(before.group, after.group)) {
		return err
	}
	for _, w := range watchers {
		isOrphaned := after != nil && len(ownersOf(after, nil)) == 0
		w.handle(podgroup.Event{Key: key, Owners: ownersOf(after, before), Deleted: after == nil, Orphaned: isOrphaned, Echo: before == nil && err == nil})
	}
	return err
}

func (b *Backend) replace(key types.NamespacedName, before, after *entry) {
	if after != nil {
		b.groups[key] = after
		b.byPrefix.Add(key)
		delete(b.deleted, key)
	} else if before != nil {
		delete(b.groups, key)
		b.byPrefix.Remove(key)
		b.deleted[key] = before
	}
}

func ownersOf(versions ...*entry) []metav1.OwnerReference {
	var owners []metav1.OwnerReference
	for _, version := range versions {
		if version == nil {
			continue
		}
		for _, owner := range version.group.OwnerReferences {
			if !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return o.UID == owner.UID }) {
				owners = append(owners, *owner.DeepCopy())
			}
		}
	}
	return owners
}
