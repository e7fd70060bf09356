package backends_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

const (
	oneMorePod       = "Waiting for room for 1 more pod: 6 nodes with too little nvidia.com/gpu."
	noPreemption     = " no new claims to deallocate, preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling., PodGroup ml/train gets rejected due to Pod train-worker-3 is unschedulable even after PostFilter"
	nativeOneShort   = "pod group is unschedulable, 0/1 placements are available, first placement status: minCount (4) cannot be satisfied: 3 scheduled, 0 remaining, pod group preemption: No preemption victims found for incoming preemptor"
	kaiOneShort      = "PodSchedulingErrors: Resources were found for 3 pods from all sub-groups while sub-group worker requires 4 pods for gang scheduling. Additional pods cannot be scheduled in this sub-group due to: no nodes with enough resources were found: "
	tooFewGPUsOnEach = "0/6 nodes are available: 6 Insufficient nvidia.com/gpu."
)

// The scheduler tier logs these, from Volcano v1.15.1, coscheduling v0.34.7,
// kube-scheduler v1.37.2 and KAI v0.17.0. Names have been changed, and one of KAI's is cut short.
var capturedMessages = []struct{ backend, message, onGroup, want string }{
	{
		"volcano", "0/6 nodes are unavailable: 6 Insufficient nvidia.com/gpu.",
		"1/4 tasks in gang unschedulable: pod group is not ready, 4 Pending, 4 minAvailable; Pending: 1 Unschedulable, 3 Schedulable. Origin reason is train-worker-3: 0/6 nodes are unavailable: 6 Insufficient nvidia.com/gpu.",
		oneMorePod,
	},
	{"volcano", "0/3 nodes are unavailable: 3 Insufficient pods.", "", "Waiting for room for the gang: 3 nodes with no free pod slot."},
	{"volcano", "0/2 nodes are unavailable: 2 node(s) had untolerated taint(s).", "", "Waiting for room for the gang: 2 nodes with a taint that the pod does not tolerate."},
	{
		"volcano", "2/2 tasks in gang unschedulable: pod group is not ready, 2 Pending, 2 minAvailable; Pending: 2 Unschedulable", "",
		"Waiting for the scheduler to place 2 more pods: it names no node, so the cluster is full, or the queue's share of it.",
	},
	{"volcano", "resource in cluster is overused: overused nvidia.com/gpu", "", "Waiting for room for the gang: the cluster has too little nvidia.com/gpu."},
	{"volcano", "queue resource quota insufficient: insufficient nvidia.com/gpu", "", `Waiting for room in queue "limited": it has too little nvidia.com/gpu left.`},

	{"scheduler-plugins", "0/3 nodes are available: resource gap: map[pods:{{1 0} {<nil>}  DecimalSI}]." + noPreemption, "", "Waiting for room for 1 more pod."},
	{
		"scheduler-plugins", "0/2 nodes are available: resource gap: map[nvidia.com/gpu:{{16 0} {<nil>}  DecimalSI}]." + noPreemption, "",
		"Waiting for room for the gang: the cluster is short of 16 nvidia.com/gpu.",
	},
	{
		"scheduler-plugins", "0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector." + noPreemption, "",
		"Waiting for room for the gang: 2 nodes outside the pod's node selector or affinity.",
	},
	{"scheduler-plugins", "0/1 nodes are available: 1 optimistic rejection in PostFilter.", "", "Waiting for room for the gang: another of its pods did not fit."},
	{
		"scheduler-plugins", "0/6 nodes are available: pre-filter pod train-worker-0 cannot find enough sibling pods, current pods number: 1, minMember of group: 4." + noPreemption, "",
		"Waiting for the scheduler to see all of the gang's pods: at its last try it found 1 of 4.",
	},

	{"native", tooFewGPUsOnEach, nativeOneShort, oneMorePod},
	{"native", nativeOneShort, nativeOneShort, "Waiting for room for 1 more pod."},
	{"native", tooFewGPUsOnEach, "0/1 placements are available, first placement status: scheduling policy's minimum threshold (4) cannot be satisfied: 3 scheduled, 1 unschedulable, 0 not-evaluated", oneMorePod},
	{"native", "0/3 nodes are available: 3 Too many pods.", "", "Waiting for room for the gang: 3 nodes with no free pod slot."},

	{"kai", kaiOneShort + "6 node(s) didn't have enough resources: GPUs..", "", oneMorePod},
	{"kai", kaiOneShort + "3 node(s) didn't have enough resources: pods..", "", "Waiting for room for 1 more pod: 3 nodes with no free pod slot."},
	{
		"kai", "OverLimit: limited quota has reached the allowable limit of GPUs. Limit is 16 GPUs, currently 0 GPUs allocated and workload requested 32 GPUs.", "",
		`Waiting for room in queue "limited": the gang needs 32 nvidia.com/gpu, and 0 of 16 are in use.`,
	},
	{
		"kai", "Unable to schedule podgroup: 3 Resources were not found for pod ml/train-worker-1 due to: The pod ml/train-worker-1 requires GPU: 8, CPU: 0 (cores), memory: 0 (GB), pods: 1. " +
			"Max GPU resources available in a single node in the default node-pool is topped at 7. \n", "",
		"Waiting for room for the gang: one pod needs more nvidia.com/gpu than the largest node's 7.",
	},
	{
		"kai", "Unable to schedule podgroup", "",
		`Waiting in queue "limited": the scheduler gives no cause, so check that this queue has room and is not a parent of other queues.`,
	},
}

