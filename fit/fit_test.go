package fit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func requestFor(gang podgroup.Gang) fit.Request {
	backend := fake.New(fake.Options{})
	return fit.Request{Backend: backend.Describe(), Group: testjob.Plan(backend, gang).Group}
}

func newNode(name, rack string, allocatable ...string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": rack}},
		Status:     corev1.NodeStatus{Allocatable: testjob.Amounts(append([]string{"pods", "110"}, allocatable...)...)},
	}
}

func podOn(node string, requests ...string) *corev1.Pod {
	pod := &corev1.Pod{Spec: testjob.Template(requests...).Spec}
	pod.Spec.NodeName = node
	return pod
}

// A setting is four workers of 4 CPUs, which just fit two racks of two nodes.
type setting struct {
	gang    podgroup.Gang
	nodes   []*corev1.Node
	pods    []*corev1.Pod
	request fit.Request
}

func (s *setting) worker() *podgroup.Role { return &s.gang.Roles[0] }

func (s *setting) taint(key string) {
	s.nodes[0].Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
}

func (s *setting) quota(key, used, hard string) {
	s.request.Quotas = []corev1.ResourceQuota{{
		ObjectMeta: metav1.ObjectMeta{Name: "team"},
		Spec:       corev1.ResourceQuotaSpec{Hard: testjob.Amounts(key, hard)}, Status: corev1.ResourceQuotaStatus{Used: testjob.Amounts(key, used)},
	}}
}

