package scheduler_test

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/workload"
)

// Each step kills the older replica, which leads from the second step on, and starts a new one.
func TestControllerLosesAReplicaAtEachStep(t *testing.T) {
	onEachSchedulerAlone(t, func(d *deployed) {
		d.install()
		replaceReplica := func(replica int) {
			harness.Must(d.t, d.release.Kill(replica))
			harness.Eventually(d.t, func() error { return d.release.Probe(d.t.Context(), d.owner.Namespace) })
			harness.Must(d.t, d.release.Start(d.t.Context(), replica))
		}
		d.addRoom(2)
		d.submit("apps/v1", "StatefulSet", statefulSetOf(3))
		replaceReplica(0)
		d.waits(0, 1)
		d.addRoom(2)
		d.runs(3, 1)

		d.leaderRunsAlone = true // the old pods run while the new ones wait
		d.patch(`{"spec":{"replicas":5}}`)
		replaceReplica(1)
		d.waits(3, 1)
		d.addRoom(1)
		old := d.runs(5, 1)

		d.patch(`{"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}`)
		replaceReplica(0)
		d.replaced(old)
		d.runs(5, 1)
	})
}

func TestOwnersKeepControlInAnOutage(t *testing.T) {
	d := newDeployed(t, "native")
	d.install("replicas=1")
	d.addRoom(4)
	d.declare("parallelism: 2, template: POD")
	job := d.object
	d.runs(2, 1)
	d.submit(leaderWorkerSets, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, workerTemplate: POD}")
	pods := d.runs(4, 2)
	harness.Must(t, d.release.Kill())
	if d.release.Probe(t.Context(), d.owner.Namespace) == nil {
		t.Fatal("a new workload was let in with no controller")
	}

	d.patch(`{"metadata":{"annotations":{"note":"edited"}},"spec":{"replicas":2}}`)
	d.patch(`{"metadata":{"labels":null}}`)
	d.stillRun(pods)
	set := d.object
	d.patch(`{"spec":{"replicas":1}}`)
	d.object = job
	d.patch(`{"spec":{"suspend":true}}`)
	for _, object := range []*unstructured.Unstructured{job, set} {
		harness.Must(t, admin.Delete(t.Context(), object, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		harness.Eventually(t, func() error {
			err := admin.Get(t.Context(), client.ObjectKeyFromObject(object), object)
			return harness.Unless(apierrors.IsNotFound(err), "the %s is left: %v", object.GetKind(), err)
		})
	}
}

func TestUninstallLeavesWorkingWorkloads(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(3)
		d.submit("apps/v1", "StatefulSet", statefulSetOf(3))
		running := d.runs(3, 1)
		set := d.object
		gated := d.manifest("apps/v1", "ReplicaSet", "replicas: 2, selector: {matchLabels: {app: other}}, template: POD")
		gated.Object["spec"].(map[string]any)["template"].(map[string]any)["metadata"] = map[string]any{
			"labels": map[string]any{"app": "other", keys.Gang: "true"}, "annotations": map[string]any{annotation.MinMember: "5"},
		}
		d.create(gated)
		d.awaitGated(2)

		harness.Must(d.t, d.release.Uninstall(d.t.Context()))
		d.awaitGated(0)
		d.addRoom(2)
		d.awaitRunning(5)
		d.stillRun(running)
		d.object = set
		d.patch(`{"spec":{"replicas":2}}`)
		d.awaitRunning(4)
		harness.Must(d.t, admin.Delete(d.t.Context(), &running[0]))
		d.replaced(running[:1])
		d.awaitRunning(4)
	})
}

// createDecorated stores a workload with decorated templates, and its groups, as an earlier release's operator did.
func (d *deployed) createDecorated(name, apiVersion, kind, spec string) {
	d.t.Helper()
	object := d.manifest(apiVersion, kind, spec)
	object.SetName(name)
	defaulted := object.DeepCopy() // as a webhook sees it
	harness.Must(d.t, admin.Create(d.t.Context(), defaulted, client.DryRunAll))
	if kind == "StatefulSet" {
		object.Object["spec"] = defaulted.Object["spec"]
	}
	w, err := workload.Read(object)
	harness.Must(d.t, err)
	_, err = w.Decorate(d.t.Context(), d.gangs)
	harness.Must(d.t, err)
	_, err = w.SetDelayed(true)
	harness.Must(d.t, err)
	d.create(object)
	w, err = workload.Read(object)
	harness.Must(d.t, err)
	_, err = w.Reconcile(d.t.Context(), d.gangs, workload.Children{})
	harness.Must(d.t, err)
}

func TestDecoratedWorkloadsAreTakenOver(t *testing.T) {
	onEachSchedulerAlone(t, func(d *deployed) {
		d.addRoom(4)
		d.createDecorated("delayed", "batch/v1", "Job", "parallelism: 2, completions: 2, template: POD")
		d.createDecorated("serving", "apps/v1", "StatefulSet", statefulSetOf(2))
		serving := d.awaitRunning(2)

		d.install("replicas=1")
		d.runs(4, 2)
		again := d.manifest("apps/v1", "StatefulSet", statefulSetOf(2))
		again.SetName("serving")
		harness.Must(d.t, admin.Update(d.t.Context(), again)) // as kubectl replace does
		d.runs(4, 2)
		d.stillRun(serving)

		d.patch(`{"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}`)
		d.replaced(serving)
		d.runs(4, 2)
		w, err := workload.Read(d.object)
		if harness.Must(d.t, err); w.Decorated() || !w.Enrolled() {
			d.t.Errorf("an edited template still names its group: %v", d.object.Object["spec"])
		}
	})
}

func TestDecoratedWorkloadsOutliveAnUninstall(t *testing.T) {
	onEachSchedulerAlone(t, func(d *deployed) {
		d.addRoom(4)
		d.createDecorated("suspended", "batch/v1", "Job", "suspend: true, parallelism: 2, template: POD")
		job := d.object
		d.createDecorated("serving", leaderWorkerSets, "LeaderWorkerSet", "replicas: 0, leaderWorkerTemplate: {size: 2, restartPolicy: None, workerTemplate: POD}")
		d.install("replicas=1")
		d.patch(`{"spec":{"replicas":1}}`)
		pods := d.runs(2, 1)

		harness.Must(d.t, d.release.Uninstall(d.t.Context()))
		harness.Must(d.t, admin.Delete(d.t.Context(), &pods[1]))
		d.replaced(pods[1:])
		d.object = job
		d.patch(`{"spec":{"suspend":false}}`)
		d.awaitRunning(4)
		d.stillRun(pods[:1])
	})
}
