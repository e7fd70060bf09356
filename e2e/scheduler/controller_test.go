package scheduler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup"
)

func statefulSetOf(replicas int) string {
	return fmt.Sprintf("replicas: %d, podManagementPolicy: Parallel, selector: {matchLabels: {app: w}}, template: POD", replicas)
}

func (d *deployed) awaitNoGroup() {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		time.Sleep(300 * time.Millisecond)
		groups := d.groups()
		return harness.Unless(len(groups) == 0, "the groups %v are left", groups)
	})
}

func TestStatefulSetGrowsWhole(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.leaderRunsAlone = true // the old pods run while the new ones wait
		d.addRoom(4)
		d.submit("apps/v1", "StatefulSet", statefulSetOf(2))
		old := d.runs(2, 1)
		d.patch(`{"spec":{"replicas":6}}`)
		d.waits(2, 1)
		d.addRoom(2)
		d.runs(6, 1)
		d.stillRun(old)
	})
}

func TestStatefulSetOptsInAndOutWhileItRuns(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(3)
		plain := d.manifest("apps/v1", "StatefulSet", statefulSetOf(3))
		plain.SetLabels(nil)
		d.create(plain)
		old := d.awaitRunning(3)
		d.patch(`{"metadata":{"labels":{"gangkit.github.io/gang":"true"}}}`)
		d.replaced(old)
		members := d.runs(3, 1)

		d.patch(`{"metadata":{"labels":null}}`)
		time.Sleep(2 * time.Second)
		d.stillRun(members)
		for i := range members {
			harness.Must(d.t, admin.Delete(d.t.Context(), &members[i]))
		}
		d.awaitNoGroup()
		d.awaitRunning(3)
	})
}

func TestCopyWithoutTheLabelJoinsNoGang(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(4)
		d.submit("apps/v1", "StatefulSet", statefulSetOf(2))
		d.runs(2, 1)
		copied := d.object.DeepCopy()
		copied.Object["metadata"] = map[string]any{"namespace": d.owner.Namespace, "name": "copy"}
		harness.Must(d.t, admin.Create(d.t.Context(), copied))
		for _, pod := range d.runs(4, 1) {
			group := d.groupOf(pod)
			if isCopy := metav1.GetControllerOf(&pod).Name == "copy"; isCopy != (group == "") {
				d.t.Errorf("the pod %s is in the group %q", pod.Name, group)
			}
		}
	})
}

func TestJobStartsWithItsAnnotatedMinimum(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.leaderRunsAlone = true // the pods beyond the minimum wait
		d.addRoom(1)
		job := d.manifest("batch/v1", "Job", "parallelism: 4, completions: 4, template: POD")
		job.SetAnnotations(map[string]string{annotation.MinMember: "2"})
		d.create(job)
		d.waits(0, 1)
		d.addRoom(1)
		d.runs(2, 1)
	})
}

func TestStatefulSetLosesNoPodToANewPriorityClass(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		class := apply(d.t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: 7, preemptionPolicy: Never}", d.owner.Namespace)
		d.addRoom(2)
		d.submit("apps/v1", "StatefulSet", statefulSetOf(2))
		old := d.runs(2, 1)
		edit := fmt.Sprintf(`{"spec":{"template":{"spec":{"priorityClassName":%q}}}}`, class.GetName())
		if d.scheduler.Backend == "native" {
			err := admin.Patch(d.t.Context(), d.object, client.RawPatch(types.MergePatchType, []byte(edit)))
			if err == nil || !strings.Contains(err.Error(), "spec.template.spec.priorityClassName") {
				d.t.Fatalf("the edit gave %v", err)
			}
			// The webhook does not see an edit while the label is off, and the pods must outlive that too.
			d.patch(`{"metadata":{"labels":null}}`)
			d.says(string(podgroup.ReasonNotRequired))
			edit = `{"metadata":{"labels":{"gangkit.github.io/gang":"true"}},` + edit[1:]
		}
		d.patch(edit)
		d.replaced(old)
		d.awaitRunning(2)
	})
}

func TestDeploymentWaitsForItsStatedMinimum(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(2)
		deployment := d.manifest("apps/v1", "Deployment", "replicas: 2, selector: {matchLabels: {app: w}}, template: POD")
		deployment.SetLabels(nil)
		harness.Must(d.t, unstructured.SetNestedField(deployment.Object, "true", "spec", "template", "metadata", "labels", keys.Gang))
		harness.Must(d.t, unstructured.SetNestedField(deployment.Object, "3", "spec", "template", "metadata", "annotations", annotation.MinMember))
		d.create(deployment)
		d.awaitGated(2)
		time.Sleep(2 * time.Second)
		d.awaitGated(2)
		d.awaitNoGroup()

		d.patch(`{"spec":{"replicas":3}}`)
		d.awaitUnschedulable(3)
		d.addRoom(1)
		pods := d.awaitRunning(3)
		harness.Must(d.t, admin.Delete(d.t.Context(), &pods[0]))
		d.replaced(pods[:1])
		d.awaitRunning(3)
		d.stillRun(pods[1:])

		d.patch(`{"spec":{"replicas":0}}`)
		d.awaitNoGroup()
	})
}

