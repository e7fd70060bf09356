package scheduler_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/internal/cli/inspect"
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// A stuckJob is four workers of 8 GPUs that cannot start, and what their owner must be told.
type stuckJob struct {
	name string
	// nodes has each node's GPUs, of which taken are in use.
	nodes, taken []int
	// podSlots, nodeSpec and podSpec are for each node or pod, the last two in YAML.
	podSlots, nodeSpec, podSpec string
	// queue is "limited" to 16 GPUs, or a "parent". quota is the namespace's GPUs, of which a pod has 8.
	queue string
	quota int

	// status and cause are the plugin's, before and after the job is submitted.
	status  int
	cause   string
	numbers []string
	// message starts the job's condition, on each backend or else under "".
	message map[string]string
}

var stuckJobs = []stuckJob{
	{
		name: "one node short", nodes: []int{32, 32, 32}, podSlots: "1",
		status: plugin.ExitNever, cause: "Only 3 of 4 worker pods fit, even on empty nodes: the nodes have 3 pod slots in all.",
		message: map[string]string{"": "Waiting for room for 1 more pod"},
	},
	{
		name: "enough GPUs, on too many nodes", nodes: []int{8, 8, 8, 8, 8, 8}, taken: []int{0, 0, 0, 4, 4, 4},
		status:  plugin.ExitNotNow,
		cause:   "Only 3 of 4 worker pods fit: each needs 8 nvidia.com/gpu on one node, and although the nodes have 36 free, only 3 of them can take a pod.",
		numbers: []string{"nvidia.com/gpu 8 32 36 8", "3 nodes with too little nvidia.com/gpu node-3, node-4, node-5"},
		message: map[string]string{
			"":                  "Waiting for room for 1 more pod: 6 nodes with too little nvidia.com/gpu.",
			"scheduler-plugins": "Waiting for room for the gang: 6 nodes with too little nvidia.com/gpu.",
		},
	},
	{
		name: "tainted", nodes: []int{16, 16}, nodeSpec: "taints: [{key: dedicated, value: inference, effect: NoSchedule}]",
		status: plugin.ExitNever, cause: "None of 4 worker pods fits, even on empty nodes: there are 2 nodes with the taint dedicated=inference:NoSchedule.",
		message: map[string]string{"": "Waiting for room for "},
	},
	{
		name: "outside the selector", nodes: []int{16, 16}, podSpec: "nodeSelector: {pool: h100},",
		status: plugin.ExitNever, cause: "None of 4 worker pods fits, even on empty nodes: there are 2 nodes outside the node selector pool=h100.",
		message: map[string]string{"": "Waiting for room for "},
	},
	{
		name: "larger than any node", nodes: []int{7, 7, 7, 7, 7},
		status: plugin.ExitNever, cause: "One worker pod needs 8 nvidia.com/gpu, and the largest node that it may use has 7.",
		message: map[string]string{"": "Waiting for room for "},
	},
	{
		name: "larger than the cluster", nodes: []int{8, 8},
		status: plugin.ExitNever, cause: "Only 2 of 4 worker pods fit, even on empty nodes: each needs 8 nvidia.com/gpu, and the nodes have 16 in all.",
		message: map[string]string{"": "Waiting for room for "},
	},
	{
		name: "larger than its queue", nodes: []int{64}, queue: "limited",
		status: plugin.ExitNever, cause: `The gang needs 32 nvidia.com/gpu, and queue "limited" allows 16, with 0 in use.`,
		message: map[string]string{"": `Waiting for room in queue "limited": `},
	},
	{
		name: "larger than its quota", nodes: []int{64}, quota: 24,
		status: plugin.ExitNever, cause: `The gang needs 32 requests.nvidia.com/gpu, and quota "gpus" allows 24, with `,
		message: map[string]string{"": "Waiting for pods to be created: the gang needs 4."},
	},
	{
		name: "its quota is in use", nodes: []int{64}, quota: 32,
		status: plugin.ExitNotNow, cause: `Too little is left in quota "gpus": the gang needs `, numbers: []string{"ResourceQuota/gpus requests.nvidia.com/gpu", "of 32 are in use"},
		message: map[string]string{"": "Waiting for pods to be created: the gang needs 4."},
	},
	{ // last, since Volcano admits no gang at all while one is in a parent queue
		name: "in a parent queue", nodes: []int{64}, queue: "parent",
		status: plugin.ExitNever, cause: `Queue "parent" is a parent of other queues, and only a leaf queue takes gangs.`,
		message: map[string]string{"": `Waiting in queue "parent": `},
	},
}

