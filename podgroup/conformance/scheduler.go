package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// A Cluster runs the backend's scheduler, the default scheduler and the garbage
// collector. On a node without a kubelet, the suite writes the pods' status itself.
//
// Each case makes a namespace, and makes capacity scarce with extended resources of its
// own, under conformance.gangkit.github.io, on one node. It removes both when it
// ends, also when the context is cancelled, and touches nothing else.
type Cluster struct {
	// Client may manage namespaces, and patch the status of nodes and pods.
	Client client.Client
	// Backend is made on the same cluster, with a running cache.
	Backend podgroup.Backend
	// Queue is for a scheduler that has no default queue.
	Queue string
	// Image has the commands sleep, true and false. It defaults to busybox.
	Image string
	// Timeout bounds each wait. It defaults to 90 seconds.
	Timeout time.Duration
}

// RunScheduler runs the cases that show what the scheduler does with a gang.
func RunScheduler(ctx context.Context, t *testing.T, cluster Cluster) Report {
	t.Helper()
	if cluster.Client == nil || cluster.Backend == nil {
		t.Fatal("Cluster.Client and Cluster.Backend must be set")
	}
	cluster.Image = cmp.Or(cluster.Image, "busybox:1.37")
	cluster.Timeout = cmp.Or(cluster.Timeout, 90*time.Second)
	gangs, err := podgroup.NewManager(cluster.Backend, podgroup.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var nodes corev1.NodeList
	if err := cluster.Client.List(ctx, &nodes); err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(nodes.Items, takesPods)
	if i < 0 {
		t.Fatal("the cluster has no node that is ready, schedulable and without taints")
	}
	var nodeLock sync.Mutex
	return runCases(t, cluster.Backend.Describe(), slices.Concat(schedulingCases(), runningCases(), replicaCases()), func(t testing.TB) *world {
		w := &world{checker: checker{t}, ctx: ctx, cluster: cluster, gangs: gangs, node: &nodes.Items[i], nodeLock: &nodeLock}
		w.createNamespace()
		return w
	})
}

func takesPods(node corev1.Node) bool {
	return !node.Spec.Unschedulable && len(node.Spec.Taints) == 0 &&
		slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
}

// A world is one case's namespace and room, and the jobs in it.
type world struct {
	checker
	ctx     context.Context
	cluster Cluster
	gangs   *podgroup.Manager
	node    *corev1.Node
	// nodeLock spares the API server from retrying many patches of the node against each other.
	nodeLock  *sync.Mutex
	namespace string
	jobs      []*job
}

// The kinds of room that a case can hand out. A pod takes one unit of one kind.
const (
	slot = "slot"
	rare = "rare"
)

func (w *world) createNamespace() {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "gangkit-conformance-"}}
	// Not cancellable: a create that is cut off could leave a namespace of unknown name.
	ctx := context.WithoutCancel(w.ctx)
	w.must(w.cluster.Client.Create(ctx, namespace))
	w.namespace = namespace.Name
	w.Cleanup(func() {
		ctx, cancel := context.WithTimeout(ctx, w.cluster.Timeout)
		defer cancel()
		w.must(errors.Join(
			w.cluster.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(w.namespace), client.GracePeriodSeconds(0)),
			w.cluster.Client.Delete(ctx, namespace),
			w.advertise(ctx, slot, "null"),
			w.advertise(ctx, rare, "null")))
	})
}

func (w *world) resourceName(kind string) corev1.ResourceName {
	return corev1.ResourceName("conformance.gangkit.github.io/" + kind + "-" + w.namespace)
}

func (w *world) setRoom(kind string, units int) {
	w.Helper()
	w.must(w.advertise(w.ctx, kind, fmt.Sprintf(`"%d"`, units)))
}

// advertise sets allocatable too, since not every node has a kubelet to derive it.
func (w *world) advertise(ctx context.Context, kind, jsonValue string) error {
	patch := fmt.Appendf(nil, `{"status":{"capacity":{%[1]q:%[2]s},"allocatable":{%[1]q:%[2]s}}}`, w.resourceName(kind), jsonValue)
	w.nodeLock.Lock()
	defer w.nodeLock.Unlock()
	return w.cluster.Client.Status().Patch(ctx, w.node.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

// until reconciles every job until done says so.
func (w *world) until(awaited string, done func() bool) {
	w.Helper()
	w.within(w.cluster.Timeout, awaited, done)
}

func (w *world) within(timeout time.Duration, awaited string, done func() bool) {
	w.Helper()
	start := time.Now()
	for w.reconcile(); !done(); w.reconcile() {
		w.check(time.Since(start) < timeout, "gave up waiting for %s: %v", awaited, w.jobs)
		time.Sleep(500 * time.Millisecond)
	}
	w.Logf("after %.1fs: %s: %v", time.Since(start).Seconds(), awaited, w.jobs)
}

// stays reconciles for several of any scheduler's cycles, and calls check after each pass.
func (w *world) stays(state string, check func()) {
	w.Helper()
	w.staysFor(4*time.Second, state, check)
}

func (w *world) staysFor(duration time.Duration, state string, check func()) {
	w.Helper()
	start := time.Now()
	w.within(duration+w.cluster.Timeout, "still "+state, func() bool {
		check()
		return time.Since(start) > duration
	})
}

// staysExplainedAlike allows one change, to the message that names the cause.
func (w *world) staysExplainedAlike(j *job, duration time.Duration) {
	w.Helper()
	changes, last := 0, j.state.Condition()
	w.staysFor(duration, "explained alike", func() {
		if j.state.Condition() != last {
			changes, last = changes+1, j.state.Condition()
		}
		w.check(changes <= 1, "the explanation keeps changing: %v", j)
	})
}

func (w *world) untilPhase(j *job, phase corev1.PodPhase, pods int) {
	w.Helper()
	w.until(fmt.Sprintf("%d pods of %s %s", pods, j.owner.Name, phase), func() bool { return j.inPhase(phase) == pods })
}

func (w *world) untilBound(j *job, pods int) {
	w.Helper()
	w.until(fmt.Sprintf("%d pods of %s bound", pods, j.owner.Name), func() bool { return j.bound() == pods })
}

// staysRefused waits for the scheduler to turn a job down, with no pod bound meanwhile or after.
func (w *world) staysRefused(j *job) {
	w.Helper()
	w.staysRefusedAt(j, 0)
}

// staysRefusedAt is staysRefused for a job of which some pods were bound before.
func (w *world) staysRefusedAt(j *job, bound int) {
	w.Helper()
	noneBound := func() { w.check(j.bound() == bound, "part of a gang was bound: %v", j) }
	w.until(j.owner.Name+" refused", func() bool {
		noneBound()
		status := j.state.Status
		isStalled := status.Reason == podgroup.ReasonStalled && status.SchedulerMessage != ""
		return status.Reason == podgroup.ReasonUnschedulable || status.Reason == podgroup.ReasonOverCapacity || isStalled
	})
	w.stays("unbound", noneBound)
}

// reconcile creates the jobs' pods in turns, which invites a scheduler to split the room.
func (w *world) reconcile() {
	w.Helper()
	var queues [][]*corev1.Pod
	for _, j := range w.jobs {
		queues = append(queues, j.reconcile())
	}
	for turn := 0; slices.ContainsFunc(queues, func(q []*corev1.Pod) bool { return turn < len(q) }); turn++ {
		for _, queue := range queues {
			if turn < len(queue) {
				// A new namespace is refused pods until it has its service account.
				if err := w.cluster.Client.Create(w.ctx, queue[turn]); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "serviceaccount") {
					w.must(err)
				}
			}
		}
	}
}