func TestCheck(t *testing.T) {
	oneRack := &podgroup.Topology{Level: "rack", Required: true}
	for name, c := range map[string]struct {
		change  func(*setting)
		verdict fit.Verdict
		// text is the cause, or with MayFit something that was not considered.
		text string
	}{
		"just fits": {func(*setting) {}, fit.MayFit, "preemption"},
		"a pod is in the way": {
			func(s *setting) { s.pods = append(s.pods, podOn("a", "cpu", "1m")) },
			fit.NotNow, "Only 3 of 4 worker pods fit: each needs 4 cpu, and the nodes have 15999m free.",
		},
		"a finished pod is not": {func(s *setting) {
			s.pods = append(s.pods, podOn("a", "cpu", "1"))
			s.pods[0].Status.Phase = corev1.PodSucceeded
		}, fit.MayFit, "preemption"},
		"a runtime class may tolerate a taint": {
			func(s *setting) { s.taint("sandbox"); s.worker().Template.Spec.RuntimeClassName = new("gvisor") }, fit.MayFit, "the taint sandbox:NoSchedule, for which admission may add a toleration",
		},
		"the minimum is lower": {func(s *setting) { s.worker().Replicas, s.worker().MinMember = 9, new(int32(4)) }, fit.MayFit, "preemption"},
		"a late role counts": {func(s *setting) {
			s.gang.Roles = append(s.gang.Roles, testjob.Role("launcher", 1, "cpu", "1"))
			s.gang.Roles[1].Late = true
		}, fit.Never, "The gang needs 17 cpu, and the nodes that it may use have 16 in all."},
		"deferred pods count": {
			func(s *setting) { s.worker().Replicas, s.worker().Deferred = 5, new(int32(4)) },
			fit.Never, "Only 4 of 5 worker pods fit, even on empty nodes: each needs 4 cpu, and the nodes have 16 in all.",
		},
		"every pod is late": {func(s *setting) { s.worker().Late = true }, fit.MayFit, "preemption"},
		"only the gang's own pods are in the way": {func(s *setting) {
			s.worker().Replicas = 6
			s.pods = []*corev1.Pod{podOn("a", "cpu", "4"), podOn("b", "cpu", "4"), podOn("c", "cpu", "4")}
			s.request.Pods = map[string]podgroup.PodCounts{"worker": {Live: 6, Bound: 3}}
		}, fit.Never, "Only 4 of 6 worker pods fit, even on empty nodes: each needs 4 cpu, and the nodes have 16 in all."},
		"a device class provides the resource": {func(s *setting) {
			s.gang.Roles[0] = testjob.Role("worker", 2, "example.com/gpu", "1")
			s.request.IgnoredResources = []corev1.ResourceName{"example.com/gpu"}
		}, fit.MayFit, "the resource example.com/gpu, which nodes can have without saying so"},
		"a node is starting": {
			func(s *setting) { s.taint("karpenter.sh/unregistered") },
			fit.NotNow, "Only 3 of 4 worker pods fit: there is 1 node with the taint karpenter.sh/unregistered:NoSchedule.",
		},
		"a starting node has yet to offer its devices": {func(s *setting) {
			s.taint(corev1.TaintNodeNotReady)
			s.gang.Roles[0] = testjob.Role("worker", 1, "example.com/gpu", "1")
		}, fit.NotNow, "One worker pod needs 1 example.com/gpu, and the largest node that it may use has 0."},
		"JobSet tolerates its own taint": {
			func(s *setting) { s.taint("alpha.jobset.sigs.k8s.io/no-schedule"); s.worker().Varied = true },
			fit.MayFit, "the taint alpha.jobset.sigs.k8s.io/no-schedule:NoSchedule, for which admission may add a toleration",
		},
		"a quota wants a limit": {
			func(s *setting) { s.quota("limits.cpu", "0", "99"); s.request.HasNoLimitRange = true },
			fit.Never, `Quota "team" refuses every worker pod, since a container states no limits.cpu.`,
		},
		"a LimitRange may give that limit": {func(s *setting) { s.quota("limits.cpu", "0", "99") }, fit.MayFit, "preemption"},
		"the gang's own pods are bound": {func(s *setting) {
			s.pods, s.request.Pods = append(s.pods, podOn("a", "cpu", "4")), map[string]podgroup.PodCounts{"worker": {Live: 4, Bound: 1}}
		}, fit.MayFit, "preemption"},
		"two roles fit only alone": {
			func(s *setting) { s.gang.Roles = append(s.gang.Roles, testjob.Role("head", 1, "cpu", "3")) },
			fit.Never, "Only 4 of 5 pods fit, even on empty nodes: each needs 3 cpu on one node, and although the nodes have 16 in all, only 4 of them can take a pod.",
		},
		"a pod is too large": {
			func(s *setting) { s.gang.Roles[0] = testjob.Role("worker", 1, "cpu", "5") },
			fit.Never, "One worker pod needs 5 cpu, and the largest node that it may use has 4.",
		},
		"no nodes":            {func(s *setting) { s.nodes = nil }, fit.Never, "The cluster has no nodes."},
		"nodes are not known": {func(s *setting) { s.nodes, s.request.IgnoreNodes = nil, true }, fit.MayFit, "nodes"},
		"a taint":             {func(s *setting) { s.taint("dedicated") }, fit.Never, "Only 3 of 4 worker pods fit, even on empty nodes: there is 1 node with the taint dedicated:NoSchedule."},
		"a tolerated taint": {func(s *setting) {
			s.taint("dedicated")
			s.worker().Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}, fit.MayFit, "preemption"},
		"a taint that passes": {
			func(s *setting) { s.taint(corev1.TaintNodeDiskPressure) },
			fit.NotNow, "Only 3 of 4 worker pods fit: there is 1 node with the taint node.kubernetes.io/disk-pressure:NoSchedule.",
		},
		"a taint that admission may tolerate": {func(s *setting) {
			s.taint("nvidia.com/gpu")
			s.gang.Roles[0], s.nodes[0].Status.Allocatable = testjob.Role("worker", 1, "nvidia.com/gpu", "1"), testjob.Amounts("pods", "1", "nvidia.com/gpu", "1")
		}, fit.MayFit, "the taint nvidia.com/gpu:NoSchedule, for which admission may add a toleration"},
		"a cordon": {func(s *setting) { s.nodes[0].Spec.Unschedulable = true }, fit.NotNow, "Only 3 of 4 worker pods fit: there is 1 node cordoned."},
		"a selector": {
			func(s *setting) { s.worker().Template.Spec.NodeSelector = map[string]string{"rack": "1"} },
			fit.Never, "Only 2 of 4 worker pods fit, even on empty nodes: there are 2 nodes outside the node selector rack=1.",
		},
		"one rack": {
			func(s *setting) { s.gang.Topology = oneRack },
			fit.Never, "The gang needs 4 pods within one rack, and none has room for more than 2, even on empty nodes.",
		},
		"preferably one rack": {func(s *setting) { s.gang.Topology = &podgroup.Topology{Level: "rack"} }, fit.MayFit, "preemption"},
		"each replica in a rack": {func(s *setting) {
			s.worker().Subgroup, s.nodes[0].Labels["rack"] = &podgroup.Subgroup{Size: 2, IndexLabel: "replica", Topology: oneRack}, "2"
		}, fit.Never, "The gang needs 2 replicas of 2 pods, each within one rack, and there is room for 1, even on empty nodes."},
		"a queue is in use": {func(s *setting) {
			s.request.Queues = []fit.Queue{{Name: "research", Hard: testjob.Amounts("cpu", "20"), Used: testjob.Amounts("cpu", "5")}}
		}, fit.NotNow, `Too little is left in queue "research": the gang needs 16 cpu, and 5 of 20 are in use.`},
		"a quota is too small": {func(s *setting) { s.quota("count/pods", "0", "3") }, fit.Never, `The gang needs 4 count/pods, and quota "team" allows 3, with 0 in use.`},
		"a quota has counted the pods": {func(s *setting) {
			s.quota("requests.cpu", "16", "16")
			s.request.Pods = map[string]podgroup.PodCounts{"Worker": {Live: 4}}
		}, fit.MayFit, "preemption"},
		"a quota has scopes": {func(s *setting) {
			s.quota("cpu", "0", "1")
			s.request.Quotas[0].Spec.Scopes = []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}
		}, fit.MayFit, `quota "team", which has scopes`},
	} {
		t.Run(name, func(t *testing.T) {
			s := &setting{gang: testjob.Gang(testjob.Role("worker", 4, "cpu", "4"))}
			for i, name := range []string{"a", "b", "c", "d"} {
				s.nodes = append(s.nodes, newNode(name, fmt.Sprint(i/2), "cpu", "4"))
			}
			c.change(s)
			var cluster fit.Cluster
			for _, pod := range s.pods {
				cluster.AddPod(pod)
			}
			for _, node := range s.nodes {
				cluster.AddNode(node)
			}
			planned := requestFor(s.gang)
			s.request.Backend, s.request.Group = planned.Backend, planned.Group
			report := cluster.Check(s.request)
			if report.Verdict != c.verdict || (report.Cause != c.text && !slices.Contains(report.NotConsidered, c.text)) {
				t.Errorf("got %s: %s\nwant %s: %s\nnot considered: %s", report.Verdict, report.Cause, c.verdict, c.text, strings.Join(report.NotConsidered, "; "))
			}
		})
	}
}

