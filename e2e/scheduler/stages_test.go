package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/podgroup"
)

func (d *deployed) checksTotal() bool { return d.gangs.Describe().Has(podgroup.FeatureMinResources) }

func onVolcano(t *testing.T) *deployed {
	d := newDeployed(t, "volcano")
	d.install("replicas=1")
	return d
}

func TestJobSetStartsInSteps(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.leaderRunsAlone = true
		d.addRoom(3)
		d.submit(jobSets, "JobSet", `replicatedJobs: [
			{name: init, template: {spec: {parallelism: 1, completions: 1, template: POD}}},
			{name: launcher, dependsOn: [{name: init, status: Complete}], template: {spec: {parallelism: 1, completions: 1, template: SLOW}}},
			{name: workers, dependsOn: [{name: launcher, status: Ready}], template: {spec: {parallelism: 3, completions: 3, template: POD}}}]`)
		d.end(corev1.PodSucceeded, d.runs(1, 1)...)
		if d.scheduler.Backend == "volcano" {
			d.waits(0, 1)
		} else if !d.checksTotal() {
			d.stalls(1)
			d.says("role workers has 0 of 3 pods bound")
		}
		d.addRoom(1)
		d.end(corev1.PodSucceeded, d.runs(4, 1)...)
		d.finishes()
	})
}

func TestLeaderWorkerSetWhoseLeaderStartsFirst(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		const spec = "startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 3, workerTemplate: POD}"
		if d.scheduler.Backend == "scheduler-plugins" {
			// The plugin skips its check of the total if the group appears in the middle of the
			// leader's scheduling cycle. So there is no room until the group exists.
			d.submit(leaderWorkerSets, "LeaderWorkerSet", spec)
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
			d.submit(leaderWorkerSets, "LeaderWorkerSet", spec)
		}
		if d.scheduler.Backend == "volcano" || d.scheduler.Backend == "scheduler-plugins" { // they check the total
			d.waits(0, 1)
		} else {
			d.leaderRunsAlone = true
			d.stalls(1)
			d.says("role worker has 1 of 3 pods bound")
		}
		harness.Must(d.t, d.plugin().Run("why lws/"+d.object.GetName(), "").Want(plugin.ExitOK, "can never fit", "Only 2 of 3"))
		d.addRoom(1)
		d.runs(3, 1)
	})
}

func TestLeadersLeaveRoomForTheirWorkers(t *testing.T) {
	d := onVolcano(t)
	d.addRoom(8)
	d.submit(leaderWorkerSets, "LeaderWorkerSet", "replicas: 6, startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 4, workerTemplate: SLOW}")
	groups := map[string]int{}
	for _, pod := range d.settles(8, 6, podgroup.ReasonOverCapacity) {
		groups[d.groupOf(pod)]++
	}
	if len(groups) != 2 {
		t.Errorf("the running pods are in the groups %v, want two whole replicas", groups)
	}
}

func TestLaterJobDoesNotTakeTheRoomOfALaterStage(t *testing.T) {
	d := onVolcano(t)
	d.addRoom(4)
	d.submit(jobSets, "JobSet", `replicatedJobs: [{name: launcher, template: {spec: {template: SLOW}}},
		{name: workers, dependsOn: [{name: launcher, status: Ready}], template: {spec: {parallelism: 3, completions: 3, template: POD}}}]`)
	staged := d.object
	d.awaitRunning(1)
	d.submit("batch/v1", "Job", "parallelism: 3, template: POD")
	d.object = staged
	for _, pod := range d.runs(4, 2) {
		if pod.Labels["jobset.sigs.k8s.io/jobset-name"] == "" {
			t.Errorf("the later Job's pod %s runs", pod.Name)
		}
	}
}

func TestJobSetWithExclusivePlacementCountsItsFollowers(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.leaderRunsAlone = true
		rack := "example.com/rack-" + d.owner.Namespace
		set := d.manifest(jobSets, "JobSet", "replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: 3, completions: 3, template: POD}}}]")
		set.SetAnnotations(map[string]string{"alpha.jobset.sigs.k8s.io/exclusive-topology": rack})
		d.create(set)
		d.waits(0, 1) // coscheduling skips its check of the total if the group appears in the middle of a cycle
		d.addNode("a", map[string]string{rack: "a"}, 2)
		d.addNode("b", map[string]string{rack: "b"}, 2)
		if d.checksTotal() {
			d.waits(0, 1)
		} else {
			d.stalls(2)
			d.says("role a has 2 of 6 pods bound")
		}
		harness.Must(d.t, d.plugin().Run("why jobset/"+set.GetName(), "").Want(plugin.ExitOK, "can never fit", "Only 4 of 6"))
		d.addNode("a2", map[string]string{rack: "a"}, 1)
		d.addNode("b2", map[string]string{rack: "b"}, 1)
		d.runs(6, 1)
	})
}

