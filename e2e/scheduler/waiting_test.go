package scheduler_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

// TestVolcanoGivesFourReasonsOnTheJob has a cluster of its own, whose scheduler starts late.
func TestVolcanoGivesFourReasonsOnTheJob(t *testing.T) {
	needLocal(t, "volcano")
	own := harness.StartCluster(t, localcluster.Options{Backends: []string{"volcano"}, JobCRDs: true})
	harness.Must(t, own.AddNode(t.Context(), "node", nil, nil))
	harness.Must(t, own.SetVolcanoQueue(t.Context(), "default", "Open"))
	harness.Must(t, own.SetVolcanoQueue(t.Context(), "closed", "Closed"))
	plain, guarded := harness.Namespace(t, own.Client), harness.Namespace(t, own.Client)
	harness.RefuseLikeVolcano(t, own.Client, guarded)

	type submitted struct {
		job  *unstructured.Unstructured
		want podgroup.Reason
	}
	var jobs []submitted
	for _, namespace := range []string{plain, guarded} {
		harness.RunExampleOperator(t, own.Config, "volcano", namespace)
		for _, c := range []struct {
			name, limits, policy string
			want                 podgroup.Reason
		}{
			{"fits", "{cpu: 1}", "{}", podgroup.ReasonScheduled},
			{"large", "{cpu: 5000}", "{}", podgroup.ReasonOverCapacity},
			{"missing", "{cpu: 1}", "{queue: missing}", podgroup.ReasonQueueNotFound},
			{"closed", "{cpu: 1}", "{queue: closed}", podgroup.ReasonQueueClosed},
		} {
			job, err := own.Apply(t.Context(), harness.JobManifest(namespace, c.name, c.limits, c.policy))
			harness.Must(t, err)
			jobs = append(jobs, submitted{job, c.want})
		}
	}
	harness.AwaitReason(t, own.Client, jobs[0].job, podgroup.ReasonSchedulerNotResponding)
	harness.AwaitReason(t, own.Client, jobs[4].job, podgroup.ReasonSchedulerNotResponding)
	_, err := own.StartScheduler(t.Context(), "volcano")
	harness.Must(t, err)
	for _, s := range jobs {
		t.Logf("%s: %s", s.want, harness.AwaitReason(t, own.Client, s.job, s.want).Message)
	}
	if pods := harness.Pods(t, own.Client, plain); len(pods) != 2 {
		t.Errorf("got %d pods, want only those of the admitted job", len(pods))
	}
}

func TestVolcanoQuotaKeysHoldAGangAtItsQuota(t *testing.T) {
	needLocal(t, "volcano")
	j := newJob(t, "volcano", 3)
	j.addNode("node", nil, 3)
	connection, _ := harness.Connect(t, restConfig, j.owner.Namespace)
	backend, err := volcano.New(connection, volcano.Options{QuotaKeys: true})
	harness.Must(t, err)
	j.gangs = harness.Manager(t, backend, podgroup.Options{})

	const manifest = `{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: quota}, spec: {hard: {requests.%s: "%d"}}}`
	quota := apply(t, manifest, j.owner.Namespace, j.room, 2)
	harness.Eventually(t, func() error {
		err := admin.Get(t.Context(), client.ObjectKeyFromObject(quota), quota)
		_, counted, _ := unstructured.NestedMap(quota.Object, "status", "used")
		return harness.Unless(counted, "the quota has no status: %v", err)
	})
	want := "Waiting for room in the namespace's quota: the gang needs 3 requests." + string(j.room) + ", and 0 of 2 are in use."
	if status := j.awaitWaiting(podgroup.ReasonOverCapacity, 0); status.Message != want {
		t.Errorf("got the message %q", status.Message)
	}
	if pods := harness.Pods(t, admin, j.owner.Namespace); len(pods) > 0 {
		t.Errorf("%d pods were created, and the quota would have refused the last", len(pods))
	}
	apply(t, manifest, j.owner.Namespace, j.room, 1000) // a repeated create of a pod is charged too, for a moment
	j.awaitBound(3)
}

func TestVolcanoAutoscalerGetsPendingPods(t *testing.T) {
	needLocal(t, "volcano")
	j := newJob(t, "volcano", 2)
	j.awaitWaiting(podgroup.ReasonOverCapacity, 0)
	if result, err := testjob.Reconcile(t.Context(), j.gangs, j.owner, j.gang, podgroup.WithoutDelay()); err != nil || result.DelayPodCreation() {
		t.Errorf("WithoutDelay gave %v and %+v", err, result.Status)
	}
	j.gang.OmitResources = true
	j.awaitWaiting(podgroup.ReasonUnschedulable, 0)
	j.addNode("node", nil, 2)
	j.awaitBound(2)

	// It waited and then ran, so its Unschedulable condition is stale.
	harness.Eventually(t, func() error {
		observed, err := j.gangs.Observe(t.Context(), client.ObjectKeyFromObject(j.owner))
		harness.Must(t, err)
		object, err := volcano.Object(observed.Group)
		harness.Must(t, err)
		return harness.Unless(len(object.Status.Conditions) == 2 && observed.Status.Reason == podgroup.ReasonScheduled, "got %+v for %+v", observed.Status, object.Status)
	})
}

func TestVolcanoReplacementBindsWhenTheGroupFallsBack(t *testing.T) {
	needLocal(t, "volcano")
	j := newJob(t, "volcano", 4)
	j.gang.Roles[0].Template.Spec.InitContainers = []corev1.Container{{Name: "wait", Image: "main"}} // holds the pods in Pending
	j.addNode("node", nil, 4)
	awaitState := func(want podgroup.State) {
		harness.Eventually(t, func() error {
			observed, err := j.gangs.Observe(t.Context(), client.ObjectKeyFromObject(j.owner))
			return harness.Unless(err == nil && observed.Status.State == want, "got %+v, want %s", observed.Status, want)
		})
	}
	bound := j.awaitBound(4)
	awaitState(podgroup.StateScheduled)
	harness.Must(t, admin.Delete(t.Context(), &bound[1]))
	awaitState(podgroup.StatePending)
	j.awaitBound(4)
}

func TestKAINamesAMissingQueue(t *testing.T) {
	needLocal(t, "kai")
	j := newJob(t, "kai", 2)
	j.addNode("node", nil, 2)
	j.gang.Queue = j.owner.Namespace
	j.awaitWaiting(podgroup.ReasonQueueNotFound, 0)
	harness.Must(t, local.AddKAIQueue(t.Context(), j.gang.Queue))
	j.awaitBound(2)
}

func TestNativeGangWithAPriorityClassBinds(t *testing.T) {
	needLocal(t, "native")
	apply(t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10, preemptionPolicy: Never}")
	for _, onGang := range []bool{true, false} {
		j := newJob(t, "native", 2)
		j.addNode("node", nil, 3)
		j.gang.Roles = append(j.gang.Roles, harness.Role("head", 1, j.room))
		if onGang {
			j.gang.PriorityClassName = "high"
		} else {
			j.gang.Roles[1].Template.Spec.PriorityClassName = "high"
		}
		j.awaitBound(3)
	}
}
