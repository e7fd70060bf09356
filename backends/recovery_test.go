package backends_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

var storing = []string{"volcano", "scheduler-plugins", "native", "kai"}

// onEach gives each backend a job of four workers that recovers as the controller's do, and a clock of its own.
func onEach(t *testing.T, names []string, test func(*job)) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				j := newJob(t, name, podgroup.Options{})
				j.gang = testjob.Gang(testjob.Role("worker", 4, "cpu", "1"))
				j.gang.Recovery = podgroup.DefaultRecovery()
				test(j)
			})
		})
	}
}

// follow reconciles only when the result asks for it, for so long or until the job must give way. It returns the time taken.
func (j *job) follow(limit time.Duration) (podgroup.Result, time.Duration) {
	j.Helper()
	start := time.Now()
	for {
		state := j.reconcile()
		left := limit - time.Since(start)
		if state.GiveWay() || left <= 0 {
			return state, time.Since(start)
		}
		if state.RequeueAfter == 0 {
			state.RequeueAfter = left
		}
		time.Sleep(min(state.RequeueAfter, left))
	}
}

func (j *job) wantToGiveWayAfter(want time.Duration) {
	j.Helper()
	if state, took := j.follow(24 * time.Hour); took != want || !state.DelayPodCreation() || !state.HoldGates() || state.Status.Reason != podgroup.ReasonGivingWay {
		j.Fatalf("got %+v after %s, want to give way after %s", state.Status, took, want)
	}
}

// backOff ends the pods, and returns how long their creation is delayed.
func (j *job) backOff() time.Duration {
	j.Helper()
	j.pods = nil
	start := time.Now()
	for state := j.reconcile(); state.DelayPodCreation(); state = j.reconcile() {
		if state.Status.Reason != podgroup.ReasonBackingOff || state.GiveWay() || state.RequeueAfter == 0 {
			j.Fatalf("got %+v", state)
		}
		time.Sleep(state.RequeueAfter)
	}
	return time.Since(start)
}

// startAndLose leaves the gang with one pod waiting.
func (j *job) startAndLose() {
	j.start()
	j.reconcile()
	j.pods = j.pods[1:]
	refuse(j.create("worker", 1)...)
}

func (j *job) addLateWorkers() {
	j.gang.Roles = append(j.gang.Roles, testjob.Role("leader", 1, "cpu", "1"))
	j.gang.Roles[0].After = after("leader", podgroup.UntilReady)
}

// stickBetweenStages leaves the leader running, and the workers waiting.
func (j *job) stickBetweenStages() {
	leader := j.create("leader", 1)[0]
	bind(leader)
	makeReady(leader)
	refuse(j.create("worker", 4)...)
}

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
			j.gang.Roles = append(j.gang.Roles, testjob.Role("leader", 1, "cpu", "1"))
			j.gang.Roles[0].Late = true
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

func TestHealthyGangIsNeverStalled(t *testing.T) {
	succeed := func(pods ...*corev1.Pod) {
		for _, pod := range pods {
			pod.Status.Phase = corev1.PodSucceeded
		}
	}
	for name, prepare := range map[string]func(*job){
		"it waits":            func(j *job) { refuse(j.create("worker", 4)...) },
		"it has no pods":      func(*job) {},
		"it finishes":         func(j *job) { j.start(); succeed(j.pods[:3]...) },
		"its pods are not up": func(j *job) { j.start() },
		"it is at its minimum": func(j *job) {
			j.gang.MinMember = new(int32(3))
			j.startAndLose()
		},
		"it grows": func(j *job) {
			j.start()
			j.reconcile()
			j.gang.Roles[0].Replicas = 8
			refuse(j.create("worker", 4)...)
		},
		"it grew while the operator was down": func(j *job) {
			j.start()
			j.reconcile()
			j.restartOperator()
			j.gang.Roles[0].Replicas = 8
		},
		"it grew before it had a timeout": func(j *job) {
			j.gang.Recovery = podgroup.Recovery{}
			j.start()
			j.restartOperator()
			j.gang.Roles[0].Replicas = 8
			j.gang.Recovery = podgroup.DefaultRecovery()
		},
		"its next wave waits": func(j *job) {
			j.gang.Roles[0].Remaining = new(int32(100))
			j.start()
			j.reconcile()
			succeed(j.pods[:2]...)
			refuse(j.create("worker", 2)...)
		},
		"a pod that has succeeded is deleted": func(j *job) {
			j.gang.Roles[0].Remaining = new(int32(100))
			j.start()
			j.reconcile()
			succeed(j.pods[0])
			refuse(j.create("worker", 1)...)
			j.pods = j.pods[1:]
		},
		"its leader loads": func(j *job) {
			j.addLateWorkers()
			bind(j.create("leader", 1)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, backends.Names(), func(j *job) {
				prepare(j)
				for range 2 {
					if state, _ := j.follow(31 * time.Minute); state.GiveWay() || state.Status.Reason == podgroup.ReasonStalled {
						j.Fatalf("got %+v", state.Status)
					}
					j.restartOperator()
				}
			})
		})
	}
}

