package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func TestRecordThatTheCacheHidesCostsOneReadAfterARestart(t *testing.T) {
	w := newWriter(t)
	w.hidesAnnotations, w.group.Spec.PriorityClassName, w.group.Annotations = true, "high", map[string]string{"ours": "1"}
	w.write("create")
	w.sync()
	w.edit(`{status: {phase: Running}}`)
	w.sync()
	if unkept := w.write("").Unkept; len(unkept) != 1 || unkept[0].Path != keys.OwnedPath {
		t.Errorf("got %v", unkept)
	}
	w.restart()
	w.write("list")
	w.write("")
	w.group.Spec.PriorityClassName, w.group.Annotations = "", nil
	w.write("patch")
	w.wantSpec(`{min: 2, shares: {worker: 2}}`)
	if annotations := w.live().GetAnnotations(); len(annotations) != 1 {
		t.Errorf("got the annotations %v", annotations)
	}
}

func TestEditedRecordLeadsToNoMoreThanTheStoreCouldHaveSet(t *testing.T) {
	for _, edit := range [][2]string{
		{`"v":1`, `"v":1,"unkept":{"spec":{}}`}, {`"v":1`, `"v":1,"required":["ghost"]`}, {`"spec":{`, `"spec":{"queue":{},`},
	} {
		w := newWriter(t)
		w.write("create")
		record := strings.Replace(w.live().GetAnnotations()[keys.Owned], edit[0], edit[1], 1)
		w.edit(`{metadata: {annotations: {` + keys.Owned + `: '` + record + `'}}, spec: {min: 1, queue: gold}}`)
		w.sync()
		stored, err := w.store.Get(t.Context(), podgroup.GetRequest{Key: testKey})
		if w.write("patch"); err != nil || len(stored.Unkept) > 0 {
			t.Errorf("%s: got %v and %v", record, err, stored.Unkept)
		}
		w.wantSpec(`{min: 2, shares: {worker: 2}, queue: gold}`)
	}
}

func TestOddAmountInOurFieldIsMended(t *testing.T) {
	for _, amount := range []string{"1e1.5", "1e-999999999", "1e999999999", strings.Repeat("9", 100_000)} {
		w := newWriter(t)
		w.group.Spec.MinResources = testjob.Amounts("cpu", "2")
		w.write("create")
		w.edit(`{spec: {total: {cpu: "` + amount + `"}}}`)
		w.sync()
		_, err := w.store.Get(t.Context(), podgroup.GetRequest{Key: testKey})
		w.must(err)
		w.write("patch")
		w.wantSpec(`{min: 2, shares: {worker: 2}, total: {cpu: "2"}}`)
	}
}

func TestStoppedCacheIsNotTrusted(t *testing.T) {
	w := newWriter(t)
	w.write("create")
	w.informer.stopped = true
	if _, err := w.store.Get(t.Context(), podgroup.GetRequest{Key: testKey}); !errors.Is(err, podgroup.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestStaleGetMakesNoRequestEvenInDoubt(t *testing.T) {
	w := newWriter(t)
	w.write("create")
	w.loseReply, w.group.Spec.MinMember = context.DeadlineExceeded, 3
	_, lost := w.try()
	w.requests = nil
	if _, err := w.store.Get(t.Context(), podgroup.GetRequest{Key: testKey, Stale: true}); lost == nil || err != nil || len(w.requests) > 0 {
		t.Errorf("got %v and the requests %v", err, w.requests)
	}
}

func TestReadsThatOverlapEachOtherEndADoubt(t *testing.T) {
	w := newWriter(t)
	w.loseReply = context.DeadlineExceeded
	_, _ = w.try()
	w.duringList = func() {
		w.duringList = nil
		_, err := w.store.Get(t.Context(), podgroup.GetRequest{Key: testKey})
		w.must(err)
	}
	w.write("list list")
	w.write("")
}

func TestOwnerOfAGroupThatTheCacheNeverShowsIsWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWriter(t)
		var wakes atomic.Int32
		w.must(w.store.Watch(t.Context(), func(podgroup.Event) { wakes.Add(1) }))
		w.write("create")
		w.must(w.server.Delete(t.Context(), w.live()))
		if time.Sleep(leadTrust + time.Second); wakes.Load() != 1 {
			t.Errorf("got %d wakes", wakes.Load())
		}
		w.write("list create")
	})
}

func TestResizeThatAWebhookUndoesIsNotRepeated(t *testing.T) {
	w := newWriter(t)
	w.write("create")
	w.afterPatch, w.requests = func(reply *unstructured.Unstructured) {
		_ = unstructured.SetNestedField(reply.Object, int64(2), "spec", "min")
	}, nil
	for range 3 {
		stored, err := w.store.Get(t.Context(), podgroup.GetRequest{Key: testKey})
		w.must(err)
		stored.Spec.MinMember = 1
		w.must(w.store.Resize(t.Context(), stored))
	}
	if len(w.requests) != 1 {
		t.Errorf("got the requests %v", w.requests)
	}
}

func TestQueueThatAWebhookChoseSurvivesAnInterruptedCreate(t *testing.T) {
	schedulerWritesFirst := func(w *writer) { w.afterCreate = func() { w.edit(`{status: {phase: Pending}}`) } }
	for name, c := range map[string]struct {
		queue     string
		interrupt func(*writer)
	}{
		"a conflict":                      {"team-a", schedulerWritesFirst},
		"a conflict, in the placeholder":  {"default", schedulerWritesFirst},
		"a lost reply in the placeholder": {"default", func(w *writer) { w.loseReply = context.DeadlineExceeded }},
	} {
		for _, sizes := range [][]int32{{2, 3}, {3}} {
			t.Run(fmt.Sprint(name, sizes), func(t *testing.T) {
				w := newWriter(t)
				w.group.Spec.Queue = c.queue
				w.mutateOnCreate = func(group *unstructured.Unstructured) {
					w.must(unstructured.SetNestedField(group.Object, "tenant", "spec", "queue"))
				}
				c.interrupt(w)
				if _, err := w.try(); err == nil {
					t.Fatal("the create was not interrupted")
				}
				w.restart()
				for _, size := range sizes {
					w.group.Spec.MinMember = size
					w.write(map[int32]string{2: "", 3: "patch"}[size])
					w.wantSpec(fmt.Sprintf(`{min: %d, shares: {worker: 2}, queue: tenant}`, size))
				}
				w.group.Spec.Queue = "team-b"
				w.write("patch")
				w.wantSpec(`{min: 3, shares: {worker: 2}, queue: team-b}`)
			})
		}
	}
}

func TestRefusedQueuesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r refusals
		tries, total := map[queueKey]int{}, 0
		for range 60 { // each has ten jobs, all in step
			for i := range 1000 {
				if key := (queueKey{"ml", fmt.Sprint(i % 100)}); r.standing(key) == nil {
					tries[key], total = tries[key]+1, total+1
					r.note(key, &podgroup.RefusedError{Err: errors.New("closed")})
				}
			}
			time.Sleep(10 * time.Second)
		}
		if least := slices.Min(slices.Collect(maps.Values(tries))); least < 3 || total > 600/2 {
			t.Errorf("got %d creates in ten minutes, and %d for one queue", total, least)
		}
		if r.note(queueKey{"other", "7"}, nil); r.standing(queueKey{"ml", "7"}) != nil {
			t.Error("a queue that has opened is still refused")
		}
	})
}