func TestOwnerIsToldTheCause(t *testing.T) {
	for _, scheduler := range harness.Storing() {
		backend := scheduler.Backend
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			own := harness.StartCluster(t, localcluster.Options{
				Backends: []string{backend}, Schedulers: []string{backend}, JobCRDs: true, GarbageCollector: true, HierarchicalQueues: true,
			})
			harness.RunExampleOperator(t, own.Config, backend, "")
			hasQueues := addQueues(t, own, backend)
			for _, c := range stuckJobs {
				if c.queue == "" || hasQueues {
					t.Run(c.name, func(t *testing.T) { c.run(t, own, backend) })
				}
			}
		})
	}
}

func addQueues(t *testing.T, own *localcluster.Cluster, backend string) bool {
	for _, queue := range [][2]string{{"limited", ""}, {"parent", ""}, {"child", "parent"}} {
		limit := corev1.ResourceList{}
		if queue[0] == "limited" {
			limit = testjob.Amounts(gpu, "16")
		}
		if !addQueue(t, own, backend, queue[0], queue[1], limit) {
			return false
		}
	}
	return true
}

const gpu = "nvidia.com/gpu"

// addQueue adds a queue that limits only GPUs, and returns false if the backend has no queues.
func addQueue(t *testing.T, own *localcluster.Cluster, backend, name, parent string, limit corev1.ResourceList) bool {
	gpus, limited := limit[gpu]
	switch backend {
	case "volcano":
		capability, err := json.Marshal(limit)
		harness.Must(t, err)
		harness.Eventually(t, func() error { // until the webhook has seen the parent
			_, err := own.Apply(t.Context(), fmt.Sprintf("{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: %s}, spec: {weight: 1, parent: %s, capability: %s}}",
				name, cmp.Or(parent, "root"), capability))
			return err
		})
		harness.Must(t, own.SetVolcanoQueueState(t.Context(), name, "Open"))
	case "kai":
		most := "-1"
		if limited {
			most = gpus.String()
		}
		_, err := own.Apply(t.Context(), fmt.Sprintf(`{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: %s}, spec: {parentQueue: %q,
			resources: {cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}, gpu: {quota: %s, limit: %[3]s}}}}`, name, cmp.Or(parent, "default-queue-parent"), most))
		harness.Must(t, err)
	default:
		return false
	}
	return true
}

