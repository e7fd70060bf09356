package scheduler_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup"
)

func buildProgram(t *testing.T, directory string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), filepath.Base(directory))
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../../"+directory).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

// TestExamplesRecover runs the README's code and its client-go twin as programs.
// It has a cluster of its own, and one job at a time for each scheduler: on coscheduling, a write to
// any other group would do the work of a missing nudge.
func TestExamplesRecover(t *testing.T) {
	needLocal(t, "native")
	// KAI binds no pod while the BindRequest of an earlier one of its name has not been collected.
	own := harness.StartCluster(t, localcluster.Options{Backends: tested, Schedulers: tested, Kubelet: true, GarbageCollector: true})
	crd, err := os.ReadFile("../../examples/minimal/crd.yaml")
	harness.Must(t, err)
	_, err = own.Apply(t.Context(), string(crd))
	harness.Must(t, err)
	harness.Must(t, own.AddNode(t.Context(), "node", nil, nil))

	binaries := map[string]string{
		"minimal": buildProgram(t, "examples/minimal"), "clientgo": buildProgram(t, "examples/clientgo"),
	}
	for _, backend := range tested {
		namespaces := map[string]string{}
		for example, binary := range binaries {
			namespaces[example] = harness.Namespace(t, own.Client)
			_, err := own.Run(example+"-"+backend, binary, "-backend="+backend, "-namespace="+namespaces[example])
			harness.Must(t, err)
		}
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			run := func(example, name string, scenario func(*exampleJob)) {
				t.Run(example+"/"+name, func(t *testing.T) {
					namespace := namespaces[example]
					scenario(&exampleJob{t: t, cluster: own, key: client.ObjectKey{Namespace: namespace, Name: namespace + "-" + name}})
				})
			}
			run("minimal", "room-appears", roomAppears)
			run("minimal", "lost-while-running", func(j *exampleJob) { j.start(false).loseOne() })
			run("minimal", "lost-before-any-runs", func(j *exampleJob) { j.start(true).loseOne() })
			run("minimal", "lost-after-a-success", lostAfterASuccess)
			run("clientgo", "room-appears", roomAppears)
			run("clientgo", "lost-after-a-success", lostAfterASuccess)
			if backend == "volcano" {
				run("minimal", "queue-opens", queueOpens)
			}
		})
	}
}

// An exampleJob has three workers, which fit only on its own nodes.
type exampleJob struct {
	t       *testing.T
	cluster *localcluster.Cluster
	key     client.ObjectKey
	object  *unstructured.Unstructured
}

func roomAppears(j *exampleJob) {
	j.addNode("first", 2)
	j.submit(false)
	j.awaitReason(podgroup.ReasonUnschedulable, podgroup.ReasonOverCapacity)
	time.Sleep(5 * time.Second) // until no event of the pods' creation is left to wake the operator
	j.awaitPods(corev1.PodRunning, 0)
	j.addNode("second", 1)
	j.awaitPods(corev1.PodRunning, 3)
	j.awaitReason(podgroup.ReasonScheduled)
}

func lostAfterASuccess(j *exampleJob) {
	j.start(false)
	harness.Must(j.t, j.cluster.SetPodPhase(j.t.Context(), &j.boundPods()[0], corev1.PodSucceeded))
	j.loseOne()
	for _, pod := range j.boundPods() {
		harness.Must(j.t, j.cluster.SetPodPhase(j.t.Context(), &pod, corev1.PodSucceeded))
	}
	j.awaitReason(podgroup.ReasonFinished)
}

func queueOpens(j *exampleJob) {
	harness.RefuseLikeVolcano(j.t, j.cluster.Client, j.key.Namespace)
	harness.Must(j.t, j.cluster.SetVolcanoQueue(j.t.Context(), "default", "Closed"))
	j.addNode("node", 3)
	j.submit(false)
	j.awaitReason(podgroup.ReasonQueueClosed)
	time.Sleep(25 * time.Second) // a work queue's back-off would now be 20 seconds
	harness.Must(j.t, j.cluster.SetVolcanoQueue(j.t.Context(), "default", "Open"))
	opened := time.Now()
	j.awaitPods(corev1.PodRunning, 3)
	j.t.Logf("it ran %.1fs after the queue opened", time.Since(opened).Seconds())
}

func (j *exampleJob) room() corev1.ResourceName {
	return corev1.ResourceName("example.com/" + j.key.Name)
}

func (j *exampleJob) addNode(name string, pods int64) {
	capacity := corev1.ResourceList{j.room(): *resource.NewQuantity(pods, resource.DecimalSI)}
	harness.Must(j.t, j.cluster.AddNode(j.t.Context(), j.key.Name+"-"+name, nil, capacity))
}

func (j *exampleJob) submit(holdInPending bool) {
	initContainers := "[]"
	if holdInPending {
		initContainers = `[{name: wait, image: busybox, command: [sleep, "3600"]}]`
	}
	harness.Eventually(j.t, func() (err error) { // until the CRD is served
		j.object, err = j.cluster.Apply(j.t.Context(), fmt.Sprintf(`{apiVersion: minimal.example.com/v1, kind: Job, metadata: {namespace: %s, name: %s},
			spec: {workers: 3, template: {metadata: {labels: {scenario: %[2]s}}, spec: {restartPolicy: Never, initContainers: %s,
			containers: [{name: main, image: busybox, resources: {limits: {%s: 1}}}]}}}}`, j.key.Namespace, j.key.Name, initContainers, j.room()))
		return err
	})
}

// start returns once the job fills its room.
func (j *exampleJob) start(holdInPending bool) *exampleJob {
	j.addNode("node", 3)
	j.submit(holdInPending)
	if holdInPending {
		j.awaitPods(corev1.PodPending, 3)
	} else {
		j.awaitPods(corev1.PodRunning, 3)
	}
	j.awaitReason(podgroup.ReasonScheduled)
	return j
}

func (j *exampleJob) loseOne() {
	lost := j.boundPods()[2]
	harness.Must(j.t, j.cluster.Client.Delete(j.t.Context(), &lost))
	harness.Eventually(j.t, func() error {
		pods := j.boundPods()
		return harness.Unless(len(pods) == 3 && pods[2].UID != lost.UID, "no replacement is bound")
	})
	j.awaitReason(podgroup.ReasonScheduled)
}

func (j *exampleJob) boundPods() []corev1.Pod {
	var pods corev1.PodList
	harness.Must(j.t, j.cluster.Client.List(j.t.Context(), &pods, client.InNamespace(j.key.Namespace), client.MatchingLabels{"scenario": j.key.Name}))
	return harness.Bound(pods.Items)
}

// awaitPods waits until exactly so many pods are bound, and all are in one phase.
func (j *exampleJob) awaitPods(phase corev1.PodPhase, want int) {
	j.t.Helper()
	harness.Eventually(j.t, func() error {
		pods := j.boundPods()
		inPhase := !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase != phase })
		return harness.Unless(len(pods) == want && inPhase, "%d pods are bound, want %d that are %s", len(pods), want, phase)
	})
}

func (j *exampleJob) awaitReason(reasons ...podgroup.Reason) {
	j.t.Helper()
	harness.AwaitReason(j.t, j.cluster.Client, j.object, reasons...)
}
