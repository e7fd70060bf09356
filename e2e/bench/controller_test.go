package bench_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// An installation is one replica of the controller, beside the Job controller and a real scheduler.
type installation struct {
	*testing.B
	backend string
	cluster *localcluster.Cluster
	release *localcluster.Controller
}

func install(b *testing.B, backend string, stockRateLimits bool) installation {
	if missing := localcluster.MissingScheduler(backend); missing != "" {
		b.Skip(missing)
	}
	b.ReportMetric(0, "ns/op")
	in := installation{B: b, backend: backend}
	in.cluster = harness.StartCluster(b, localcluster.Options{
		Backends: []string{backend}, Schedulers: []string{backend}, Workloads: []string{"Job"}, StockRateLimits: stockRateLimits,
	})
	for i := range 3 {
		harness.Must(b, in.cluster.AddNode(b.Context(), fmt.Sprint("node-", i), nil, nil))
	}
	var err error
	in.release, err = in.cluster.InstallController(b.Context(), backend, "", "replicas=1")
	harness.Must(b, err)
	return in
}

// BenchmarkController measures the controller as the chart installs it.
func BenchmarkController(b *testing.B) {
	for _, scheduler := range harness.Storing() {
		b.Run(scheduler.Backend+"/stock", func(b *testing.B) { install(b, scheduler.Backend, true).compareStarts() })
		b.Run(scheduler.Backend+"/fast", func(b *testing.B) {
			in := install(b, scheduler.Backend, false)
			in.compareStarts()
			b.ReportMetric(in.replacementIsGatedFor().Seconds(), "replacement-gated-s")
			in.measureLargeJob()
		})
	}
}

func (in installation) compareStarts() {
	var byHand, labelled []time.Duration
	for range 5 {
		byHand = append(byHand, in.start(in.decoratedByHand(100)))
		labelled = append(labelled, in.start(in.labelled(100)))
	}
	in.ReportMetric(medianOf(byHand).Seconds(), "100-by-hand-s")
	in.ReportMetric(medianOf(labelled).Seconds(), "100-labelled-s")
}

func (in installation) measureLargeJob() {
	const settling = 5 * time.Second
	time.Sleep(settling)
	cpuBefore := in.cpuTime()
	writesBefore := in.writes()
	in.start(in.labelled(1000))
	in.ReportMetric((in.cpuTime() - cpuBefore).Seconds(), "1000-cpu-s")
	time.Sleep(settling)
	writes := in.writes()
	in.ReportMetric(writes-writesBefore, "1000-writes")
	time.Sleep(6 * settling)
	in.ReportMetric(in.writes()-writes, "idle-writes")
}

// writes leaves out updates, which the controller makes only of its lease and its certificates.
func (in installation) writes() float64 {
	return in.metric(`rest_client_requests_total\{.*method="(?:POST|PATCH|DELETE)"\}`)
}

// metric adds up the controller's series that match a pattern.
func (in installation) metric(pattern string) (total float64) {
	body, err := in.release.Get(in.Context(), 0, "metrics", "/metrics")
	harness.Must(in, err)
	matches := regexp.MustCompile("(?m)^"+pattern+" (.+)$").FindAllStringSubmatch(body, -1)
	harness.Must(in, harness.Unless(len(matches) > 0, "no series matches %s", pattern))
	for _, match := range matches {
		value, err := strconv.ParseFloat(match[1], 64)
		harness.Must(in, err)
		total += value
	}
	return total
}

func medianOf(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func (in installation) cpuTime() time.Duration {
	used, err := in.cluster.CPUTime(in.release.ReplicaName(0))
	harness.Must(in, err)
	return used
}

func (in installation) labelled(pods int32) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace(in, in.cluster.Client), Name: "job", Labels: map[string]string{keys.Gang: "true"}}}
	job.Spec = batchv1.JobSpec{Parallelism: &pods, Completions: &pods, BackoffLimit: new(int32(100)), Template: *testjob.Role("worker", pods, "cpu", "100m").Template}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return job
}

// decoratedByHand returns a Job that has not opted in, and stores the group that its template names.
func (in installation) decoratedByHand(pods int32) *batchv1.Job {
	job := in.labelled(pods)
	job.Labels = nil
	w, err := workload.Read(job)
	harness.Must(in, err)
	gangs := harness.Manager(in, harness.Backend(in, nil, in.backend), podgroup.Options{})
	wanted, err := w.Gangs()
	harness.Must(in, err)
	plan, err := gangs.Plan(in.Context(), job, wanted[0])
	harness.Must(in, err)
	harness.Must(in, plan.Decorate(&job.Spec.Template, "worker"))
	groups, err := plan.Objects()
	harness.Must(in, err)
	// With gangkit's record and no owner, the controller would take it for an orphan.
	groups[0].SetAnnotations(nil)
	harness.Must(in, in.cluster.Client.Create(in.Context(), groups[0]))
	return job
}

// watchPods calls seen for each pod of a namespace and for its changes after an action, until it returns true.
func (in installation) watchPods(namespace string, action func(), seen func(*corev1.Pod) bool) {
	ctx, cancel := context.WithTimeout(in.Context(), 10*time.Minute)
	defer cancel()
	pods := cache.NewListWatchFromClient(kubernetes.NewForConfigOrDie(in.cluster.Config).CoreV1().RESTClient(), "pods", namespace, fields.Everything())
	act := func(cache.Store) (bool, error) { action(); return false, nil }
	_, err := watchtools.UntilWithSync(ctx, pods, &corev1.Pod{}, act, func(event watch.Event) (bool, error) { return seen(event.Object.(*corev1.Pod)), nil })
	harness.Must(in, err)
}

// start returns the time from a Job's submission until all its pods are bound.
func (in installation) start(job *batchv1.Job) time.Duration {
	return in.timeUntilBound(job, func() { harness.Must(in, in.cluster.Client.Create(in.Context(), job)) })
}

func (in installation) timeUntilBound(job *batchv1.Job, action func()) time.Duration {
	bound := sets.New[string]()
	var began time.Time
	timed := func() {
		began = time.Now()
		action()
	}
	in.watchPods(job.Namespace, timed, func(pod *corev1.Pod) bool {
		if pod.Spec.NodeName != "" {
			bound.Insert(pod.Name)
		}
		return bound.Len() == int(*job.Spec.Parallelism)
	})
	return time.Since(began)
}

// replacementIsGatedFor returns the median over the pods that follow those of a Job which succeed.
func (in installation) replacementIsGatedFor() time.Duration {
	const replacements = 9
	job := in.labelled(replacements)
	job.Spec.Completions = new(int32(100))
	in.start(job)
	var times []time.Duration
	for _, old := range harness.Pods(in, in.cluster.Client, job.Namespace) {
		var gated string
		var since time.Time
		in.watchPods(job.Namespace, func() { harness.Must(in, in.cluster.SetPodPhase(in.Context(), &old, corev1.PodSucceeded)) }, func(pod *corev1.Pod) bool {
			if gated == "" && len(pod.Spec.SchedulingGates) > 0 {
				gated, since = pod.Name, time.Now()
			}
			return pod.Name == gated && len(pod.Spec.SchedulingGates) == 0
		})
		times = append(times, time.Since(since))
	}
	return medianOf(times)
}
