package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/examples/operator/controller"
	"github.com/gangkit/gangkit/internal/kubeflow"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// BenchmarkBacklog runs the example operator on jobs that cannot fit: first as a control, with
// explaining and nudging off, and then as it is. At 10,000 no scheduler runs, and the benchmark
// writes the statuses and events that one would.
func BenchmarkBacklog(b *testing.B) {
	for _, c := range []*backlog{
		{backend: "volcano", jobs: 1000, namespaces: 1, scheduler: "vc-scheduler", window: time.Minute},
		{backend: "volcano", jobs: 1000, namespaces: 100, scheduler: "vc-scheduler", window: 2 * time.Minute},
		{backend: "volcano", jobs: 10_000, namespaces: 1, window: 2 * time.Minute},
		{backend: "scheduler-plugins", jobs: 10, namespaces: 1, scheduler: "coscheduling", window: 30 * time.Second},
		// Every job is reconciled in that time, and the scheduler's own retry after five minutes is left out.
		{backend: "scheduler-plugins", jobs: 1000, namespaces: 1, scheduler: "coscheduling", window: 150 * time.Second},
		{backend: "scheduler-plugins", jobs: 1000, namespaces: 100, scheduler: "coscheduling", window: 150 * time.Second},
		{backend: "scheduler-plugins", jobs: 10_000, namespaces: 1, window: time.Minute},
	} {
		b.Run(fmt.Sprintf("%s/%d-in-%d", c.backend, c.jobs, c.namespaces), func(b *testing.B) {
			if missing := localcluster.MissingScheduler(c.backend); missing != "" && c.scheduler != "" {
				b.Skip(missing)
			}
			c.run(b)
		})
	}
}

type backlog struct {
	backend          string
	jobs, namespaces int
	// scheduler is the program's name, or empty if none runs.
	scheduler string
	// window is how long the cluster is watched while nothing changes.
	window time.Duration

	b       *testing.B
	cluster *localcluster.Cluster
	running *localcluster.Process
	wire    *harness.Wire
	probes  atomic.Int32
	// oldest is one job of the backlog.
	oldest *unstructured.Unstructured
}

func (l *backlog) run(b *testing.B) {
	l.b, l.wire = b, &harness.Wire{}
	l.cluster = harness.StartCluster(b, localcluster.Options{Backends: []string{l.backend}, JobCRDs: true})
	harness.Must(b, l.cluster.AddNode(b.Context(), "node", nil, testjob.Amounts("cpu", "16")))
	stop := l.startOperator(func(backend podgroup.Backend) podgroup.Backend { return silent{backend.(stored)} })
	l.fill()
	l.measure("control")
	l.awaitQuiet() // the last job's group has yet to record that it is whole
	stop()

	writes, restart := len(l.requestsOf(l.wire.Requests(), http.MethodPatch)), &restarted{backlog: l}
	l.startOperator(restart.wrap)
	l.await("the new job's group", restart.reached.Load)
	b.ReportMetric(float64(restart.ahead.Load()), "jobs-ahead-after-restart")
	if l.backend == "volcano" {
		// The operator is quiet until the events have been listed, and then writes each job's cause.
		l.awaitReason(l.oldest, func(reason podgroup.Reason) bool { return reason == podgroup.ReasonOverCapacity })
	}
	l.awaitQuiet()
	if rewritten := len(l.requestsOf(l.wire.Requests(), http.MethodPatch)) - writes; l.backend == "volcano" && rewritten > 0 {
		b.Errorf("the restart rewrote %d groups", rewritten)
	}
	l.measure("gangkit")
	if l.scheduler != "" {
		l.measureWait()
	}
	b.ReportMetric(0, "ns/op")
}

// stored is what both backends can do, apart from explaining and nudging.
type stored interface {
	podgroup.Backend
	podgroup.Preparer
	podgroup.MemberReader
	podgroup.ClusterProvider
	podgroup.Syncer
}

type silent struct{ stored }

func (l *backlog) startOperator(wrap func(podgroup.Backend) podgroup.Backend) (stop func()) {
	mgr := harness.ControllerManager(l.b, l.wire.Wrap(l.cluster.Config), "")
	harness.Must(l.b, controller.Setup(l.b.Context(), mgr, harness.Manager(l.b, wrap(harness.Backend(l.b, mgr, l.backend)), podgroup.Options{})))
	return runManager(l.b, mgr)
}

