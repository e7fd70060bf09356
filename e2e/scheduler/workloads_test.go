package scheduler_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/examples/workloads/controller"
	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/podgroup"
)

const workloadsConfig = "../../examples/workloads/config/"

// A deployed workload runs under its real controller, and the example with the example's own role.
type deployed struct {
	*job
	scheduler harness.Scheduler
	object    *unstructured.Unstructured
	nodes     int
	// leaderRunsAlone allows a group to be partly bound.
	leaderRunsAlone bool
}

func onEachScheduler(t *testing.T, test func(*deployed)) {
	for _, scheduler := range harness.Storing() {
		t.Run(scheduler.Backend, func(t *testing.T) {
			needLocal(t, scheduler.Backend)
			d := &deployed{job: newJob(t, scheduler.Backend, 0), scheduler: scheduler}
			server, err := local.RegisterWebhooks(t.Context(), workloadsConfig+"webhook.yaml", d.owner.Namespace)
			harness.Must(t, err)
			text, err := os.ReadFile(workloadsConfig + "rbac.yaml")
			harness.Must(t, err)
			var role rbacv1.ClusterRole
			harness.Must(t, yaml.Unmarshal(text, &role))
			mgr := harness.ControllerManager(t, harness.User(t, local, role.Rules), d.owner.Namespace, func(options *ctrl.Options) {
				options.WebhookServer = webhook.NewServer(server)
			})
			harness.Must(t, controller.Setup(t.Context(), mgr, harness.Manager(t, harness.Backend(t, mgr, scheduler.Backend), podgroup.Options{})))
			harness.Run(t, mgr.Start)
			test(d)
		})
	}
}

