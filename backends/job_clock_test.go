package backends_test

import (
	"testing"
	"testing/synctest"
	"time"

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

func (j *job) addDriver() {
	j.gang.Roles = append(j.gang.Roles, testjob.Role("leader", 1, "cpu", "1"))
	j.gang.Roles[0].Late = true
}

// stickBetweenStages leaves the leader running, and the workers waiting.
func (j *job) stickBetweenStages() {
	leader := j.create("leader", 1)[0]
	bind(leader)
	makeReady(leader)
	refuse(j.create("worker", 4)...)
}
