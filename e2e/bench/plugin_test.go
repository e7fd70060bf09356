package bench_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

const largestNodes, largestPods = 5000, 150_000

// BenchmarkPlugin runs the command on Kubernetes' largest cluster, all of whose pods are in one namespace. Half of
// them are in gangs. A proxy before the API server makes up the pages of nodes and pods.
func BenchmarkPlugin(b *testing.B) {
	program := buildPlugin(b)
	namespace := harness.Namespace(b, local.Client)
	connection, _ := harness.Connect(b, local.Config, namespace)
	_, err := testjob.Reconcile(b.Context(), harness.Manager(b, harness.Backend(b, connection, "scheduler-plugins"), podgroup.Options{}), harness.Owner(namespace, "gang-0"), harness.Workers(64))
	harness.Must(b, err)
	kubeconfig := harness.PluginFor(b, &rest.Config{Host: largestCluster(b, namespace)}, namespace).Kubeconfig

	for _, c := range [][2]string{{"fit -f - --backend scheduler-plugins", "10k"}, {"why pg/gang-0", "400k"}, {"list -A", "gang-0"}} {
		b.Run(strings.Fields(c[0])[0], func(b *testing.B) {
			for b.Loop() {
				command := exec.CommandContext(b.Context(), program, append(strings.Fields(c[0]), "--kubeconfig", kubeconfig)...)
				command.Stdin = strings.NewReader(harness.JobManifest(namespace, "new", "{cpu: 1}", "{}"))
				var output strings.Builder
				command.Stdout, command.Stderr = &output, &output
				harness.Must(b, command.Start())
				b.ReportMetric(peakMemoryUntilExit(b, command.Process.Pid), "peak-MiB")
				_ = command.Wait() // a verdict can be an exit status
				if !strings.Contains(output.String(), c[1]) || strings.Contains(output.String(), "error:") {
					b.Fatalf("got %s", &output)
				}
			}
		})
	}
}

// peakMemoryUntilExit polls, since the peak that Linux reports at a child's exit starts from its parent's.
func peakMemoryUntilExit(b *testing.B, pid int) (mebibytes float64) {
	var kibibytes float64
	for {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		harness.Must(b, err)
		_, peak, isRunning := strings.Cut(string(status), "VmHWM:")
		if !isRunning {
			return kibibytes / 1024
		}
		_, err = fmt.Sscan(peak, &kibibytes)
		harness.Must(b, err)
		time.Sleep(20 * time.Millisecond)
	}
}

func buildPlugin(b *testing.B) (program string) {
	program = filepath.Join(b.TempDir(), "kubectl-gang")
	output, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "github.com/gangkit/gangkit/cmd/kubectl-gang").CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	return program
}