// The test does the part of Kubeflow's operator with its gang scheduling off: it creates the pods.
func TestKubeflowJobIsAGangByItsPodsAlone(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		job, err := local.Apply(d.t.Context(), harness.JobManifest(d.owner.Namespace, "train", "{cpu: 1}", "{}"))
		harness.Must(d.t, err)
		createPod := func(name string, room int) {
			apply(d.t, `{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s,
    labels: {gangkit.github.io/gang: "true"}, annotations: {gangkit.github.io/min-member: "3"},
    ownerReferences: [{apiVersion: %s, kind: %s, name: train, uid: %s, controller: true}]},
    spec: {containers: [{name: main, image: main, resources: {limits: {%s: %d}}}]}}`,
				d.owner.Namespace, name, job.GetAPIVersion(), job.GetKind(), job.GetUID(), d.room, room)
		}
		d.addRoom(4)
		createPod("master", 1)
		createPod("worker-0", 2)
		d.awaitGated(2)
		createPod("worker-1", 2)
		d.awaitUnschedulable(3)
		d.addRoom(2)
		d.end(corev1.PodSucceeded, d.awaitRunning(3)...)
		d.awaitNoGroup()
	})
}

func TestOrphanedPodsKeepRunning(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(4)
		d.submit("apps/v1", "StatefulSet", statefulSetOf(2))
		d.runs(2, 1)
		set := d.object
		d.submit(leaderWorkerSets, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, workerTemplate: POD}")
		pods := d.runs(4, 2)
		for _, object := range []client.Object{d.object, set} {
			harness.Must(d.t, admin.Delete(d.t.Context(), object, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
		}
		d.object = d.manifest("apps/v1", "StatefulSet", statefulSetOf(2))
		d.object.SetName(set.GetName())
		harness.Eventually(d.t, func() error { return admin.Create(d.t.Context(), d.object) })
		d.runs(4, 2)
		d.stillRun(pods)
	})
}

func TestKindThatIsInstalledLaterGetsItsGangs(t *testing.T) {
	needLocal(t, "native")
	cluster := harness.StartCluster(t, localcluster.Options{Backends: []string{"native"}})
	_, err := cluster.InstallController(t.Context(), "native", "", "replicas=1")
	harness.Must(t, err)
	for _, manifest := range []string{
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: jobsets.jobset.x-k8s.io}, spec: {
    group: jobset.x-k8s.io, scope: Namespaced, names: {kind: JobSet, plural: jobsets}, versions: [{name: v1alpha2, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {namespace: default, name: late, labels: {gangkit.github.io/gang: "true"}},
    spec: {replicatedJobs: [{name: a, template: {spec: {template: {spec: {containers: [{name: a, image: a}]}}}}}]}}`,
		`{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: late, labels: {gangkit.github.io/gang: "true",
    jobset.sigs.k8s.io/jobset-name: late, jobset.sigs.k8s.io/replicatedjob-name: a, jobset.sigs.k8s.io/job-index: "0"},
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: late-a-0, uid: job, controller: true}]}, spec: {containers: [{name: a, image: a}]}}`,
	} {
		harness.Eventually(t, func() error { _, err := cluster.Apply(t.Context(), manifest); return err })
	}
	harness.Eventually(t, func() error {
		pod := harness.Pods(t, cluster.Client, "default")[0]
		return harness.Unless(pod.Spec.SchedulingGroup != nil && len(pod.Spec.SchedulingGates) == 0, "the pod has %+v", pod.Spec)
	})
}

func TestLeaderWorkerSetThatOptsOutGetsItsReplacements(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(3)
		d.submit(leaderWorkerSets, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 3, restartPolicy: None, workerTemplate: POD}")
		pods := d.runs(3, 1)
		d.patch(`{"metadata":{"labels":{"gangkit.github.io/gang":"false"}}}`)
		harness.Must(d.t, admin.Delete(d.t.Context(), &pods[2]))
		d.replaced(pods[2:])
		d.settles(3, 1, podgroup.ReasonNotRequired)
		d.stillRun(pods[:2])
	})
}
