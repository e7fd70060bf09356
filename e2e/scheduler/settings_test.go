package scheduler_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func needVolcanoManagers(t *testing.T) {
	t.Helper()
	if missing := localcluster.MissingVolcanoManagers(); missing != "" {
		t.Skip(missing)
	}
	needLocal(t, "volcano")
}

// queueOf returns the queue of the group that a pod names, whoever made it.
func queueOf(t *testing.T, backend string, pod corev1.Pod) (group, queue string) {
	t.Helper()
	group = pod.Annotations[map[string]string{"volcano": "scheduling.k8s.io/group-name", "kai": "pod-group-name"}[backend]]
	object, err := harness.SchedulerOf(backend).Get(t.Context(), admin, client.ObjectKey{Namespace: pod.Namespace, Name: group})
	harness.Must(t, err)
	queue, _, _ = unstructured.NestedString(object.Object, "spec", "queue")
	return group, queue
}

func TestVolcanoWebhookRefusalsAreWaits(t *testing.T) {
	needVolcanoManagers(t)
	j := newJob(t, "volcano", 2)
	j.addNode("node", nil, 4)
	j.gang.Queue = j.owner.Namespace
	awaitReason := func(want podgroup.Reason, stored bool) {
		t.Helper()
		harness.Eventually(t, func() error {
			state, err := j.gangs.Reconcile(t.Context(), j.owner, j.gang, podgroup.Pods{})
			harness.Must(t, err)
			return harness.Unless(state.Status.Reason == want && state.RequeueAfter > 0 && (state.Group != nil) == stored, "got %+v, want %s", state, want)
		})
	}
	awaitReason(podgroup.ReasonQueueNotFound, false)
	harness.Must(t, local.SetVolcanoQueue(t.Context(), j.gang.Queue, "Closed"))
	awaitReason(podgroup.ReasonQueueClosed, false)
	harness.Must(t, local.SetVolcanoQueue(t.Context(), j.gang.Queue, "Open"))
	awaitReason(podgroup.ReasonAwaitingPods, true)
	j.awaitBound(2)
}

func TestVolcanoGangStaysInItsNamespacesQueue(t *testing.T) {
	needVolcanoManagers(t)
	j := newJob(t, "volcano", 2)
	tenant := j.owner.Namespace
	j.addNode("node", nil, 6)
	harness.Must(t, local.SetVolcanoQueue(t.Context(), tenant, "Open"))
	apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: %s, annotations: {scheduling.volcano.sh/queue-name: %[1]s}}}", tenant)
	j.gang.Queue = "default"
	for _, workers := range []int32{2, 3} {
		j.gang.Roles[0].Replicas = workers
		if _, queue := queueOf(t, "volcano", j.awaitBound(int(workers))[0]); queue != tenant {
			t.Errorf("%d workers are in the queue %s", workers, queue)
		}
	}
}

func TestSchedulersOwnGroupGetsTheQueueAndIsSpared(t *testing.T) {
	for _, backend := range []string{"volcano", "kai"} {
		t.Run(backend, func(t *testing.T) {
			addQueue := func(name string) error { return local.AddKAIQueue(t.Context(), name) }
			if backend == "volcano" {
				needVolcanoManagers(t)
				addQueue = func(name string) error { return local.SetVolcanoQueue(t.Context(), name, "Open") }
			} else if needLocal(t, backend); !localcluster.HasKAIPodGrouper() {
				t.Skip("it needs KAI's pod-grouper")
			}
			j := newJob(t, backend, 1)
			j.addNode("node", nil, 2) // while another queue waits, Volcano's share for this one can fall just short of all
			j.gang.Mode, j.gang.Queue = podgroup.ModeSchedulerOnly, j.owner.Namespace
			harness.Must(t, addQueue(j.gang.Queue))
			pod := j.awaitBound(1)[0]
			if released, err := j.gangs.Release(t.Context(), j.owner, podgroup.Except("main")); released || err != nil {
				t.Errorf("Release gave %t and %v", released, err)
			}
			if group, queue := queueOf(t, backend, pod); queue != j.gang.Queue {
				t.Errorf("the group %s is in the queue %s", group, queue)
			}
		})
	}
}

func TestKAIGangGoesToTheQueueOnItsTemplate(t *testing.T) {
	needLocal(t, "kai")
	j := newJob(t, "kai", 2)
	j.addNode("node", nil, 2)
	metav1.SetMetaDataLabel(&j.gang.Roles[0].Template.ObjectMeta, "kai.scheduler/queue", j.owner.Namespace)
	j.awaitWaiting(podgroup.ReasonQueueNotFound, 0)
	harness.Must(t, local.AddKAIQueue(t.Context(), j.owner.Namespace))
	j.awaitBound(2)
}

func TestFollowerIsResizedUnderItsOwnersGroup(t *testing.T) {
	for _, backend := range []string{"volcano", "kai"} {
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			j := newJob(t, backend, 0)
			j.addNode("node", nil, 4)
			j.gang.Roles, j.gang.OmitRoleMinimums = []podgroup.Role{harness.Role("a", 2, j.room), harness.Role("b", 1, j.room)}, true
			_, err := j.gangs.Reconcile(t.Context(), j.owner, j.gang, podgroup.PodsOf([]corev1.Pod{}, "role"))
			harness.Must(t, err)

			child := harness.Owner(j.owner.Namespace, "child")
			child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(j.owner, j.owner.GroupVersionKind())}
			resized := podgroup.Gang{Roles: []podgroup.Role{harness.Role("a", 0, j.room), harness.Role("b", 4, j.room)}}
			harness.Eventually(t, func() error {
				state, err := j.gangs.Follow(t.Context(), child, resized, podgroup.PodsOf(harness.Pods(t, admin, child.Namespace), "role"))
				harness.Must(t, err)
				for i := int32(0); i < 4 && !state.DelayPodCreation(); i++ {
					template := resized.Roles[1].Template.DeepCopy()
					harness.Must(t, state.Decorate(template, "b"))
					j.createPod("b", i, template)
				}
				return harness.Unless(state.Status.Reason == podgroup.ReasonScheduled, "got %+v", state.Status)
			})
		})
	}
}

func TestIgnoredResourceDoesNotHoldAGang(t *testing.T) {
	needLocal(t, "scheduler-plugins")
	j := newJob(t, "scheduler-plugins", 2)
	j.addNode("node", nil, 2)
	// Only in the total, as if an extender took it out of the scheduler's own check of each pod.
	j.gang.Roles[0].ExtraResources = testjob.Amounts("example.com/gpumem", "4000")
	j.awaitWaiting(podgroup.ReasonUnschedulable, 0)
	connection, _ := harness.Connect(t, restConfig, j.owner.Namespace)
	j.gangs = harness.Manager(t, harness.Backend(t, connection, "scheduler-plugins"), podgroup.Options{IgnoredResources: []corev1.ResourceName{"example.com/gpumem"}})
	j.awaitBound(2)
}
