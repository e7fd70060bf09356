package schedulerplugins

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/podgroup"
)

// nudgesIn lets gangs of two pods ask every ten seconds, and counts their turns.
func nudgesIn(p *pacer, gangs int, duration time.Duration) (nudges int) {
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(10 * time.Second) {
		for i := range gangs {
			if _, due := p.takeTurn(&podgroup.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Spec: podgroup.Spec{MinMember: 2}}); due {
				nudges++
			}
		}
	}
	return nudges
}

func TestOneNudgeServesEveryGangAndALargerBacklogGetsFewer(t *testing.T) {
	for gangs, want := range map[int]int{1: 60, 50: 60, 1000: 4, 10_000: 1} {
		synctest.Test(t, func(t *testing.T) {
			if got := nudgesIn(newPacer(), gangs, 10*time.Minute); got != want {
				t.Errorf("%d gangs: got %d nudges in ten minutes, want %d", gangs, got, want)
			}
		})
	}
}

func TestPaceRecoversWhenTheBacklogHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer()
		nudgesIn(p, 4000, time.Minute)
		nudgesIn(p, 1, 3*time.Minute)
		if got := nudgesIn(p, 1, time.Minute); got != 6 || len(p.waiting) != 1 {
			t.Errorf("got %d nudges in a minute, with %d gangs remembered", got, len(p.waiting))
		}
	})
}

func TestAnyWriteOfAGroupCountsAsANudge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer()
		_, _ = p.wrote(podgroup.WriteResult{Changed: true}, nil)
		if got := nudgesIn(p, 1, time.Second); got != 0 {
			t.Errorf("got %d nudges", got)
		}
	})
}
