package scheduler_test

import (
	"fmt"
	"slices"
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
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

const recoveryTimeout = 12 * time.Second

// submitNamed gives the workload a short recovery timeout.
func (d *deployed) submitNamed(name, apiVersion, kind, spec string) *unstructured.Unstructured {
	d.t.Helper()
	object := d.manifest(apiVersion, kind, spec)
	object.SetName(name)
	object.SetAnnotations(map[string]string{annotation.RecoveryTimeout: recoveryTimeout.String()})
	d.create(object)
	return object
}

// loseNodeOf also does the part of Kubernetes' collector of pods.
func (d *deployed) loseNodeOf(pod corev1.Pod) {
	d.t.Helper()
	harness.Must(d.t, admin.Delete(d.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}}))
	harness.Must(d.t, admin.Delete(d.t.Context(), &pod, client.GracePeriodSeconds(0)))
}

func (d *deployed) awaitRunningOf(prefix string, want int) []corev1.Pod {
	d.t.Helper()
	return d.awaitPods(want, "Running for "+prefix, func(pod corev1.Pod) bool {
		return strings.HasPrefix(pod.Name, prefix) && pod.Status.Phase == corev1.PodRunning
	})
}

func (d *deployed) awaitWarning(reason string) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		var events corev1.EventList
		harness.Must(d.t, admin.List(d.t.Context(), &events, client.InNamespace(d.owner.Namespace), client.MatchingFields{"reason": reason, "type": corev1.EventTypeWarning}))
		return harness.Unless(len(events.Items) > 0, "there is no warning %s", reason)
	})
}

func (d *deployed) setQuota(pods int) {
	d.t.Helper()
	quota := apply(d.t, `{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: quota}, spec: {hard: {pods: "%d"}}}`, d.owner.Namespace, pods)
	harness.Eventually(d.t, func() error {
		err := admin.Get(d.t.Context(), client.ObjectKeyFromObject(quota), quota)
		hard, _, _ := unstructured.NestedString(quota.Object, "status", "hard", "pods")
		return harness.Unless(hard == fmt.Sprint(pods), "the quota has not taken effect: %v", err)
	})
}

func (d *deployed) isSuspended() bool {
	suspended, _, _ := unstructured.NestedBool(d.object.Object, "spec", "suspend")
	return suspended
}

func TestBrokenGangGivesWayAndStartsAgain(t *testing.T) {
	// The lost pod is the one failure that each can take.
	const job = "parallelism: 4, completions: 4, backoffLimit: 1, template: POD"
	for _, c := range []struct{ apiVersion, kind, spec string }{
		{"batch/v1", "Job", job},
		{jobSets, "JobSet", "failurePolicy: {maxRestarts: 0}, replicatedJobs: [{name: a, template: {spec: {" + job + "}}}]"},
		{"apps/v1", "StatefulSet", statefulSetOf(4)},
	} {
		t.Run(c.kind, func(t *testing.T) {
			onEachScheduler(t, func(d *deployed) {
				d.addNodes(4)
				broken := d.submitNamed("broken", c.apiVersion, c.kind, c.spec)
				pods := d.runs(4, 1)
				d.submitNamed("next", "batch/v1", "Job", "parallelism: 3, completions: 3, template: POD")
				d.waits(4, 2)

				d.object = broken
				d.loseNodeOf(pods[0])
				d.says(string(podgroup.ReasonStalled), "it holds nodes for 3 pods, and needs 4 pods", "It gives way at")
				harness.Must(d.t, d.plugin().Run("list", "").Want(plugin.ExitOK, "3 4 Stalled"))
				harness.Must(d.t, d.plugin().Run("why job/next", "").Want(plugin.ExitOK, fmt.Sprintf("STALLED %s/broken %s %s 3", c.kind, d.owner.Namespace, d.room)))
				d.says(string(podgroup.ReasonBackingOff))
				time.Sleep(2 * time.Second) // its controller has tried to replace the pods by then
				d.awaitPods(0, "left of the broken gang", func(pod corev1.Pod) bool { return strings.HasPrefix(pod.Name, "broken") })
				next := d.awaitRunningOf("next", 3)
				d.awaitWarning("GangStalled")
				d.awaitWarning("GangGivingWay")

				d.waits(3, 2)
				if d.isSuspended() || d.object.GetAnnotations()[keys.GivingWay] != "" {
					d.t.Errorf("spec.suspend has not been handed back: %v", d.object)
				}
				d.stillRun(next)
				d.end(corev1.PodSucceeded, next...)
				d.addRoom(1)
				d.runs(4, 1)
			})
		})
	}
}

