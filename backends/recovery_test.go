package backends_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func TestStalledGangGivesWayInTheTimeOfItsKind(t *testing.T) {
	t.Run("it was whole", func(t *testing.T) {
		onEach(t, backends.Names(), func(j *job) {
			j.startAndLose()
			j.wantToGiveWayAfter(30 * time.Minute)
		})
	})
	t.Run("it has never been whole", func(t *testing.T) {
		onEach(t, backends.Names(), func(j *job) {
			j.addLateWorkers()
			j.stickBetweenStages()
			j.wantToGiveWayAfter(5 * time.Minute)
		})
	})
	t.Run("only its driver runs", func(t *testing.T) {
		onEach(t, backends.Names(), func(j *job) {
			j.addDriver()
			j.stickBetweenStages()
			j.wantToGiveWayAfter(5 * time.Minute)
		})
	})
	t.Run("it was whole, and its leader is no longer Ready", func(t *testing.T) {
		onEach(t, storing, func(j *job) {
			j.addLateWorkers()
			j.stickBetweenStages()
			bind(j.pods[1:]...)
			j.reconcile()
			j.pods = j.pods[:4]
			j.pods[0].Status.Conditions = nil
			j.wantToGiveWayAfter(30 * time.Minute)
		})
	})
	t.Run("its pods cannot all be created", func(t *testing.T) {
		onEach(t, backends.Names(), func(j *job) {
			j.create("worker", 3)
			j.wantToGiveWayAfter(time.Minute)
		})
	})
}

func TestClockAndBackOffOutliveTheOperator(t *testing.T) {
	onEach(t, storing, func(j *job) {
		j.addLateWorkers()
		for _, minutes := range []int{1, 2, 4, 8, 16, 16} {
			longest := time.Duration(minutes) * time.Minute
			j.stickBetweenStages()
			j.follow(2 * time.Minute)
			j.restartOperator()
			j.wantToGiveWayAfter(3 * time.Minute)
			j.restartOperator()
			if took := j.backOff(); took > longest || took < longest*3/4 {
				j.Fatalf("got a back-off of %s, want a little less than %s", took, longest)
			}
			j.restartOperator()
		}
		j.stickBetweenStages()
		bind(j.pods[1:]...)
		j.reconcile()
		j.pods = j.pods[:4]
		j.wantToGiveWayAfter(30 * time.Minute)
		if took := j.backOff(); took > time.Minute {
			j.Errorf("got a back-off of %s for a gang that has been whole since", took)
		}
	})
}

func TestEndingIsFinished(t *testing.T) {
	onEach(t, storing, func(j *job) {
		j.startAndLose()
		j.wantToGiveWayAfter(30 * time.Minute)
		bind(j.pods...) // it looks mended
		time.Sleep(10 * time.Minute)
		j.gang.Recovery = podgroup.Recovery{}
		j.restartOperator()
		if state := j.reconcile(); !state.GiveWay() || !state.MustEnd(j.pods[0]) {
			j.Errorf("got %+v", state.Status)
		}
		time.Sleep(6 * time.Minute)
		if state := j.reconcile(); state.GiveWay() || state.DelayPodCreation() {
			j.Errorf("pods that cannot be ended got %+v", state.Status)
		}
	})
}

func TestYoungerGangStaysAwayWhileAnOlderOneIsStalled(t *testing.T) {
	onEach(t, storing, func(older *job) {
		older.addLateWorkers()
		younger := *older
		younger.owner = testjob.New("younger")
		younger.owner.UID += "-2"
		younger.stickBetweenStages()
		younger.follow(4 * time.Minute)
		older.owner.CreationTimestamp = metav1.Unix(1, 0)
		older.stickBetweenStages()
		older.reconcile()
		younger.wantToGiveWayAfter(time.Minute)
		younger.pods = nil
		if state, _ := younger.follow(3 * time.Minute); !state.DelayPodCreation() {
			older.Errorf("got %+v", state.Status)
		}
		bind(older.pods[1:]...)
		older.reconcile()
		if took := younger.backOff(); took != 0 {
			older.Errorf("it waits for %s after the older one is whole", took)
		}
	})
}

func TestGangDoesNotGiveWayUntilThatIsStored(t *testing.T) {
	onEach(t, storing, func(j *job) {
		var refusal error
		j.intercept(interceptor.Funcs{Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			if refusal != nil {
				return refusal
			}
			return c.Patch(ctx, object, patch, options...)
		}})
		j.startAndLose()
		j.follow(29 * time.Minute)
		time.Sleep(time.Minute)
		refusal = errors.New("no answer")
		if state, err := j.gangs.Reconcile(j.Context(), j.owner, j.gang, podgroup.PodsOf(j.pods, "role")); err == nil || state.GiveWay() {
			j.Errorf("got %v and %+v", err, state.Status)
		}
		refusal = nil
		j.wantToGiveWayAfter(0)
	})
}

