package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/controller"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup"
)

const jobSets, leaderWorkerSets = "jobset.x-k8s.io/v1alpha2", "leaderworkerset.x-k8s.io/v1"

// A deployed workload runs under its own controller, and under a release of the chart.
type deployed struct {
	*job
	scheduler harness.Scheduler
	object    *unstructured.Unstructured
	nodes     int
	release   *localcluster.Controller
	// leaderRunsAlone allows a group to be partly bound.
	leaderRunsAlone bool
}

// onEachScheduler installs one replica of the controller.
func onEachScheduler(t *testing.T, test func(*deployed)) {
	onEachSchedulerAlone(t, func(d *deployed) {
		d.install("replicas=1")
		test(d)
	})
}

func onEachSchedulerAlone(t *testing.T, test func(*deployed)) {
	for _, scheduler := range harness.Storing() {
		t.Run(scheduler.Backend, func(t *testing.T) { test(newDeployed(t, scheduler.Backend)) })
	}
}

func newDeployed(t *testing.T, backend string) *deployed {
	needLocal(t, backend)
	return &deployed{job: newJob(t, backend, 0), scheduler: harness.SchedulerOf(backend)}
}

func (d *deployed) install(values ...string) {
	d.t.Helper()
	release, err := local.InstallController(d.t.Context(), d.scheduler.Backend, d.owner.Namespace, values...)
	harness.Must(d.t, err)
	d.release = release
	d.t.Cleanup(func() {
		if d.t.Failed() {
			d.t.Logf("the controller's log ends:\n%s", release.Log())
		}
		harness.Must(d.t, release.Remove(context.Background()))
	})
}

// awaitLeader is for a release of one replica.
func (d *deployed) awaitLeader() {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		time.Sleep(300 * time.Millisecond)
		metrics, err := d.release.Get(d.t.Context(), 0, "metrics", "/metrics")
		leads := strings.Contains(metrics, fmt.Sprintf("leader_election_master_status{name=%q} 1", d.release.Name))
		return errors.Join(err, harness.Unless(leads, "the new replica does not lead"))
	})
}

// manifest returns a labelled workload. It fills in each POD and SLOW with a template of the job's room.
func (d *deployed) manifest(apiVersion, kind, spec string) *unstructured.Unstructured {
	d.t.Helper()
	pod := fmt.Sprintf("{metadata: {labels: {app: w}}, spec: {terminationGracePeriodSeconds: 0, RESTART containers: [{name: main, image: main, resources: {limits: {%s: 1}}}]}}", d.room)
	pod = strings.Replace(pod, "RESTART", map[bool]string{true: "restartPolicy: Never,"}[strings.HasPrefix(kind, "Job")], 1)
	// These pods load for two seconds, and take as long to end.
	slow := strings.NewReplacer("Seconds: 0", "Seconds: 2", "image: main,", `image: main, command: [sleep, "9999"], readinessProbe: {exec: {command: ["true"]}, initialDelaySeconds: 2},`).Replace(pod)
	manifest := fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {namespace: %s, generateName: w, labels: {gangkit.github.io/gang: "true"}}, spec: {%s}}`,
		apiVersion, kind, d.owner.Namespace, strings.NewReplacer("POD", pod, "SLOW", slow, "\t", " ").Replace(spec))
	object := &unstructured.Unstructured{}
	harness.Must(d.t, yaml.Unmarshal([]byte(manifest), object))
	return object
}

func (d *deployed) submit(apiVersion, kind, spec string) {
	d.t.Helper()
	d.create(d.manifest(apiVersion, kind, spec))
}

func (d *deployed) create(object *unstructured.Unstructured) {
	d.t.Helper()
	d.object = object
	harness.Must(d.t, admin.Create(d.t.Context(), object))
}

// declare stores a Job by an owner's server-side apply, which is not forced.
func (d *deployed) declare(spec string) {
	d.t.Helper()
	d.object = d.manifest("batch/v1", "Job", spec)
	d.object.SetName("declared")
	harness.Must(d.t, admin.Apply(d.t.Context(), client.ApplyConfigurationFromUnstructured(d.object), client.FieldOwner("owner")))
}

// awaitUnschedulable waits for pods that a node autoscaler would act on.
func (d *deployed) awaitUnschedulable(want int) {
	d.t.Helper()
	d.awaitPods(want, "Unschedulable", func(pod corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
	})
}

// awaitPods returns the live pods that match, once there are so many.
func (d *deployed) awaitPods(want int, state string, matches func(corev1.Pod) bool) (pods []corev1.Pod) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		time.Sleep(300 * time.Millisecond)
		pods = slices.DeleteFunc(d.live(), func(pod corev1.Pod) bool { return !matches(pod) })
		return harness.Unless(len(pods) == want, "%d pods are %s, want %d", len(pods), state, want)
	})
	return pods
}

func (d *deployed) awaitRunning(want int) []corev1.Pod {
	d.t.Helper()
	return d.awaitPods(want, "Running", func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

func (d *deployed) awaitGated(want int) {
	d.t.Helper()
	d.awaitPods(want, "gated", func(pod corev1.Pod) bool { return len(pod.Spec.SchedulingGates) > 0 })
}

// stillRun fails unless these very pods run.
func (d *deployed) stillRun(pods []corev1.Pod) {
	d.t.Helper()
	live := d.live()
	for _, pod := range pods {
		if !slices.ContainsFunc(live, func(now corev1.Pod) bool { return now.UID == pod.UID }) {
			d.t.Fatalf("the pod %s has been ended", pod.Name)
		}
	}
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

func (d *deployed) groupOf(pod corev1.Pod) string {
	return d.scheduler.ReadMarks(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}).Group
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

// storedSpec is that of the first group.
func (d *deployed) storedSpec() podgroup.Spec {
	d.t.Helper()
	state, err := d.gangs.Observe(d.t.Context(), client.ObjectKey{Namespace: d.owner.Namespace, Name: d.groups()[0]})
	harness.Must(d.t, err)
	return state.Group.Spec
}

// says waits until the workload's condition has each of the texts.
func (d *deployed) says(texts ...string) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		time.Sleep(300 * time.Millisecond)
		harness.Must(d.t, admin.Get(d.t.Context(), client.ObjectKeyFromObject(d.object), d.object))
		condition := fmt.Sprint(controller.Condition(d.object))
		return harness.Unless(!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(condition, text) }), "got %s, want %q", condition, texts)
	})
}

// plugin is an administrator's.
func (d *deployed) plugin() harness.Plugin {
	return harness.PluginFor(d.t, restConfig, d.owner.Namespace)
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
			group := d.groupOf(pod)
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

func (d *deployed) stalls(running int) {
	d.t.Helper()
	d.settles(running, 1, podgroup.ReasonStalled)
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