func TestOnlyTheBrokenReplicaRestarts(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.leaderRunsAlone = true
		d.addNodes(6)
		d.submitNamed("w", leaderWorkerSets, "LeaderWorkerSet", "replicas: 2, leaderWorkerTemplate: {size: 3, restartPolicy: None, workerTemplate: POD}")
		d.runs(6, 2)
		broken := d.awaitRunningOf("w-0", 3)
		whole := d.awaitRunningOf("w-1", 3)
		d.loseNodeOf(broken[2])
		d.says(string(podgroup.ReasonBackingOff))
		d.replaced(broken)
		d.waits(3, 2)
		d.addRoom(1)
		d.runs(6, 2)
		d.stillRun(whole)
	})
}

func TestOldestGangGetsThroughADeadlockOfQuota(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.setQuota(6)
		// Each takes half of the quota while there is no room, and then needs one pod more.
		var jobs []*unstructured.Unstructured
		for _, name := range []string{"first", "second"} {
			jobs = append(jobs, d.submitNamed(name, "batch/v1", "Job", "parallelism: 3, completions: 4, backoffLimit: 0, template: POD"))
		}
		d.awaitUnschedulable(6)
		for _, d.object = range jobs {
			d.patch(`{"spec":{"parallelism":4}}`)
			d.says(string(podgroup.ReasonStalled), "quota for 3 pods")
		}
		d.addRoom(8)
		d.says(string(podgroup.ReasonBackingOff))
		d.end(corev1.PodSucceeded, d.awaitRunningOf("first", 4)...)
		d.end(corev1.PodSucceeded, d.awaitRunningOf("second", 4)...)
		d.finishes()
	})
}

func TestOldestGangGetsThroughADeadlockOfStages(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.leaderRunsAlone = true
		d.addRoom(4)
		d.submitNamed("w", leaderWorkerSets, "LeaderWorkerSet", "replicas: 3, startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 4, workerTemplate: SLOW}")
		leader := d.awaitPods(1, "the first leader", func(pod corev1.Pod) bool { return pod.Name == "w-0" })
		var whole []corev1.Pod
		harness.Eventually(d.t, func() error {
			whole = d.awaitRunning(4)
			isOfAnother := func(pod corev1.Pod) bool { return d.groupOf(pod) != d.groupOf(whole[0]) }
			return harness.Unless(!slices.ContainsFunc(whole, isOfAnother), "no replica is whole")
		})
		time.Sleep(recoveryTimeout)
		d.stillRun(append(whole, leader...))
	})
}

