package scheduler_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

func jobSetOf(pods int) string {
	return fmt.Sprintf("replicatedJobs: [{name: a, template: {spec: {parallelism: %d, completions: %[1]d, template: SLOW}}}]", pods)
}

// resubmit deletes the workload, and at once creates another of its name.
func (d *deployed) resubmit(next *unstructured.Unstructured) {
	d.t.Helper()
	next.SetName(d.object.GetName())
	harness.Must(d.t, admin.Delete(d.t.Context(), d.object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	d.create(next)
}

// killNodeOf leaves a pod that is deleted from now on Terminating.
func (d *deployed) killNodeOf(pod corev1.Pod) {
	d.t.Helper()
	harness.Must(d.t, local.KillNode(d.t.Context(), pod.Spec.NodeName))
}

func (d *deployed) addNodes(count int) {
	for range count {
		d.addRoom(1)
	}
}

func TestWorkloadThatIsCreatedAgainStartsUnderItsOwnMinimum(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addNodes(4)
		d.submit(jobSets, "JobSet", jobSetOf(2))
		d.runs(2, 1)
		d.resubmit(d.manifest(jobSets, "JobSet", jobSetOf(6)))
		d.waits(0, 1)
		d.addNodes(2)
		old := d.runs(6, 1)

		d.killNodeOf(old[0])
		class := apply(d.t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: 7, preemptionPolicy: Never}", d.owner.Namespace)
		next := d.manifest(jobSets, "JobSet", jobSetOf(2))
		first := next.Object["spec"].(map[string]any)["replicatedJobs"].([]any)[0].(map[string]any)
		harness.Must(d.t, unstructured.SetNestedField(first, class.GetName(), "template", "spec", "template", "spec", "priorityClassName"))
		d.resubmit(next)
		d.replaced(old)
		d.awaitRunning(2)
		d.says("True")
	})
}

// reconcileUntilScheduled does the part of an operator that owns the workload.
func (d *deployed) reconcileUntilScheduled(want int) (bound []corev1.Pod) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		time.Sleep(200 * time.Millisecond)
		w, err := workload.Read(d.object)
		harness.Must(d.t, err)
		state, err := w.Reconcile(d.t.Context(), d.gangs, workload.Children{Pods: harness.Pods(d.t, admin, d.owner.Namespace)})
		bound = harness.Bound(d.live())
		return errors.Join(err, harness.Unless(len(bound) == want && state.Status.Reason == podgroup.ReasonScheduled, "%d pods are bound: %+v", len(bound), state.Status))
	})
	return bound
}

func TestDecoratedWorkloadThatIsCreatedAgainIsNotHeldByItsOldGroup(t *testing.T) {
	d := newDeployed(t, "native")
	d.addNodes(4)
	d.createDecorated("w", jobSets, "JobSet", jobSetOf(4))
	d.killNodeOf(d.reconcileUntilScheduled(4)[0])
	harness.Must(t, admin.Delete(t.Context(), d.object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	d.createDecorated("w", jobSets, "JobSet", jobSetOf(2))
	d.reconcileUntilScheduled(2)
}

func TestResumedJobDoesNotCountAPodOnADeadNode(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addNodes(3)
		job := d.manifest("batch/v1", "Job", "parallelism: 3, template: SLOW")
		job.SetAnnotations(map[string]string{"gangkit.github.io/omit-resources": "true"}) // the total would hide a wrong minimum
		d.create(job)
		old := d.runs(3, 1)
		d.killNodeOf(old[0])
		d.patch(`{"spec":{"suspend":true}}`)
		d.replaced(old)
		time.Sleep(8 * time.Second) // past the grace period
		d.patch(`{"spec":{"suspend":false}}`)
		d.waits(0, 1)
		d.addNodes(1)
		d.runs(3, 1)
	})
}

func TestDrainedJobRestartsWhole(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(3)
		job := d.manifest("batch/v1", "Job", "parallelism: 3, template: SLOW")
		job.SetAnnotations(map[string]string{"gangkit.github.io/omit-resources": "true"})
		d.create(job)
		old := d.runs(3, 1)
		d.killNodeOf(old[0])
		d.addRoom(1)
		harness.Must(d.t, errors.Join(admin.Delete(d.t.Context(), &old[0]), admin.Delete(d.t.Context(), &old[1])))
		d.leaderRunsAlone = true // the third pod stays
		d.stalls(1)
		d.addRoom(1)
		d.runs(3, 1)
	})
}

func TestStrangersDoNotLowerTheMinimum(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(3)
		d.submit(jobSets, "JobSet", jobSetOf(4))
		d.waits(0, 1)
		apply(d.t, `{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: debug, labels: {gangkit.github.io/gang: "true",
    jobset.sigs.k8s.io/jobset-name: %s, jobset.sigs.k8s.io/replicatedjob-name: a}}, spec: {containers: [{name: a, image: a}]}}`, d.owner.Namespace, d.object.GetName())
		d.waits(1, 1)
		if got := d.storedSpec().MinMember; got != 4 {
			d.t.Errorf("got a minimum of %d", got)
		}
		d.addRoom(1)
		d.runs(5, 1)
	})
}

func TestNewRunIsAdmittedAnew(t *testing.T) {
	needLocal(t, "volcano")
	j := newJob(t, "volcano", 2)
	j.addNode("node", nil, 4)
	j.gang.Run = "1"
	old := j.awaitBound(2)
	j.gang.Run = "2"
	j.gang.Roles = []podgroup.Role{harness.Role("next", 5, j.room)}
	j.awaitWaiting(podgroup.ReasonOverCapacity, 2)
	for _, pod := range old {
		harness.Must(t, local.SetPodPhase(t.Context(), &pod, corev1.PodFailed))
		harness.Must(t, admin.Delete(t.Context(), &pod, client.GracePeriodSeconds(0)))
	}
	j.awaitWaiting(podgroup.ReasonOverCapacity, 0)
	j.addNode("more", nil, 1)
	j.awaitBound(5)
}
