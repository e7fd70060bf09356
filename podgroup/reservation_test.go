package podgroup_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// whenAdmitted gives a test a job that reserves room, and a clock of its own.
func whenAdmitted(t *testing.T, test func(*life)) {
	synctest.Test(t, func(t *testing.T) {
		l := newLife(t, podgroup.FeatureAdmission, podgroup.FeatureMinResources, podgroup.FeatureUpdate)
		l.reconcile()
		must(t, l.backend.Admit(client.ObjectKeyFromObject(l.job)))
		test(l)
	})
}

func (l *life) stored() *podgroup.PodGroup {
	l.Helper()
	group, err := l.backend.Get(l.Context(), podgroup.GetRequest{Key: client.ObjectKeyFromObject(l.job)})
	must(l.T, err)
	return group
}

func (l *life) wantReservation(when string, want bool) {
	l.Helper()
	if total := l.stored().Spec.MinResources; (len(total) > 0) != want {
		l.Errorf("%s: the group reserves %v", when, total)
	}
}

func (l *life) reconcileAfter(wait time.Duration) podgroup.Result {
	l.reconcile()
	time.Sleep(wait)
	return l.reconcile()
}

func TestGangWithNoPodsKeepsItsReservationForAMinute(t *testing.T) {
	whenAdmitted(t, func(l *life) {
		if state := l.reconcileAfter(59 * time.Second); state.Status.Reason != podgroup.ReasonStalled || state.RequeueAfter != time.Second {
			l.Errorf("got %+v, and a requeue after %s", state.Status, state.RequeueAfter)
		}
		l.wantReservation("at first", true)
		if state := l.reconcileAfter(time.Second); state.DelayPodCreation() || state.Status.Reason != podgroup.ReasonAwaitingPods {
			l.Errorf("got %+v", state.Status)
		}
		l.wantReservation("after a minute", false)
		l.start().reconcile()
		l.wantReservation("with its pods", true)
	})
}

func TestGangThatGaveWayIsAdmittedAnew(t *testing.T) {
	whenAdmitted(t, func(l *life) {
		l.gang.Recovery = podgroup.RecoveryAfter(15 * time.Second)
		before := l.stored().UID
		l.reconcileAfter(15 * time.Second)
		l.wantReservation("while it backs off", false)
		state := l.reconcileAfter(15 * time.Second)
		l.wantReservation("afterwards", true)
		if l.stored().UID == before || !state.DelayPodCreation() || !state.RetryPodCreation() || l.stored().Annotations[keys.Recovery] != `{"attempts":1}` {
			l.Errorf("got %+v for %+v", state.Status, l.stored())
		}
	})
}

func TestLingeringPodKeepsNoRoomForOthers(t *testing.T) {
	for name, c := range map[string]struct {
		stop func(*life)
		want bool
	}{
		"finished":          {func(l *life) { l.gang.Finished = true }, false},
		"of an earlier run": {func(l *life) { l.gang.Run = "2" }, false},
		"suspended":         {func(l *life) { l.gang.Suspended = true }, true},
		"suspended, on a dead node": {func(l *life) {
			l.gang.Suspended = true
			l.pods[0].DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-time.Minute)))
		}, false},
	} {
		whenAdmitted(t, func(l *life) {
			l.gang.Run = "1"
			l.start().reconcile()
			l.pods[1].Status.Phase = corev1.PodSucceeded
			c.stop(l)
			l.reconcile()
			l.wantReservation(name, c.want)
		})
	}
}

func TestLeavingPodsKeepRoomOnlyForAGangThatCanReturn(t *testing.T) {
	for name, c := range map[string]struct {
		edit          func(*podgroup.Gang)
		isInSet, want bool
	}{
		"finished":                    {func(gang *podgroup.Gang) { gang.Finished = true }, false, false},
		"finished, in a set":          {func(gang *podgroup.Gang) { gang.Finished = true }, true, false},
		"of an earlier run":           {func(gang *podgroup.Gang) { gang.Run = "2" }, false, false},
		"of an earlier run, in a set": {func(gang *podgroup.Gang) { gang.Run = "2" }, true, false},
		"suspended":                   {func(gang *podgroup.Gang) { gang.Suspended = true }, false, true},
		"gone from its set":           {func(gang *podgroup.Gang) { gang.Name = "other" }, true, true},
	} {
		whenAdmitted(t, func(l *life) {
			l.gang.Name = l.job.Name
			l.gang.Run = "1"
			l.start().reconcile()
			for i := range l.pods {
				l.pods[i].DeletionTimestamp = new(metav1.NewTime(time.Now().Add(30 * time.Second)))
			}
			c.edit(&l.gang)
			if c.isInSet {
				_, err := l.gangs.ReconcileSet(l.Context(), l.job, []podgroup.Gang{l.gang}, podgroup.PodsOf(l.pods, "role"))
				must(l.T, err)
			} else {
				l.reconcile()
			}
			l.wantReservation(name, c.want)
		})
	}
}

func TestReservationIsFreedAfterARefusedWrite(t *testing.T) {
	whenAdmitted(t, func(l *life) {
		l.start().reconcile()
		l.gang.Finished = true
		refusal := errors.New("no answer")
		l.backend.Inject(fake.Fault{Verb: fake.VerbUpdate, Err: refusal})
		if _, err := l.try(); !errors.Is(err, refusal) {
			l.Errorf("got %v, and so no retry", err)
		}
		l.wantReservation("after the refusal", true)
		l.reconcile()
		l.wantReservation("after the retry", false)
	})
}

func TestGroupWithNoOwnerKeepsItsReservationForAMinute(t *testing.T) {
	for name, c := range map[string]struct{ isOurs, isClaimed, want bool }{
		"orphaned":     {isOurs: true},
		"restored":     {isOurs: true, isClaimed: true, want: true},
		"made by hand": {want: true},
	} {
		whenAdmitted(t, func(l *life) {
			must(l.T, l.gangs.Watch(l.Context(), func(podgroup.Event) {}))
			must(l.T, l.backend.Edit(client.ObjectKeyFromObject(l.job), func(group *podgroup.PodGroup) {
				group.OwnerReferences = nil
				if c.isOurs {
					group.Annotations = map[string]string{keys.Owned: "{}"}
				}
			}))
			time.Sleep(59 * time.Second)
			l.wantReservation(name+", at first", true)
			if c.isClaimed {
				_, err := l.gangs.Reconcile(l.Context(), l.job, l.gang, podgroup.PodsOf(l.pods, "role"), podgroup.ClaimOrphan())
				must(l.T, err)
			}
			time.Sleep(2 * time.Second)
			l.wantReservation(name, c.want)
		})
	}
}