func TestHealthyGangsAreNeverEnded(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		const three = "parallelism: 3, completions: 3, template: POD"
		d.addNodes(13)
		d.submitNamed("finishing", "batch/v1", "Job", three)
		d.submitNamed("kueue", "batch/v1", "Job", three)
		d.patch(`{"metadata":{"labels":{"kueue.x-k8s.io/queue-name":"queue"}}}`)
		d.submitNamed("elastic", "batch/v1", "Job", three)
		d.patch(fmt.Sprintf(`{"metadata":{"annotations":{%q:"2"}}}`, annotation.MinMember))
		rolling := d.submitNamed("rolling", "apps/v1", "StatefulSet", statefulSetOf(2))
		d.submitNamed("growing", "batch/v1", "Job", "parallelism: 2, completions: 9, template: POD")
		for _, pod := range d.runs(13, 5) { // so that no gang can be mended
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}}
			harness.Must(d.t, admin.Patch(d.t.Context(), node, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`))))
		}

		d.patch(`{"spec":{"parallelism":9}}`)
		d.object = rolling
		d.patch(`{"spec":{"template":{"spec":{"nodeSelector":{"pool":"none"}}}}}`)
		d.end(corev1.PodSucceeded, d.awaitRunningOf("finishing", 3)[:2]...)
		d.loseNodeOf(d.awaitRunningOf("kueue", 3)[0])
		d.loseNodeOf(d.awaitRunningOf("elastic", 3)[0])
		d.submitNamed("waiting", "batch/v1", "Job", "parallelism: 9, template: POD")
		d.awaitRunningOf("rolling", 1)
		d.awaitPods(9, "waiting", func(pod corev1.Pod) bool { return strings.HasPrefix(pod.Name, "waiting") })
		pods := d.live()
		time.Sleep(time.Second)

		harness.Must(d.t, d.release.Kill())
		harness.Must(d.t, d.release.Start(d.t.Context(), 0))
		d.awaitLeader()
		time.Sleep(2 * recoveryTimeout)
		d.stillRun(pods)
	})
}

// The Job controller is kept from deleting the pods, so that the ending lasts.
func TestEndingOutlivesACrash(t *testing.T) {
	for _, ownerSuspends := range []bool{false, true} {
		t.Run(fmt.Sprint("ownerSuspends=", ownerSuspends), func(t *testing.T) {
			d := newDeployed(t, "native")
			d.install("replicas=1")
			d.addNodes(2)
			const spec = "parallelism: 2, completions: 2, backoffLimit: 1, template: POD, suspend: "
			d.declare(spec + "false")
			d.patch(fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, annotation.RecoveryTimeout, recoveryTimeout))
			pods := d.runs(2, 1)
			d.loseNodeOf(pods[0])
			d.says(string(podgroup.ReasonStalled))
			allowDeletes := d.forbidDeletes()
			d.says(string(podgroup.ReasonGivingWay))
			harness.Must(t, d.release.Kill())

			d.addRoom(1) // that the gang could now be mended takes nothing back
			if ownerSuspends {
				d.declare(spec + "true")
			}
			allowDeletes()
			harness.Must(t, d.release.Start(t.Context(), 0))
			d.replaced(pods)
			if ownerSuspends {
				d.settles(0, 0, podgroup.ReasonSuspended)
			} else {
				d.says(string(podgroup.ReasonBackingOff))
			}
			d.declare(spec + "false")
			d.runs(2, 1)
		})
	}
}

func (d *deployed) forbidDeletes() (allow func()) {
	name := d.owner.Namespace
	apply(d.t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {validations: [{expression: "false"}],
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}]}}}`, name)
	binding := apply(d.t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %s}, spec: {policyName: %[1]s,
    validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}}`, name)
	return func() { harness.Must(d.t, admin.Delete(d.t.Context(), binding)) }
}

func TestPodsOfAnyKindGiveWayIfTheyAskTo(t *testing.T) {
	d := newDeployed(t, "native")
	d.install("replicas=1")
	d.addNodes(3)
	set := d.manifest("apps/v1", "ReplicaSet", "replicas: 3, selector: {matchLabels: {app: w}}, template: POD")
	harness.Must(t, unstructured.SetNestedField(set.Object, "true", "spec", "template", "metadata", "labels", keys.Gang))
	settings := map[string]string{annotation.MinMember: "3", annotation.RecoveryTimeout: recoveryTimeout.String()}
	harness.Must(t, unstructured.SetNestedStringMap(set.Object, settings, "spec", "template", "metadata", "annotations"))
	d.create(set)
	pods := d.awaitRunning(3)
	d.loseNodeOf(pods[0])
	d.replaced(pods)
	d.addRoom(1)
	time.Sleep(3 * time.Second)
	d.awaitGated(3)
	d.awaitRunning(3)
}
