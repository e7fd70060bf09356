package bench_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

const mebibyte = 1 << 20

func (in installation) memory(program string) float64 {
	bytes, err := in.cluster.Memory(program)
	harness.Must(in, err)
	return float64(bytes) / mebibyte
}

func (in installation) createAll(count int, newObject func(i int) client.Object) {
	errs := make([]error, count)
	workqueue.ParallelizeUntil(in.Context(), 4, count, func(i int) { errs[i] = in.cluster.Client.Create(in.Context(), newObject(i)) })
	harness.Must(in, errors.Join(errs...))
}

func numbered(job *batchv1.Job, i int) *batchv1.Job {
	job = job.DeepCopy()
	job.Name = fmt.Sprint("job-", i)
	return job
}

// BenchmarkControllerBesideOthers fills the cluster with what has not opted in.
func BenchmarkControllerBesideOthers(b *testing.B) {
	in := install(b, "native", false)
	in.start(in.labelled(2))
	before := in.memory(in.release.ReplicaName(0))
	job := in.labelled(0)
	job.Labels = nil
	in.createAll(1000, func(i int) client.Object { return numbered(job, i) })
	in.createAll(10_000, func(i int) client.Object {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: fmt.Sprint("pod-", i)}, Spec: *job.Spec.Template.Spec.DeepCopy()}
		pod.Spec.SchedulerName = "none"
		return pod
	})
	in.start(in.labelled(2))
	b.ReportMetric(in.memory(in.release.ReplicaName(0))-before, "added-MiB")
}

// BenchmarkControllerAndKueue gives each the same 1,000 Jobs of two pods, for which there is no room. It counts until
// every Job has been told so, and for a minute more.
func BenchmarkControllerAndKueue(b *testing.B) {
	b.Run("gangkit", func(b *testing.B) {
		in := install(b, "volcano", false)
		in.measureBacklog(in.release.ReplicaName(0), nil, "batch/v1", "Job", podgroup.ConditionType)
	})
	b.Run("kueue", func(b *testing.B) {
		if missing := localcluster.MissingKueue(); missing != "" {
			b.Skip(missing)
		}
		in := install(b, "volcano", false)
		harness.Must(b, in.release.Remove(b.Context()))
		harness.Must(b, in.cluster.StartKueue(b.Context()))
		const version = "kueue.x-k8s.io/v1beta2"
		for _, manifest := range []string{
			"kind: ResourceFlavor, metadata: {name: any}",
			"kind: ClusterQueue, metadata: {name: all}, spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: any, resources: [{name: cpu, nominalQuota: 3000}]}]}]}",
			"kind: LocalQueue, metadata: {namespace: default, name: team}, spec: {clusterQueue: all}",
		} {
			_, err := in.cluster.Apply(b.Context(), "{apiVersion: "+version+", "+manifest+"}")
			harness.Must(b, err)
		}
		in.measureBacklog(localcluster.KueueName, map[string]string{"kueue.x-k8s.io/queue-name": "team"}, version, "Workload", "QuotaReserved")
	})
}

// BenchmarkControllerBacklog has 1,000 Jobs wait on coscheduling, which does not notice a new node, and adds room for one more.
// It reports the slowest of three, since a single gang is now and then bound at once.
func BenchmarkControllerBacklog(b *testing.B) {
	in := install(b, "scheduler-plugins", false)
	in.fillBacklog(nil, "batch/v1", "Job", string(podgroup.ReasonUnschedulable))
	jobsByDevice := map[string]*batchv1.Job{}
	for _, device := range []string{"a", "b", "c"} {
		job := in.labelled(2)
		job.Spec.Template.Spec.Containers[0].Resources.Limits = testjob.Amounts("example.com/"+device, "1")
		harness.Must(b, in.cluster.Client.Create(b.Context(), job))
		jobsByDevice[device] = job
	}
	const settling = 20 * time.Second
	time.Sleep(2 * settling)

	const window = 30 * time.Second
	writes := in.writes()
	time.Sleep(window)
	b.ReportMetric((in.writes()-writes)/window.Seconds(), "idle-writes/s")
	var times []time.Duration
	for device, job := range jobsByDevice {
		time.Sleep(settling)
		addRoom := func() {
			harness.Must(b, in.cluster.AddNode(b.Context(), device, nil, testjob.Amounts("cpu", "1", "example.com/"+device, "2")))
		}
		times = append(times, in.timeUntilBound(job, addRoom))
	}
	b.Logf("room was used after %v", times)
	b.ReportMetric(slices.Max(times).Seconds(), "room-to-bound-s")
}

func (in installation) measureBacklog(program string, labels map[string]string, apiVersion, kind, condition string) {
	before, err := in.cluster.CPUTime(program)
	harness.Must(in, err)
	in.fillBacklog(labels, apiVersion, kind, condition)
	time.Sleep(time.Minute)
	after, err := in.cluster.CPUTime(program)
	harness.Must(in, err)
	in.ReportMetric((after - before).Seconds(), "cpu-s")
	in.ReportMetric(in.memory(program), "MiB")
}

// fillBacklog takes the Jobs' labels if they are not gangkit's. It waits for a text in the status of as many objects of a kind.
func (in installation) fillBacklog(labels map[string]string, apiVersion, kind, text string) {
	const jobs = 1000
	job := in.labelled(2)
	job.Namespace = "default"
	job.Spec.Template.Spec.Containers[0].Resources.Requests = testjob.Amounts("cpu", "2000")
	if labels != nil {
		job.Labels = labels
	}
	in.createAll(jobs, func(i int) client.Object { return numbered(job, i) })
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(apiVersion)
	list.SetKind(kind + "List")
	harness.Must(in, wait.PollUntilContextTimeout(in.Context(), 5*time.Second, 15*time.Minute, false, func(ctx context.Context) (bool, error) {
		err := in.cluster.Client.List(ctx, list, client.InNamespace(job.Namespace))
		isUntold := func(object unstructured.Unstructured) bool {
			return !strings.Contains(fmt.Sprint(object.Object["status"]), text)
		}
		return len(list.Items) == jobs && !slices.ContainsFunc(list.Items, isUntold), err
	}))
}