func TestGangThatComesFurtherIsNotStalled(t *testing.T) {
	onEach(t, storing, func(j *job) {
		j.gang.Roles[0].Replicas = 20
		for range 20 {
			j.create("worker", 1)
			if state, _ := j.follow(50 * time.Second); state.GiveWay() {
				j.Fatalf("it gives way with %d pods", len(j.pods))
			}
		}
	})
}

func TestStallIsReportedWithNoTimeout(t *testing.T) {
	onEach(t, storing, func(j *job) {
		recorder := events.NewFakeRecorder(10)
		j.options.Recorder = recorder
		j.gang.Recovery = podgroup.Recovery{}
		j.restartOperator()
		j.startAndLose()
		state, _ := j.follow(31 * time.Minute)
		const want = "The gang has been stalled since 2000-01-01T00:00:00Z: it holds nodes for 3 pods, and needs 4 pods."
		if state.GiveWay() || state.Status.Reason != podgroup.ReasonStalled || !strings.HasPrefix(state.Status.Message, want) || strings.Contains(state.Status.Message, "gives way") {
			j.Errorf("got %+v", state.Status)
		}
		if len(recorder.Events) != 1 || <-recorder.Events != "Warning GangStalled "+want {
			j.Errorf("got %d more events", len(recorder.Events))
		}
		j.restartOperator()
		if again := j.reconcile(); !strings.HasPrefix(again.Status.Message, want) {
			j.Errorf("after a restart, got %+v", again.Status)
		}
		bind(j.pods...)
		if state := j.reconcile(); state.Status.Reason != podgroup.ReasonScheduled {
			j.Errorf("once mended, got %+v", state.Status)
		}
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

func TestGrowthIsNoStallAfterARestartWithNoTimeout(t *testing.T) {
	for name, isSeen := range map[string]bool{"it grew just before": true, "it grew meanwhile": false} {
		t.Run(name, func(t *testing.T) {
			onEach(t, storing, func(j *job) {
				j.gang.Recovery = podgroup.Recovery{}
				j.start()
				j.reconcile()
				j.gang.Roles[0].Replicas = 6
				if isSeen {
					j.reconcile()
				}
				j.restartOperator()
				refuse(j.create("worker", 2)...)
				if state, _ := j.follow(time.Minute); state.Status.Reason == podgroup.ReasonStalled {
					j.Errorf("got %+v", state.Status)
				}
				j.pods = j.pods[1:]
				if state, _ := j.follow(time.Minute); state.Status.Reason != podgroup.ReasonStalled {
					j.Errorf("with a pod lost, got %+v", state.Status)
				}
			})
		})
	}
}

func TestStalledGangIsToldWhenItGivesWay(t *testing.T) {
	onEach(t, storing, func(j *job) {
		j.startAndLose()
		if state, _ := j.follow(time.Minute); !strings.Contains(state.Status.Message, "gives way at 2000-01-01T00:30:00Z") {
			j.Errorf("got %+v", state.Status)
		}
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
