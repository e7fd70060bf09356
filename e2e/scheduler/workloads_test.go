package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

func TestJobRunsInWaves(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(2)
		const spec = "parallelism: 3, completions: 7, template: POD"
		d.declare(spec)
		d.waits(0, 1)
		d.awaitUnschedulable(3)
		d.addRoom(1)
		d.end(corev1.PodSucceeded, d.runs(3, 1)...)
		d.runs(3, 1)
		d.declare(spec + ", suspend: true")
		d.settles(0, 0, podgroup.ReasonSuspended)
		d.declare(spec + ", suspend: false")
		d.end(corev1.PodSucceeded, d.runs(3, 1)...)
		d.end(corev1.PodSucceeded, d.runs(1, 1)...)
		d.finishes()
	})
}

func TestJobSetRestartsAfterAFailure(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(4)
		d.submit(jobSets, "JobSet", `failurePolicy: {maxRestarts: 1}, replicatedJobs: [
			{name: driver, template: {spec: {parallelism: 1, completions: 1, backoffLimit: 0, template: POD}}},
			{name: workers, replicas: 2, template: {spec: {parallelism: 2, completions: 2, backoffLimit: 0, template: POD}}}]`)
		d.waits(0, 1)
		d.addRoom(1)
		first := d.runs(5, 1)
		d.end(corev1.PodSucceeded, first[0])
		d.end(corev1.PodFailed, first[4])
		d.replaced(first)
		d.end(corev1.PodSucceeded, d.runs(5, 1)...)
		d.finishes()
	})
}

func TestJobSetGetsAReplacementAfterItsSucceededPodsAreDeleted(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(3)
		d.submit(jobSets, "JobSet", "replicatedJobs: [{name: workers, template: {spec: {parallelism: 3, completions: 3, template: POD}}}]")
		d.replacesAPodOnceASucceededOneIsGone()
	})
}

func TestLeaderWorkerSetScalesRollsAndRecreates(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(8)
		d.submit(leaderWorkerSets, "LeaderWorkerSet", "replicas: 2, leaderWorkerTemplate: {size: 3, leaderTemplate: POD, workerTemplate: POD}")
		d.runs(6, 2)
		harness.Eventually(d.t, func() error { // LeaderWorkerSet's own counts may still be catching up
			version := d.object.GetResourceVersion()
			for range 3 {
				d.runs(6, 2)
				time.Sleep(time.Second)
			}
			return harness.Unless(d.object.GetResourceVersion() == version, "the two controllers keep rewriting the status")
		})
		d.patch(`{"spec":{"replicas":3}}`)
		d.waits(6, 3)
		d.patch(`{"spec":{"replicas":2}}`)
		roll := func(surge int) {
			d.t.Helper()
			old := d.runs(6, 2)
			d.patch(fmt.Sprintf(`{"spec":{"rolloutStrategy":{"rollingUpdateConfiguration":{"maxSurge":%d,"maxUnavailable":%d}},
				"leaderWorkerTemplate":{"workerTemplate":{"metadata":{"labels":{"surge":"%[1]d"}}}}}}`, surge, 1-surge))
			d.replaced(old)
		}
		roll(0)
		d.runs(6, 2)
		d.addRoom(1)
		roll(1)

		// The whole replica comes back under the same names.
		replica := d.runs(6, 2)[:3]
		d.deleteWorker(&replica[1], &replica[0])
		d.replaced(replica)
		d.runs(6, 2)
		d.patch(`{"spec":{"replicas":0}}`)
		d.settles(0, 0, podgroup.ReasonNotRequired)
	})
}

func TestJobSetGetsAReplacementAfterAJobWithNoCompletionsIsGone(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(3)
		d.submit(jobSets, "JobSet", `replicatedJobs: [{name: setup, template: {spec: {template: POD}}},
			{name: workers, template: {spec: {parallelism: 2, completions: 2, template: POD}}}]`)
		d.replacesAPodOnceASucceededOneIsGone()
	})
}

func TestJobSetWhoseJobsSucceedEarlyKeepsItsGroup(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(6)
		d.submit(jobSets, "JobSet", `replicatedJobs: [{name: a, replicas: 3,
			template: {spec: {parallelism: 2, completions: 2, successPolicy: {rules: [{succeededIndexes: "0"}]}, template: POD}}}]`)
		pods := d.runs(6, 1)
		d.end(corev1.PodSucceeded, pods[0], pods[2])
		d.runs(2, 1)
	})
}

func TestJobThatIsScaledBelowItsDoneIndexesKeepsItsGroup(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(4)
		d.submit("batch/v1", "Job", "completionMode: Indexed, parallelism: 4, completions: 4, template: POD")
		d.end(corev1.PodSucceeded, d.runs(4, 1)[2:]...)
		d.runs(2, 1)
		d.patch(`{"spec":{"parallelism":2,"completions":2}}`)
		d.runs(2, 1)
	})
}

func TestCanaryOfAStatefulSetIsBound(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(6)
		d.submit("apps/v1", "StatefulSet", statefulSetOf(4))
		old := d.runs(4, 1)
		d.patch(fmt.Sprintf(`{"spec":{"updateStrategy":{"rollingUpdate":{"partition":3}},
			"template":{"spec":{"containers":[{"name":"main","image":"main","resources":{"limits":{%q:2}}}]}}}}`, d.room))
		d.replaced(old[3:])
		d.runs(4, 1)
		if total := d.storedSpec().MinResources; len(total) > 0 && new(total[d.room]).Value() != 5 {
			d.t.Errorf("got the total %v, want 5", total)
		}
		harness.Must(d.t, admin.Delete(d.t.Context(), &old[0]))
		d.replaced(old[:1])
		d.runs(4, 1)
	})
}

// replacesAPodOnceASucceededOneIsGone is for a gang of three pods.
func (d *deployed) replacesAPodOnceASucceededOneIsGone() {
	d.t.Helper()
	pods := d.runs(3, 1)
	d.end(corev1.PodSucceeded, pods[0])
	d.runs(2, 1)
	harness.Must(d.t, admin.Delete(d.t.Context(), &pods[0]))
	d.end(corev1.PodFailed, pods[1])
	d.replaced(pods[:2])
	d.runs(2, 1)
}