// submit fills in each POD with a template of the job's room.
func (d *deployed) submit(apiVersion, kind, spec string) {
	d.t.Helper()
	pod := fmt.Sprintf("{metadata: {labels: {app: w}}, spec: {terminationGracePeriodSeconds: 0, RESTART containers: [{name: main, image: main, resources: {limits: {%s: 1}}}]}}", d.room)
	pod = strings.Replace(pod, "RESTART", map[bool]string{true: "restartPolicy: Never,"}[strings.HasPrefix(kind, "Job")], 1)
	manifest := fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {namespace: %s, generateName: w, labels: {gangkit.github.io/gang: "true"}}, spec: {%s}}`,
		apiVersion, kind, d.owner.Namespace, strings.NewReplacer("POD", pod, "\t", " ").Replace(spec))
	harness.Eventually(d.t, func() error { // until the webhook has taken effect
		d.object = &unstructured.Unstructured{}
		harness.Must(d.t, yaml.Unmarshal([]byte(manifest), d.object))
		probe := d.object.DeepCopy()
		if err := admin.Create(d.t.Context(), probe, client.DryRunAll); err != nil || !strings.Contains(fmt.Sprint(probe.Object["spec"]), "gangkit.github.io/marks") {
			return fmt.Errorf("the workload is not marked: %w", err)
		}
		return admin.Create(d.t.Context(), d.object)
	})
}

func (d *deployed) addRoom(pods int64) {
	d.nodes++
	d.addNode(fmt.Sprint("node-", d.nodes), nil, pods)
}

func (d *deployed) patch(patch string) {
	d.t.Helper()
	harness.Must(d.t, admin.Patch(d.t.Context(), d.object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// live returns the unfinished pods.
func (d *deployed) live() []corev1.Pod {
	return slices.DeleteFunc(harness.Pods(d.t, admin, d.owner.Namespace), func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
}

func (d *deployed) groups() []string {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(d.scheduler.Object().GroupVersionKind())
	harness.Must(d.t, admin.List(d.t.Context(), list, client.InNamespace(d.owner.Namespace)))
	var names []string
	for _, group := range list.Items {
		names = append(names, group.GetName())
	}
	return names
}

// settles waits until so many pods run and groups exist, and the workload has one of the reasons, for two
// seconds. It fails if some but not all of a group's pods stay bound for longer than a binding takes.
func (d *deployed) settles(running, groups int, reasons ...podgroup.Reason) (pods []corev1.Pod) {
	d.t.Helper()
	since, partlySince := time.Now(), map[string]time.Time{}
	harness.Eventually(d.t, func() error {
		time.Sleep(400 * time.Millisecond)
		bound, waiting := map[string]bool{}, map[string]bool{}
		pods = nil
		for _, pod := range d.live() {
			group := d.scheduler.ReadMarks(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}).Group
			bound[group], waiting[group] = bound[group] || pod.Spec.NodeName != "", waiting[group] || pod.Spec.NodeName == ""
			if pod.Status.Phase == corev1.PodRunning {
				pods = append(pods, pod)
			}
		}
		for group := range bound {
			if d.leaderRunsAlone || !bound[group] || !waiting[group] || partlySince[group].IsZero() {
				partlySince[group] = time.Now()
			} else if time.Since(partlySince[group]) > 20*time.Second {
				d.t.Fatalf("the group %q has started partly", group)
			}
		}
		harness.Must(d.t, admin.Get(d.t.Context(), client.ObjectKeyFromObject(d.object), d.object))
		condition, names := controller.Condition(d.object), d.groups()
		if len(pods) != running || len(names) != groups || condition == nil || !slices.Contains(reasons, podgroup.Reason(condition.Reason)) {
			since = time.Now()
		}
		return harness.Unless(time.Since(since) > 2*time.Second, "%d pods run, want %d; the groups are %v, want %d; the condition is %v, want %s",
			len(pods), running, names, groups, condition, reasons)
	})
	return pods
}

func (d *deployed) waits(running, groups int) {
	d.t.Helper()
	d.settles(running, groups, podgroup.ReasonUnschedulable, podgroup.ReasonOverCapacity)
}

func (d *deployed) runs(running, groups int) []corev1.Pod {
	d.t.Helper()
	return d.settles(running, groups, podgroup.ReasonScheduled)
}

func (d *deployed) end(phase corev1.PodPhase, pods ...corev1.Pod) {
	d.t.Helper()
	for _, pod := range pods {
		harness.Must(d.t, local.SetPodPhase(d.t.Context(), &pod, phase))
	}
}

func (d *deployed) finishes() {
	d.t.Helper()
	d.settles(0, 0, podgroup.ReasonFinished)
}

// replaced waits until none of the pods is left.
func (d *deployed) replaced(old []corev1.Pod) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		time.Sleep(400 * time.Millisecond)
		return harness.Unless(!slices.ContainsFunc(d.live(), func(pod corev1.Pod) bool {
			return slices.ContainsFunc(old, func(other corev1.Pod) bool { return other.UID == pod.UID })
		}), "old pods are left")
	})
}

// deleteWorker keeps a worker terminating until its leader is too. LeaderWorkerSet recreates
// a replica only if it sees the terminating pod, and these pods have no grace period.
func (d *deployed) deleteWorker(worker, leader *corev1.Pod) {
	d.t.Helper()
	setFinalizers := func(list string) {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"finalizers":%s}}`, list))
		harness.Must(d.t, admin.Patch(d.t.Context(), worker, patch))
	}
	setFinalizers(`["example.com/terminating"]`)
	harness.Must(d.t, admin.Delete(d.t.Context(), worker))
	d.replaced([]corev1.Pod{*leader})
	setFinalizers("null")
}

func TestJobRunsInWaves(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(2)
		d.submit("batch/v1", "Job", "parallelism: 3, completions: 7, template: POD")
		d.waits(0, 1)
		if suspended, _, _ := unstructured.NestedBool(d.object.Object, "spec", "suspend"); suspended != (d.scheduler.Backend == "volcano") {
			d.t.Errorf("got suspend %t; only Volcano delays pods", suspended)
		}
		d.addRoom(1)
		d.end(corev1.PodSucceeded, d.runs(3, 1)...)
		d.runs(3, 1)
		d.patch(`{"spec":{"suspend":true}}`)
		d.settles(0, 0, podgroup.ReasonSuspended)
		d.patch(`{"spec":{"suspend":false}}`)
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

func TestStatefulSetOptsOutByItsLabel(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(2)
		d.submit("apps/v1", "StatefulSet", "replicas: 3, podManagementPolicy: Parallel, selector: {matchLabels: {app: w}}, template: POD")
		d.waits(0, 1)
		d.addRoom(1)
		old := d.runs(3, 1)
		d.patch(`{"metadata":{"labels":null}}`)
		d.replaced(old)
		harness.Eventually(d.t, func() error {
			pods, groups := harness.Bound(d.live()), d.groups()
			return harness.Unless(len(pods) == 3 && len(groups) == 0, "%d pods are bound, and the groups are %v", len(pods), groups)
		})
	})
}
