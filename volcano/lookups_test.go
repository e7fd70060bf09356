package volcano

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/podgroup"
)

// testLookups has the real budget. Each read takes some time, and finds a cause for every gang.
func testLookups(t *testing.T, took time.Duration) (_ *lookups, reads *atomic.Int32, woken *sync.Map) {
	made, err := New(nil, Options{})
	if err != nil {
		t.Fatal(err)
	}
	l, reads, woken := &made.(*backend).lookups, &atomic.Int32{}, &sync.Map{}
	l.wake = func(key types.NamespacedName) { woken.Store(key, true) }
	l.read = func(ctx context.Context, _ topic) (findings, error) {
		reads.Add(1)
		select {
		case <-time.After(took):
			return findings{"": {reason: podgroup.ReasonOverCapacity}}, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return l, reads, woken
}

// impatient wants an answer that is never older than a second.
func impatient(namespace, name string) question {
	group := &podgroup.PodGroup{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}}
	return question{topic{eventsIn: namespace}, group, func(finding) time.Duration { return time.Second }}
}

func TestTenThousandGangsCostAtMostTwoReadsASecond(t *testing.T) {
	for _, namespaces := range []int{1, 100} {
		synctest.Test(t, func(t *testing.T) {
			l, reads, _ := testLookups(t, 10*time.Millisecond)
			start, unanswered := time.Now(), 0
			for range 10 {
				unanswered = 0
				for i := range 10_000 {
					if found, _ := l.ask(context.Background(), t.Context(), impatient(fmt.Sprint(i%namespaces), fmt.Sprint(i))); found.reason == "" {
						unanswered++
					}
				}
				time.Sleep(10 * time.Second)
			}
			if seconds := time.Since(start).Seconds(); float64(reads.Load()) > 2*seconds || unanswered > 0 {
				t.Errorf("%d namespaces: %d reads in %.0f seconds, and %d gangs have no answer", namespaces, reads.Load(), seconds, unanswered)
			}
		})
	}
}

func TestSlowReadHoldsNoCallerAndWakesThoseWhoAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, reads, woken := testLookups(t, 30*time.Second)
		start := time.Now()
		for _, name := range []string{"first", "second"} {
			if _, err := l.ask(context.Background(), t.Context(), impatient("ml", name)); err == nil {
				t.Error("there is an answer before the read has ended")
			}
		}
		if waited := time.Since(start); waited > patience {
			t.Errorf("the callers waited for %s", waited)
		}
		time.Sleep(time.Minute)
		found, err := l.ask(context.Background(), t.Context(), impatient("ml", "second"))
		synctest.Wait()
		if _, ok := woken.Load(types.NamespacedName{Namespace: "ml", Name: "second"}); !ok || err != nil || found.reason == "" || reads.Load() != 1 {
			t.Errorf("woken: %t; got %+v and %v, after %d reads", ok, found, err, reads.Load())
		}
	})
}

func TestNewGangIsExplainedAheadOfABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _, woken := testLookups(t, time.Second)
		for i := range 100 {
			_, _ = l.ask(context.Background(), t.Context(), impatient(fmt.Sprint(i), "old"))
		}
		fresh := impatient("ml", "new")
		fresh.group.CreationTimestamp = metav1.Now()
		_, _ = l.ask(context.Background(), t.Context(), fresh)
		time.Sleep(3 * time.Second)
		if _, ok := woken.Load(fresh.group.Key()); !ok {
			t.Error("it has not been woken")
		}
	})
}

func TestCallerWithNoWatchWaitsForItsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _, _ := testLookups(t, time.Second)
		if found, err := l.ask(t.Context(), t.Context(), impatient("ml", "job")); found.reason == "" {
			t.Errorf("got no answer: %v", err)
		}
	})
}
