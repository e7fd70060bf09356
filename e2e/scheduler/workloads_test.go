package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/cause"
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
		d.submit("jobset.x-k8s.io/v1alpha2", "JobSet", `failurePolicy: {maxRestarts: 1}, replicatedJobs: [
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
		d.submit("jobset.x-k8s.io/v1alpha2", "JobSet", "replicatedJobs: [{name: workers, template: {spec: {parallelism: 3, completions: 3, template: POD}}}]")
		pods := d.runs(3, 1)
		d.end(corev1.PodSucceeded, pods[0])
		d.runs(2, 1)
		harness.Must(d.t, admin.Delete(d.t.Context(), &pods[0]))
		d.end(corev1.PodFailed, pods[1])
		d.replaced(pods[:2])
		d.runs(2, 1)
	})
}

func TestJobSetStartsInSteps(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(3)
		d.submit("jobset.x-k8s.io/v1alpha2", "JobSet", `replicatedJobs: [
			{name: init, template: {spec: {parallelism: 1, completions: 1, template: POD}}},
			{name: launcher, dependsOn: [{name: init, status: Complete}], template: {spec: {parallelism: 1, completions: 1, template: POD}}},
			{name: workers, dependsOn: [{name: launcher, status: Ready}], template: {spec: {parallelism: 3, completions: 3, template: POD}}}]`)
		d.end(corev1.PodSucceeded, d.runs(1, 1)...)
		d.waits(1, 2)
		d.addRoom(1)
		d.end(corev1.PodSucceeded, d.runs(4, 2)...)
		d.finishes()
	})
}

func TestLeaderWorkerSetScalesRollsAndRecreates(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(8)
		d.submit("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "replicas: 2, leaderWorkerTemplate: {size: 3, leaderTemplate: POD, workerTemplate: POD}")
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

func TestLeaderWorkerSetWhoseLeaderStartsFirst(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		const spec = "startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 3, workerTemplate: POD}"
		if d.scheduler.Backend == "scheduler-plugins" {
			// The plugin skips its check of the total if the group appears in the middle of the
			// leader's scheduling cycle. So there is no room until the group exists.
			d.submit("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)
			d.waits(0, 1)
			d.addRoom(2)
			harness.Eventually(d.t, func() error {
				conditions := d.live()[0].Status.Conditions
				return harness.Unless(slices.ContainsFunc(conditions, func(condition corev1.PodCondition) bool {
					gap := cause.DumpedAmounts(condition.Message)[d.room]
					return gap.Value() == 1
				}), "the leader was not refused for the lack of one pod's room: %v", conditions)
			})
		} else {
			d.addRoom(2)
			d.submit("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)
		}
		if d.scheduler.Backend == "volcano" || d.scheduler.Backend == "scheduler-plugins" { // they check the total
			d.waits(0, 1)
		} else {
			d.leaderRunsAlone = true
			d.waits(1, 1)
		}
		d.addRoom(1)
		d.runs(3, 1)
	})
}