// restarted submits a job as soon as the operator has begun, and counts the jobs that come before it.
type restarted struct {
	*backlog
	stored
	once    sync.Once
	ahead   atomic.Int32
	reached atomic.Bool
}

func (r *restarted) wrap(backend podgroup.Backend) podgroup.Backend {
	r.stored = backend.(stored)
	if explainer, ok := backend.(podgroup.Explainer); ok {
		return struct {
			*restarted
			podgroup.Explainer
		}{r, explainer}
	}
	return struct {
		*restarted
		podgroup.Nudger
	}{r, backend.(podgroup.Nudger)}
}

func (r *restarted) Prepare(group *podgroup.PodGroup) ([]podgroup.Warning, error) {
	r.once.Do(func() {
		r.submit("newcomer", 0, "{cpu: 100}")
		time.Sleep(time.Second) // until it is in the work queue
	})
	if group.Name == "newcomer" {
		r.reached.Store(true)
	} else if !r.reached.Load() {
		r.ahead.Add(1)
	}
	return r.stored.Prepare(group)
}

func (l *backlog) namespace(i int) string { return fmt.Sprint("team-", i%l.namespaces) }

func (l *backlog) submit(name string, i int, limits string) *unstructured.Unstructured {
	job, err := l.cluster.Apply(l.b.Context(), harness.JobManifest(l.namespace(i), name, limits, "{}"))
	harness.Must(l.b, err)
	return job
}

// fill returns once every job has been refused.
func (l *backlog) fill() {
	ctx, admin := l.b.Context(), l.cluster.Client
	for i := range l.namespaces {
		_, err := l.cluster.Apply(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: "+l.namespace(i)+"}}")
		harness.Must(l.b, err)
	}
	l.oldest = l.submit("job-0", 0, "{cpu: 100}")
	workqueue.ParallelizeUntil(ctx, workers, l.jobs-1, func(i int) { l.submit(fmt.Sprint("job-", i+1), i+1, "{cpu: 100}") })
	l.await("the groups", func() bool { return len(l.requestsOf(l.wire.Requests(), http.MethodPost)) >= l.jobs })
	switch {
	case l.scheduler != "":
		l.awaitQuiet()
		l.startScheduler()
	case l.backend == "volcano":
		harness.Must(l.b, l.cluster.SetVolcanoQueue(ctx, "default", "Open"))
		groups := &unstructured.UnstructuredList{}
		groups.SetGroupVersionKind(volcanoGroups.Object().GroupVersionKind())
		harness.Must(l.b, admin.List(ctx, groups))
		workqueue.ParallelizeUntil(ctx, workers, len(groups.Items), func(i int) {
			var group podgroup.PodGroup
			group.Namespace, group.Name, group.UID = groups.Items[i].GetNamespace(), groups.Items[i].GetName(), groups.Items[i].GetUID()
			harness.RecordVolcanoRefusal(l.b, admin, &group)
		})
	default:
		l.awaitQuiet()
		pods := harness.Pods(l.b, admin, "")
		refusal := client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable","message":"resource gap"}]}}`))
		workqueue.ParallelizeUntil(ctx, workers, len(pods), func(i int) { harness.Must(l.b, admin.Status().Patch(ctx, &pods[i], refusal)) })
	}
	l.awaitQuiet()
}

// startScheduler returns once the scheduler has come to the end of its queue.
func (l *backlog) startScheduler() {
	var err error
	l.running, err = l.cluster.StartScheduler(l.b.Context(), l.backend)
	harness.Must(l.b, err)
	l.awaitBound(l.submit(fmt.Sprint("last-", l.probes.Add(1)), 0, "{cpu: 10m}"))
}

// requestsOf returns gangkit's own requests, of one method or of any for "".
func (l *backlog) requestsOf(all []harness.Request, method string) []harness.Request {
	return slices.DeleteFunc(all, func(r harness.Request) bool {
		ours := strings.Contains(r.Path, "/podgroups") || strings.Contains(r.Path, "/queues") || (r.Method == http.MethodGet && strings.HasSuffix(r.Path, "/events"))
		return !ours || (method != "" && r.Method != method)
	})
}

func (l *backlog) cpu(programs ...string) float64 {
	if programs[0] == "" {
		return 0
	}
	used, err := l.cluster.CPUTime(programs...)
	harness.Must(l.b, err)
	return used.Seconds()
}