// BenchmarkPluginOnReplicas asks why a LeaderWorkerSet waits, of whose replicas none fits on 5,000 nodes. Its pods and groups are real.
func BenchmarkPluginOnReplicas(b *testing.B) {
	program := buildPlugin(b)
	for _, replicas := range []int{100, 1000} {
		b.Run(fmt.Sprint(replicas), func(b *testing.B) {
			cluster := harness.StartCluster(b, localcluster.Options{Backends: []string{"native"}, Schedulers: []string{"native"}, Workloads: []string{"LeaderWorkerSet"}})
			release, err := cluster.InstallController(b.Context(), "native", "", "replicas=1")
			harness.Must(b, errors.Join(err, cluster.AddNode(b.Context(), "node", nil, testjob.Amounts("cpu", "1"))))
			_, err = cluster.Apply(b.Context(), fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet,
    metadata: {namespace: default, name: w, labels: {gangkit.github.io/gang: "true"}}, spec: {replicas: %d,
    leaderWorkerTemplate: {size: 2, workerTemplate: {spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 64}}}]}}}}}`, replicas))
			harness.Must(b, err)
			harness.Must(b, wait.PollUntilContextTimeout(b.Context(), 5*time.Second, 15*time.Minute, false, func(context.Context) (bool, error) {
				refused := slices.DeleteFunc(harness.Pods(b, cluster.Client, "default"), func(pod corev1.Pod) bool {
					return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
				})
				return len(refused) == 2*replicas, nil
			}))
			harness.Must(b, release.Kill())

			var requests atomic.Int64
			routes := withLargestNodes(b, cluster)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				if request.FormValue("continue") == "" {
					requests.Add(1)
				}
				routes.ServeHTTP(w, request)
			}))
			defer server.Close()
			command := exec.CommandContext(b.Context(), program, "why", "lws/w", "--kubeconfig", harness.PluginFor(b, &rest.Config{Host: server.URL}, "default").Kubeconfig)
			output, err := command.CombinedOutput()
			if err != nil || !strings.Contains(string(output), fmt.Sprintf("and %d more like it", replicas-1)) {
				b.Fatalf("got %v: %.2000s", err, output)
			}
			b.ReportMetric((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), "cpu-s")
			b.ReportMetric(float64(requests.Load()), "requests")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// withLargestNodes passes every other request on to the cluster.
func withLargestNodes(b *testing.B, cluster *localcluster.Cluster) *http.ServeMux {
	target, err := url.Parse(cluster.Config.Host)
	harness.Must(b, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(cluster.Config)
	harness.Must(b, err)
	routes := http.NewServeMux()
	routes.Handle("/", proxy)
	routes.Handle("/api/v1/nodes", pages(b, largestNodes, func(list *corev1.NodeList, i int) { list.Items = append(list.Items, madeUpNode(i)) }))
	return routes
}

func largestCluster(b *testing.B, namespace string) (address string) {
	routes := withLargestNodes(b, local)
	pods := pages(b, largestPods, func(list *corev1.PodList, i int) { list.Items = append(list.Items, madeUpPod(namespace, i)) })
	routes.Handle("/api/v1/pods", pods)
	routes.Handle("/api/v1/namespaces/"+namespace+"/pods", pods)
	server := httptest.NewServer(routes)
	b.Cleanup(server.Close)
	return server.URL
}

func pages[List any, Pointer interface {
	*List
	runtime.Object
	metav1.ListInterface
}](b *testing.B, total int, add func(Pointer, int)) http.HandlerFunc {
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	return func(w http.ResponseWriter, request *http.Request) {
		first, _ := strconv.Atoi(request.FormValue("continue")) // zero if absent
		end, list := total, Pointer(new(List))
		if limit, _ := strconv.Atoi(request.FormValue("limit")); limit > 0 && first+limit < total {
			end = first + limit
			list.SetContinue(strconv.Itoa(end))
		}
		for i := first; i < end; i++ {
			add(list, i)
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		if err := encoder.Encode(list, w); err != nil {
			b.Error(err)
		}
	}
}

func madeUpNode(i int) corev1.Node {
	node := corev1.Node{Status: corev1.NodeStatus{Allocatable: testjob.Amounts("cpu", "62", "memory", "1Ti", "pods", "110")}}
	node.Name, node.Labels = fmt.Sprint("node-", i), madeUpLabels(30)
	for image := range 50 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("example.com/image@sha256:%064d", image)}})
	}
	return node
}

// madeUpPod takes about 6 kB, most of it managed fields, as a real pod does.
func madeUpPod(namespace string, i int) corev1.Pod {
	pod := corev1.Pod{Spec: testjob.Template("cpu", "2", "memory", "8Gi").Spec, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	pod.Namespace, pod.Name, pod.Labels, pod.Spec.NodeName = namespace, fmt.Sprint("pod-", i), madeUpLabels(8), fmt.Sprint("node-", i%largestNodes)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(harness.Owner(namespace, "owner"), corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: strings.Repeat("m", 4000)}}
	for variable := range 30 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("VARIABLE_", variable), Value: strings.Repeat("v", 40)})
	}
	if i%2 == 0 {
		pod.Labels["scheduling.x-k8s.io/pod-group"] = fmt.Sprint("gang-", i/16)
	}
	return pod
}

func madeUpLabels(count int) map[string]string {
	labels := map[string]string{}
	for i := range count {
		labels[fmt.Sprint("example.com/label-", i)] = "value"
	}
	return labels
}
