package bench_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

const largestNodes, largestPods = 5000, 150_000

// BenchmarkPlugin runs the command on Kubernetes' largest cluster, all of whose pods are in one namespace. Half of
// them are in gangs. A proxy before the API server makes up the pages of nodes and pods.
func BenchmarkPlugin(b *testing.B) {
	program := filepath.Join(b.TempDir(), "kubectl-gang")
	output, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "github.com/gangkit/gangkit/cmd/kubectl-gang").CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	namespace := harness.Namespace(b, local.Client)
	connection, _ := harness.Connect(b, local.Config, namespace)
	_, err = testjob.Reconcile(b.Context(), harness.Manager(b, harness.Backend(b, connection, "scheduler-plugins"), podgroup.Options{}), harness.Owner(namespace, "gang-0"), harness.Workers(64))
	harness.Must(b, err)
	kubeconfig := harness.PluginFor(b, &rest.Config{Host: largestCluster(b, namespace)}, namespace).Kubeconfig

	for _, c := range [][2]string{{"fit -f - --backend scheduler-plugins", "10k"}, {"why pg/gang-0", "400k"}, {"list -A", "gang-0"}} {
		b.Run(strings.Fields(c[0])[0], func(b *testing.B) {
			for b.Loop() {
				command := exec.CommandContext(b.Context(), program, append(strings.Fields(c[0]), "--kubeconfig", kubeconfig)...)
				command.Stdin = strings.NewReader(harness.JobManifest(namespace, "new", "{cpu: 1}", "{}"))
				output, _ := command.CombinedOutput() // a verdict can be an exit status
				if !strings.Contains(string(output), c[1]) || strings.Contains(string(output), "error:") {
					b.Fatalf("got %s", output)
				}
				b.ReportMetric(float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MiB") // Linux counts in KiB
			}
		})
	}
}

func largestCluster(b *testing.B, namespace string) (address string) {
	target, err := url.Parse(local.Config.Host)
	harness.Must(b, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(local.Config)
	harness.Must(b, err)
	routes := http.NewServeMux()
	routes.Handle("/", proxy)
	routes.Handle("/api/v1/nodes", pages(b, largestNodes, func(list *corev1.NodeList, i int) { list.Items = append(list.Items, madeUpNode(i)) }))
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