func (l *backlog) await(what string, done func() bool) {
	for start := time.Now(); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > 15*time.Minute {
			l.b.Fatalf("gave up waiting for %s: %v", what, l.cluster.Err())
		}
	}
}

// awaitQuiet waits until the operator has stopped writing to jobs and pods, and coscheduling has
// tried every pod. Volcano never rests.
func (l *backlog) awaitQuiet() {
	l.await("quiet", func() bool {
		before := l.cpu("kube-apiserver")
		requests := l.wire.During(func() { time.Sleep(3 * time.Second) })
		others := len(requests) - len(l.requestsOf(slices.Clone(requests), ""))
		return others == 0 && (l.backend == "volcano" || l.cpu("kube-apiserver")-before < 0.3)
	})
}

func (l *backlog) awaitBound(job client.Object) {
	l.await(job.GetName()+" to be bound", func() bool {
		// By name, since a list costs the API server a pass over the namespace.
		var pod corev1.Pod
		key := client.ObjectKey{Namespace: job.GetNamespace(), Name: kubeflow.ShortName(job) + "-worker-1"}
		return l.cluster.Client.Get(l.b.Context(), key, &pod) == nil && pod.Spec.NodeName != ""
	})
}

func (l *backlog) awaitReason(job *unstructured.Unstructured, matches func(podgroup.Reason) bool) {
	l.await(job.GetName()+"'s condition", func() bool {
		harness.Must(l.b, l.cluster.Client.Get(l.b.Context(), client.ObjectKeyFromObject(job), job))
		condition := meta.FindStatusCondition(controller.Conditions(job), podgroup.ConditionType)
		return condition != nil && matches(podgroup.Reason(condition.Reason))
	})
}

func (l *backlog) measure(side string) {
	// A scheduler retries its pods and writes their events in cycles of minutes. Each side must find it at the same point of them.
	if l.scheduler != "" {
		harness.Must(l.b, l.running.Kill())
		l.startScheduler()
		l.awaitQuiet()
	}
	served := requestsServed(l.b, l.cluster.Config)
	server, scheduler := l.cpu("kube-apiserver", "etcd"), l.cpu(l.scheduler)
	requests := l.requestsOf(l.wire.During(func() { time.Sleep(l.window) }), "")
	l.b.ReportMetric((l.cpu("kube-apiserver", "etcd")-server)/l.window.Seconds(), side+"-server-cores")
	l.b.ReportMetric((l.cpu(l.scheduler)-scheduler)/l.window.Seconds(), side+"-scheduler-cores")
	l.b.ReportMetric(float64(len(requests))/l.window.Seconds(), side+"-requests/s")
	l.b.Logf("%s: in %s the API server's main requests, from anyone, were %s", side, l.window, requestsServed(l.b, l.cluster.Config).since(served))
	if float64(len(requests)) > 2*l.window.Seconds() {
		l.b.Errorf("%s: %d requests in %s", side, len(requests), l.window)
	}

	var times []time.Duration
	probes := 5
	if l.scheduler == "vc-scheduler" {
		probes = 21 // the time depends on where in its cycle the scheduler is
	}
	for range probes {
		l.awaitQuiet()
		start, n := time.Now(), int(l.probes.Add(1))
		if job := l.submit(fmt.Sprint("fits-", n), n, "{cpu: 10m}"); l.scheduler != "" {
			l.awaitBound(job)
		} else {
			l.awaitReason(job, func(podgroup.Reason) bool { return true })
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	l.b.Logf("%s: new jobs took %v", side, times)
	l.b.ReportMetric(times[len(times)/2].Seconds(), side+"-new-job-s")
}

// measureWait follows one more job that does not fit, until it says why and then is given room.
func (l *backlog) measureWait() {
	l.awaitQuiet()
	start := time.Now()
	job := l.submit("waits", 1, "{example.com/rare: 1}")
	l.awaitReason(job, func(reason podgroup.Reason) bool {
		return reason == podgroup.ReasonOverCapacity || reason == podgroup.ReasonUnschedulable
	})
	l.b.ReportMetric(time.Since(start).Seconds(), "own-cause-s")

	l.awaitQuiet()
	start = time.Now()
	harness.Must(l.b, l.cluster.AddNode(l.b.Context(), "rare", nil, testjob.Amounts("cpu", "1", "example.com/rare", "2")))
	l.awaitBound(job)
	l.b.ReportMetric(time.Since(start).Seconds(), "room-to-bound-s")
}