func (c stuckJob) run(t *testing.T, own *localcluster.Cluster, backend string) {
	ctx, namespace := t.Context(), harness.Namespace(t, own.Client)
	c.arrange(t, own, namespace)
	manifest := fmt.Sprintf(`{apiVersion: kubeflow.org/v1, kind: JAXJob, metadata: {namespace: %s, name: train}, spec: {runPolicy: {schedulingPolicy: {queue: %q}},
		jaxReplicaSpecs: {Worker: {replicas: 4, template: {spec: {%s containers: [{name: main, image: main, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}}}`, namespace, c.queue, c.podSpec)
	manifest = "---\n" + strings.ReplaceAll(manifest, "\t", " ")
	kubectl := harness.PluginFor(t, own.Config, namespace)
	if forecast := kubectl.Run("fit -f - --backend "+backend, manifest); backend == "volcano" && c.queue == "parent" {
		// No object says whether Volcano's queues are hierarchical, so only a gang that waits can show it.
		harness.Must(t, forecast.Want(plugin.ExitOK, `queue "parent" is a parent`))
	} else {
		harness.Must(t, forecast.Want(c.status, append(c.numbers, c.cause)...))
	}

	job, err := own.Apply(ctx, manifest)
	harness.Must(t, err)
	defer func() {
		harness.Must(t, own.Client.Delete(ctx, job))
		harness.Eventually(t, func() error {
			harness.Must(t, own.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(namespace), client.GracePeriodSeconds(0)))
			return kubectl.Run("list", "").Want(plugin.ExitOK, "No gangs found")
		})
		harness.Must(t, own.Client.DeleteAllOf(ctx, &corev1.Node{}))
	}()
	var why struct{ Items []inspect.Diagnosis }
	want := cmp.Or(c.message[backend], c.message[""])
	harness.Eventually(t, func() error {
		condition := harness.AwaitReason(t, own.Client, job, podgroup.ReasonUnschedulable, podgroup.ReasonOverCapacity, podgroup.ReasonAwaitingAdmission, podgroup.ReasonAwaitingPods)
		return harness.Unless(strings.HasPrefix(condition.Message, want) && len(condition.Message) <= cause.MaxBytes, "the message is %q, want %q", condition.Message, want)
	})
	harness.Eventually(t, func() error {
		return kubectl.Run("why jaxjob/train", "").Want(plugin.ExitOK, append(c.numbers, c.cause, "Next:", "Not considered: preemption")...)
	})
	harness.Must(t, json.Unmarshal([]byte(kubectl.Run("why jaxjob/train -o json", "").Out), &why))
	t.Logf("%s\n%q", why.Items[0].Message, why.Items[0].SchedulerMessage)
	if bound := slices.DeleteFunc(harness.Bound(harness.Pods(t, own.Client, namespace)), func(pod corev1.Pod) bool { return pod.OwnerReferences == nil }); len(bound) > 0 {
		t.Errorf("%d pods are bound", len(bound))
	}
}

func (c stuckJob) arrange(t *testing.T, own *localcluster.Cluster, namespace string) {
	ctx := t.Context()
	for i, gpus := range c.nodes {
		name := fmt.Sprint("node-", i)
		harness.Must(t, own.AddNode(ctx, name, nil, testjob.Amounts(gpu, fmt.Sprint(gpus), "pods", cmp.Or(c.podSlots, "110"))))
		_, err := own.Apply(ctx, fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {%s}}", name, c.nodeSpec))
		harness.Must(t, err)
		if i < len(c.taken) && c.taken[i] > 0 {
			addBoundPod(t, own, namespace, name, testjob.Amounts(gpu, fmt.Sprint(c.taken[i])))
		}
	}
	if c.quota > 0 {
		addBoundPod(t, own, namespace, "node-0", testjob.Amounts(gpu, "8"))
		addQuota(t, own, namespace, c.quota)
	}
}

func addBoundPod(t *testing.T, own *localcluster.Cluster, namespace, node string, limits corev1.ResourceList) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "main", Resources: corev1.ResourceRequirements{Limits: limits}}}}}
	pod.Namespace, pod.GenerateName = namespace, "other-"
	harness.Must(t, own.Client.Create(t.Context(), pod))
	return pod
}

// addQuota returns a quota of GPUs once its use has been counted.
func addQuota(t *testing.T, own *localcluster.Cluster, namespace string, gpus int) (quota corev1.ResourceQuota) {
	_, err := own.Apply(t.Context(), fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: gpus}, spec: {hard: {requests.nvidia.com/gpu: "%d"}}}`, namespace, gpus))
	harness.Must(t, err)
	harness.Eventually(t, func() error {
		err := own.Client.Get(t.Context(), types.NamespacedName{Namespace: namespace, Name: "gpus"}, &quota)
		return harness.Unless(len(quota.Status.Used) > 0, "the quota has no status: %v", err)
	})
	return quota
}