// BenchmarkLargestCluster is Kubernetes' stated limit of 5,000 nodes and 150,000 pods, from the first node to the answer.
func BenchmarkLargestCluster(b *testing.B) {
	var nodes []*corev1.Node
	var pods []*corev1.Pod
	for i := range 5000 {
		nodes = append(nodes, newNode(fmt.Sprint("node-", i), fmt.Sprint(i/20), "cpu", "96", "memory", "1Ti", "nvidia.com/gpu", "8"))
		for range 30 {
			pods = append(pods, podOn(nodes[i].Name, "cpu", "2", "memory", "8Gi"))
		}
	}
	gang := testjob.Gang(testjob.Role("master", 1, "cpu", "4"), testjob.Role("worker", 64, "cpu", "32", "memory", "256Gi", "nvidia.com/gpu", "8"))
	gang.Topology = &podgroup.Topology{Level: "rack", Required: true}
	request := requestFor(gang)
	b.ReportAllocs()
	for b.Loop() {
		var cluster fit.Cluster
		for _, node := range nodes {
			cluster.AddNode(node)
		}
		for _, pod := range pods {
			cluster.AddPod(pod)
		}
		if report := cluster.Check(request); report.Verdict != fit.Never {
			b.Fatalf("got %+v", report)
		}
	}
}

func TestGangWithoutPodsIsJudgedByItsTotal(t *testing.T) {
	var cluster fit.Cluster
	cluster.AddNode(newNode("a", "1", "example.com/gpu", "4"))
	cluster.AddPod(podOn("a", "example.com/gpu", "1"))
	for total, want := range map[string]string{
		"3": "MayFit ",
		"4": "NotNow The gang needs 4 example.com/gpu, and the nodes that it may use have 3 free.",
		"7": "Never The gang needs 7 example.com/gpu, and the nodes that it may use have 4 in all.",
	} {
		group := &podgroup.PodGroup{Spec: podgroup.Spec{MinMember: 2, MinResources: testjob.Amounts("example.com/gpu", total)}}
		if report := cluster.Check(fit.Request{Group: group}); fmt.Sprint(report.Verdict, " ", report.Cause) != want {
			t.Errorf("got %+v, want %s", report, want)
		}
	}
}