func backendNamed(t *testing.T, name string) podgroup.Backend {
	backend, err := backends.New(t.Context(), nil, name, backends.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return backend
}

func fourWorkers() *podgroup.Spec {
	return &podgroup.Spec{MinMember: 4, Queue: "limited", Roles: []podgroup.RoleSpec{{Name: "worker", Replicas: 4, MinMember: 4}}}
}

func TestCapturedMessagesInPlainWords(t *testing.T) {
	for _, c := range capturedMessages {
		interpreter := backendNamed(t, c.backend).(podgroup.Interpreter)
		if got := interpreter.Interpret(podgroup.InterpretRequest{Spec: fourWorkers(), Message: c.message, GroupMessage: c.onGroup}); got != c.want {
			t.Errorf("%s: %s\n got %s\nwant %s", c.backend, c.message, got, c.want)
		}
		for _, unknown := range []string{"", "the moon is full", "0/2 nodes are available: 2 node(s) lack a moon."} {
			if got := interpreter.Interpret(podgroup.InterpretRequest{Spec: fourWorkers(), Message: unknown}); got != "" {
				t.Errorf("%s guessed %q from %q", c.backend, got, unknown)
			}
		}
		// A server cuts a long message anywhere, and a resource can have a long name.
		long := strings.ReplaceAll(c.message, "nvidia.com/gpu", strings.Repeat("é", 200))
		for end := len(long); end > 0; end -= 7 {
			if got := interpreter.Interpret(podgroup.InterpretRequest{Spec: fourWorkers(), Message: long[:end], GroupMessage: c.onGroup}); len(got) > 300 {
				t.Fatalf("%s: got %d bytes from %q", c.backend, len(got), long[:end])
			}
		}
	}
}

func TestRequiredTopologyHidesTheNumbersOfOneDomain(t *testing.T) {
	spec := fourWorkers()
	spec.Topology = &podgroup.Topology{Level: "rack", Required: true}
	for _, c := range capturedMessages {
		if got := backendNamed(t, c.backend).(podgroup.Interpreter).Interpret(podgroup.InterpretRequest{Spec: spec, Message: c.message, GroupMessage: c.onGroup}); c.want == oneMorePod && got != "Waiting for room for the gang within one rack: nodes with too little nvidia.com/gpu." {
			t.Errorf("%s: got %s", c.backend, got)
		}
	}
}

func TestMessageGetsItsNumberAsSoonAsTheGroupHasIt(t *testing.T) {
	scheduler := fake.Like(backendNamed(t, "native"))
	gangs, err := podgroup.NewManager(scheduler, podgroup.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var pods []*corev1.Pod
	reconcile := func() podgroup.Result {
		state, err := gangs.Reconcile(t.Context(), testjob.New("job"), testjob.Gang(testjob.Role("worker", 4)), podgroup.PodsOf(pods, ""))
		if err != nil {
			t.Fatal(err)
		}
		return state
	}
	for range 4 {
		pod, _ := reconcile().NewPod("worker")
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: tooFewGPUsOnEach}}
		pods = append(pods, pod)
	}
	err = scheduler.Edit(reconcile().Group.Key(), func(group *podgroup.PodGroup) {
		group.Status = podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonUnschedulable, Message: nativeOneShort, SchedulerMessage: nativeOneShort}
	})
	if status := reconcile().Status; err != nil || status.Message != oneMorePod || status.SchedulerMessage != tooFewGPUsOnEach {
		t.Errorf("got %+v and %v", status, err)
	}
}

func TestKAIDoesNotWaitForRoomForPodsThatRun(t *testing.T) {
	const message = "PodSchedulingErrors: Resources were found for 0 pods while 5 are required for gang scheduling. " +
		"Additional pods cannot be scheduled due to: no nodes with enough resources were found: 3 node(s) didn't have enough resources: GPUs.."
	j := newJob(t, "kai", podgroup.Options{})
	j.gang.Roles = []podgroup.Role{testjob.Role("worker", 5, "cpu", "1")}
	j.start()
	for _, pod := range j.pods[3:] {
		pod.Spec.NodeName = ""
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: message}}
	}
	if got := j.reconcile().Status.Message; !strings.HasPrefix(got, "Waiting for room for 2 more pods") {
		t.Errorf("got %q", got)
	}
}

func TestMisconfiguredNativeGangIsNotSaidToLackRoom(t *testing.T) {
	for _, reason := range []string{"SchedulerError", "PodGroupError"} { // Kubernetes 1.37 and 1.38
		j := newJob(t, "native", podgroup.Options{})
		j.start()
		j.pods[0].Spec.NodeName = ""
		group := j.native()
		group.Object["status"] = map[string]any{"conditions": []any{
			map[string]any{"type": "PodGroupInitiallyScheduled", "status": "False", "reason": reason, "message": "priorities differ"},
		}}
		j.must(j.client.Update(t.Context(), group))
		if got := j.reconcile().Status; got.Reason != podgroup.ReasonSchedulerError || !strings.HasPrefix(got.Message, "priorities differ") {
			t.Errorf("%s: got %+v", reason, got)
		}
	}
}
