package store

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/podgroup"
)

var testKey = types.NamespacedName{Namespace: "ml", Name: "job"}

func version(uid types.UID, resourceVersion int) *unstructured.Unstructured {
	object := api{}.newObject(testKey)
	object.SetUID(uid)
	object.SetResourceVersion(strconv.Itoa(resourceVersion))
	return object
}

// These are orders of replies and events that a real server produces too rarely for a test.
func TestViewOrdersRepliesAndEvents(t *testing.T) {
	const doubt, none = "in doubt", "none"
	reply := func(v *view, object *unstructured.Unstructured, meanwhile func()) {
		_, _ = v.track(testKey, nil, func() (knowledge, error) {
			meanwhile()
			return knowledge{group: v.snapshotOf(object), asOf: object.GetResourceVersion()}, nil
		})
	}
	nothing := func() {}
	for name, c := range map[string]struct {
		history func(*view)
		want    string
		leads   int
	}{
		"older events do not undo a write": {want: "10", leads: 1, history: func(v *view) {
			reply(v, version("b", 10), nothing)
			v.deliver(version("a", 8), sighting{})
			v.deliver(version("a", 9), sighting{deleted: true})
		}},
		"the write's own event ends the lead": {want: "10", history: func(v *view) {
			reply(v, version("a", 10), nothing)
			v.deliver(version("a", 10), sighting{})
		}},
		"a deletion overtakes the reply to the create": {want: none, history: func(v *view) {
			reply(v, version("a", 10), func() {
				v.deliver(version("a", 10), sighting{})
				v.deliver(version("a", 11), sighting{deleted: true})
			})
		}},
		"a relist reports a deletion with an old version": {want: none, history: func(v *view) {
			v.deliver(version("a", 5), sighting{})
			reply(v, version("a", 10), nothing)
			v.deliver(version("a", 5), sighting{deleted: true})
		}},
		"a status write from before our delete does not revive the group": {want: none, leads: 1, history: func(v *view) {
			v.deliver(version("a", 5), sighting{})
			_, _ = v.track(testKey, nil, func() (knowledge, error) { return knowledge{asOf: "5", deleted: "a"}, nil })
			v.deliver(version("a", 6), sighting{})
		}},
		"overlapping requests": {want: doubt, leads: 1, history: func(v *view) {
			reply(v, version("a", 10), func() { reply(v, version("a", 11), nothing) })
		}},
		"a lost reply": {want: doubt, leads: 1, history: func(v *view) {
			_, _ = v.track(testKey, nil, func() (knowledge, error) { return knowledge{}, context.DeadlineExceeded })
			v.deliver(version("a", 5), sighting{})
		}},
		"a reply that the cache does not confirm is checked": {want: doubt, leads: 1, history: func(v *view) {
			reply(v, version("a", 10), nothing)
			time.Sleep(leadTrust)
		}},
		"and in the end forgotten": {want: none, history: func(v *view) {
			reply(v, version("a", 10), nothing)
			time.Sleep(leadLifetime + time.Second)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v := newView(api{}, func(*unstructured.Unstructured) state { return state{} }, func(*snapshot) *podgroup.PodGroup { return nil })
				c.history(v)
				got := none
				if found, sure := v.peek(testKey); !sure {
					got = doubt
				} else if found != nil {
					got = found.version
				}
				if got != c.want || len(v.ahead) != c.leads {
					t.Errorf("got %s with %d leads, want %s with %d", got, len(v.ahead), c.want, c.leads)
				}
			})
		})
	}
}