func TestStatefulSetWithLocalVolumesStarts(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		namespace := d.owner.Namespace
		for i := range 3 {
			d.addRoom(1)
			volume := fmt.Sprint(namespace, "-", i)
			claim := fmt.Sprint("data-w-", i)
			apply(d.t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1}, accessModes: [ReadWriteOnce], local: {path: /data},
    claimRef: {namespace: %s, name: %s},
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[2]s-node-%[4]d]}]}]}}}}`, volume, namespace, claim, 3-i)
			bound := apply(d.t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: %s, name: %s, annotations: {pv.kubernetes.io/bind-completed: "yes"}},
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, volumeName: %s}}`, namespace, claim, volume)
			harness.Must(d.t, admin.Status().Patch(d.t.Context(), bound, client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Bound"}}`))))
		}
		set := d.manifest("apps/v1", "StatefulSet", statefulSetOf(3)+
			", volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}]")
		set.SetName("w")
		d.create(set)
		d.runs(3, 1)
	})
}

func TestJobSetWithAPoolForEachJobStarts(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		for i := range 2 {
			d.addNode(fmt.Sprint("pool-", i), map[string]string{"alpha.jobset.sigs.k8s.io/namespaced-job": fmt.Sprint(d.owner.Namespace, "_w-a-", i)}, 2)
		}
		set := d.manifest(jobSets, "JobSet", "replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: 2, completions: 2, template: POD}}}]")
		set.SetName("w")
		set.SetAnnotations(map[string]string{"alpha.jobset.sigs.k8s.io/exclusive-topology": "pool", "alpha.jobset.sigs.k8s.io/node-selector": "true"})
		d.create(set)
		d.runs(4, 1)
	})
}

func TestLeaderWorkerSetWithAPoolForEachSubgroupStarts(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		pool := "example.com/pool-" + d.owner.Namespace
		d.addNode("a", map[string]string{pool: "a"}, 2)
		d.addNode("b", map[string]string{pool: "b"}, 2)
		set := d.manifest(leaderWorkerSets, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 4, subGroupPolicy: {subGroupSize: 2}, workerTemplate: POD}")
		set.SetAnnotations(map[string]string{"leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology": pool})
		d.create(set)
		d.runs(4, 1)
	})
}

func TestDriverWhoseExecutorsWaitIsNotScheduled(t *testing.T) {
	t.Parallel()
	for _, scheduler := range harness.Storing() {
		t.Run(scheduler.Backend, func(t *testing.T) {
			needLocal(t, scheduler.Backend)
			j := newJob(t, scheduler.Backend, 1)
			j.addNode("node", nil, 3)
			j.awaitBound(1)
			executors := harness.Role("executor", 2, j.room)
			executors.Late = true
			executors.Template.Spec.NodeSelector = map[string]string{"pool": j.owner.Namespace}
			j.gang.Roles = append(j.gang.Roles, executors)
			connection, _ := harness.Connect(t, restConfig, j.owner.Namespace)
			j.gangs = harness.Manager(t, harness.Backend(t, connection, scheduler.Backend), podgroup.Options{})
			if status := j.awaitWaiting(podgroup.ReasonStalled, 1); !strings.Contains(status.Message, "role executor has 0 of 2 pods bound") {
				t.Errorf("got %+v", status)
			}
			j.addNode("pool", executors.Template.Spec.NodeSelector, 2)
			j.awaitBound(3)
		})
	}
}

func TestRetiredExecutorKeepsItsRoom(t *testing.T) {
	needLocal(t, "volcano")
	j := newJob(t, "volcano", 1)
	executors := harness.Role("executor", 3, j.room)
	executors.Late = true
	j.gang.Roles = append(j.gang.Roles, executors)
	j.addNode("node", nil, 4)
	harness.Must(t, local.SetPodPhase(t.Context(), &j.awaitBound(4)[0], corev1.PodSucceeded))
	j.reconcile()

	other := newJob(t, "volcano", 1)
	other.gang.Roles[0] = harness.Role("worker", 1, j.room)
	other.awaitWaiting(podgroup.ReasonOverCapacity, 0)
}
