package backends_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
)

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

func TestGrowthIsNoStallAfterARestartWithNoTimeout(t *testing.T) {
	startInStages := func(j *job) {
		j.stickBetweenStages()
		bind(j.pods[1:]...)
	}
	for name, c := range map[string]struct {
		start  func(*job)
		isSeen bool
	}{
		"it grew just before":         {start: (*job).start, isSeen: true},
		"it grew meanwhile":           {start: (*job).start},
		"its second stage grew":       {start: func(j *job) { j.addLateWorkers(); startInStages(j) }},
		"its driver's executors grew": {start: func(j *job) { j.addDriver(); startInStages(j) }},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, storing, func(j *job) {
				j.gang.Recovery = podgroup.Recovery{}
				c.start(j)
				j.reconcile()
				j.gang.Roles[0].Replicas = 6
				if c.isSeen {
					j.reconcile()
				}
				j.restartOperator()
				refuse(j.create("worker", 2)...)
				if state, _ := j.follow(time.Minute); state.Status.Reason == podgroup.ReasonStalled {
					j.Errorf("got %+v", state.Status)
				}
				j.pods = slices.Delete(j.pods, 1, 2)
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