func TestSuspensionNeitherEndsNorProlongsABackOff(t *testing.T) {
	for name, c := range map[string]struct {
		suspension              time.Duration
		hasBackedOff, wantDelay bool
	}{
		"briefly, in the back-off": {10 * time.Second, true, true},
		"past the back-off":        {2 * time.Minute, true, false},
		"briefly, in the ending":   {10 * time.Second, false, true},
		"past the longest ending":  {time.Hour, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, storing, func(j *job) {
				j.startAndLose()
				j.wantToGiveWayAfter(30 * time.Minute)
				j.pods = nil
				if c.hasBackedOff {
					j.reconcile()
				}
				j.gang.Suspended = true
				j.follow(c.suspension)
				observed, err := j.gangs.Observe(j.Context(), client.ObjectKeyFromObject(j.owner))
				j.must(err)
				isKept := observed.Status.Reason == podgroup.ReasonGivingWay || observed.Status.Reason == podgroup.ReasonBackingOff
				if isKept != c.wantDelay {
					j.Errorf("while suspended, got %+v", observed.Status)
				}
				j.gang.Suspended = false
				if state := j.reconcile(); state.GiveWay() || state.DelayPodCreation() != c.wantDelay {
					j.Errorf("once resumed, got %+v", state.Status)
				}
			})
		})
	}
}

func TestPodOnADeadNodeBlocksNoRestartAndCountsForNone(t *testing.T) {
	onEach(t, storing, func(j *job) {
		j.startAndLose()
		j.wantToGiveWayAfter(30 * time.Minute)
		j.pods = j.pods[:1]
		j.pods[0].DeletionTimestamp = new(metav1.NewTime(time.Now().Add(30 * time.Second)))
		if state, _ := j.follow(3 * time.Minute); state.GiveWay() || state.DelayPodCreation() {
			j.Fatalf("got %+v", state.Status)
		}
		refuse(j.create("worker", 4)...)
		if state, _ := j.follow(31 * time.Minute); state.GiveWay() || state.Status.Reason == podgroup.ReasonStalled {
			j.Errorf("the new pods only wait, and got %+v", state.Status)
		}
	})
}

func TestPodThatIsHeldBackIsNotEndedAgain(t *testing.T) {
	onEach(t, storing, func(j *job) {
		j.startAndLose()
		j.wantToGiveWayAfter(30 * time.Minute)
		pod := &corev1.Pod{Spec: testjob.Template("cpu", "1").Spec}
		pod.Labels = map[string]string{"role": "worker"}
		j.restartOperator() // a webhook's replica knows only what is stored
		needsGate, err := j.gangs.AdmitPod(j.Context(), j.owner, j.gang, podgroup.PodsOf(j.pods, "role"), pod, "worker")
		j.must(err)
		j.pods = append(j.pods, pod)
		if state := j.reconcile(); !needsGate || !state.GiveWay() || state.MustEnd(pod) {
			j.Errorf("got %t and %+v", needsGate, state.Status)
		}
		j.pods = j.pods[4:]
		if state := j.reconcile(); state.GiveWay() || !state.HoldGates() || state.Status.Reason != podgroup.ReasonBackingOff {
			j.Errorf("got %+v", state.Status)
		}
	})
}

func TestOldestStalledGangGoesLast(t *testing.T) {
	onEach(t, storing, func(first *job) {
		first.addLateWorkers()
		var jobs []*job
		for i, namespace := range []string{"a", "a", "a", "b", "b", "c"} {
			j := *first
			j.owner = testjob.New(fmt.Sprint("job-", 9-i))
			j.owner.Namespace = namespace
			j.owner.UID += j.owner.UID[:i]
			j.owner.CreationTimestamp = metav1.Unix(int64(i+1), 0)
			j.stickBetweenStages()
			jobs = append(jobs, &j)
		}
		jobs[0].gang.Recovery = podgroup.RecoveryAfter(1000 * time.Hour) // it changes nothing for the others
		jobs[0].reconcile()
		jobs = jobs[1:]
		// Those that give way never finish doing so, as if others took their places again and again.
		gaveWay := make([]time.Duration, len(jobs))
		for start := time.Now(); slices.Contains(gaveWay, 0); time.Sleep(time.Minute) {
			for i, j := range jobs {
				if j.reconcile().GiveWay() && gaveWay[i] == 0 {
					gaveWay[i] = time.Since(start) / time.Minute
				}
			}
		}
		if want := []time.Duration{15, 5, 10, 5, 5}; !slices.Equal(gaveWay, want) {
			first.Errorf("they gave way after %d minutes, want %d", gaveWay, want)
		}
	})
}

func TestNegativeRecoveryIsInvalid(t *testing.T) {
	j := newJob(t, "native", podgroup.Options{})
	j.gang.Recovery.Start = -time.Second
	if refusal := j.reconcile().Refusal; !errors.Is(refusal, podgroup.ErrInvalid) || !strings.Contains(refusal.Error(), "recovery.start") {
		t.Errorf("got %v", refusal)
	}
}
