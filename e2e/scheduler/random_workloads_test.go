package scheduler_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/controller"
	"github.com/gangkit/gangkit/podgroup"
)

var workloadSteps = flag.Int("workload-steps", 30, "how many steps the test of random workloads takes on each scheduler")

// TestRandomWorkloads puts workloads through random events under their own controllers. It has no count of its
// own: the pods that a controller has made once all is quiet are the ones that the gang needs.
func TestRandomWorkloads(t *testing.T) {
	inLanes(t, "steps of random workloads", *workloadSteps, 15, func(t *testing.T, backend string, index, steps int) int {
		return newCourse(t, backend, index).run(steps)
	})
}

// A course is one namespace, with one node and one workload at a time.
type course struct {
	*deployed
	random   *rand.Rand
	workload randomWorkload
	capacity int
	// pods are the live ones when all was last quiet.
	pods []corev1.Pod
	// stuck stay Terminating for a step, as on a dead node.
	stuck []corev1.Pod
	// isBlocked is set while the kind's controller waits for those. Only the Job controller does not.
	isBlocked bool
	starts    int
	history   []string
}

func newCourse(t *testing.T, backend string, index int) *course {
	c := &course{
		deployed: &deployed{job: newJob(t, backend, 0), scheduler: harness.SchedulerOf(backend)},
		random:   rand.New(rand.NewPCG(*randomSeed, uint64(index))),
	}
	c.install("replicas=1")
	c.addNode("node", nil, 0)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last steps:\n%s", strings.Join(c.history[max(len(c.history)-12, 0):], "\n"))
		}
	})
	return c
}

func (c *course) log(format string, args ...any) {
	c.history = append(c.history, time.Now().Format("15:04:05.0 ")+fmt.Sprintf(format, args...))
}

// run returns how often pods have started.
func (c *course) run(steps int) int {
	c.setCapacity(6)
	for range steps {
		for taken := false; !taken; {
			taken = c.step()
		}
		if c.random.IntN(20) == 0 {
			c.killController(time.Duration(c.random.IntN(300)) * time.Millisecond)
		}
		c.awaitQuiet()
	}
	if c.starts == 0 {
		c.t.Error("no pod has started, so little was checked")
	}
	return c.starts
}

// killController strikes while the last step takes effect.
func (c *course) killController(after time.Duration) {
	time.Sleep(after)
	c.log("kill the controller")
	harness.Must(c.t, errors.Join(c.release.Kill(), c.release.Start(c.t.Context(), 0)))
	c.awaitLeader()
}

func (c *course) setCapacity(pods int) {
	c.workload.hasLostRoom = c.workload.hasLostRoom || pods < c.capacity
	c.capacity = pods
	c.log("room for %d", pods)
	patch := fmt.Appendf(nil, `{"status":{"capacity":{%[1]q:"%[2]d"},"allocatable":{%[1]q:"%[2]d"}}}`, c.room, pods)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: c.owner.Namespace + "-node"}}
	harness.Must(c.t, admin.Status().Patch(c.t.Context(), node, client.RawPatch(types.MergePatchType, patch)))
}

// awaitQuiet returns once nothing has changed for a while, and all is as it should be.
func (c *course) awaitQuiet() {
	c.t.Helper()
	var last string
	var since time.Time
	var pods []corev1.Pod
	check := func() error {
		time.Sleep(450 * time.Millisecond)
		all := harness.Pods(c.t, admin, c.owner.Namespace)
		harness.Must(c.t, admin.Get(c.t.Context(), client.ObjectKeyFromObject(c.object), c.object))
		condition := controller.Condition(c.object)
		state := describe(all, condition)
		if state != last {
			last = state
			since = time.Now()
		}
		pods = slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return !census.IsLive(&pod) })
		if err := cmp.Or(c.isQuiet(all, condition, since), c.isRight(pods, condition)); err != nil {
			return fmt.Errorf("%w\n%s\n%v", err, state, condition)
		}
		return nil
	}
	deadline := time.Now().Add(harness.Patience)
	wasForgotten := false
	for err := check(); err != nil; err = check() {
		if time.Now().Before(deadline) {
			continue
		}
		if wasForgotten || !c.isForgotten(last) {
			c.t.Fatalf("gave up waiting: %v", err)
		}
		summarize("native: kube-scheduler forgot a group of a random workload, and got five minutes more")
		wasForgotten = true
		deadline = deadline.Add(5 * time.Minute)
	}
	if slices.ContainsFunc(pods, c.hasStarted) {
		c.starts++
	}
	c.pods = pods
	c.log("  quiet: %s", last)
}

// isForgotten takes what describe returns. If a group's last gated pod is deleted, kube-scheduler does not try the others for five minutes.
func (c *course) isForgotten(state string) bool {
	return c.scheduler.Backend == "native" && strings.HasPrefix(state, string(podgroup.ReasonSchedulingGated)) && !strings.Contains(state, ":Gated")
}

func describe(pods []corev1.Pod, condition *metav1.Condition) string {
	var words []string
	if condition != nil {
		words = append(words, condition.Reason)
	}
	for _, pod := range pods {
		state := string(pod.Status.Phase)
		switch {
		case pod.DeletionTimestamp != nil:
			state = "Terminating"
		case len(pod.Spec.SchedulingGates) > 0:
			state = "Gated"
		case isLoading(pod):
			state = "Loading"
		}
		words = append(words, fmt.Sprintf("%s(%.4s):%s", pod.Name, pod.UID, state))
	}
	return strings.Join(words, " ")
}

func isLoading(pod corev1.Pod) bool {
	return census.IsLive(&pod) && pod.Spec.NodeName != "" && !census.IsReady(&pod)
}

var lastingReasons = []podgroup.Reason{
	podgroup.ReasonScheduled, podgroup.ReasonUnschedulable, podgroup.ReasonOverCapacity, podgroup.ReasonAwaitingAdmission,
	podgroup.ReasonFinished, podgroup.ReasonSuspended, podgroup.ReasonNotRequired, podgroup.ReasonStalled,
}

// isQuiet never holds for a minimum that is too high: the gang then waits for pods that do not come.
func (c *course) isQuiet(pods []corev1.Pod, condition *metav1.Condition, since time.Time) error {
	isEnding := func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil && !c.isBlocked && !slices.ContainsFunc(c.stuck, func(stuck corev1.Pod) bool { return stuck.UID == pod.UID })
	}
	isLasting := condition != nil && (c.isBlocked || slices.Contains(lastingReasons, podgroup.Reason(condition.Reason)))
	// KAI says nothing of a pod that it will put in the room of a terminating one.
	isGated := func(pod corev1.Pod) bool { return len(pod.Spec.SchedulingGates) > 0 }
	isSilent := c.scheduler.Backend == "kai" && len(c.stuck) > 0 && strings.Contains(fmt.Sprint(condition), string(podgroup.ReasonSchedulingGated))
	isLasting = isLasting || (isSilent && !slices.ContainsFunc(pods, isGated))
	isStill := time.Since(since) > 1500*time.Millisecond && !slices.ContainsFunc(pods, isLoading) && !slices.ContainsFunc(pods, isEnding)
	return harness.Unless(isLasting && isStill, "the workload does not come to rest")
}

// hasStarted reports whether a pod has been bound in this step.
func (c *course) hasStarted(pod corev1.Pod) bool {
	return pod.Spec.NodeName != "" && !slices.ContainsFunc(c.pods, func(old corev1.Pod) bool { return old.UID == pod.UID && old.Spec.NodeName != "" })
}

func (c *course) isRight(pods []corev1.Pod, condition *metav1.Condition) error {
	started := sets.New[string]()
	waiting := sets.New[string]()
	for _, pod := range pods {
		stage := c.groupOf(pod) + " " + c.workload.stageOf(pod)
		if c.hasStarted(pod) {
			started.Insert(stage)
		}
		if pod.Spec.NodeName == "" {
			waiting.Insert(stage)
		}
	}
	needed := len(pods)
	if c.workload.isStaged {
		needed = c.workload.mostPods()
	}
	isTrue := condition != nil && condition.Status == metav1.ConditionTrue
	// Volcano binds a later stage as it finds room, which it has reserved unless that has gone since.
	mayBePartial := c.workload.isStaged && c.workload.hasLostRoom && c.gangs.Describe().ReservesOnlyAtMinimum
	return errors.Join(
		harness.Unless(started.Intersection(waiting).Len() == 0 || mayBePartial, "a run has started in part"),
		harness.Unless(!isTrue || waiting.Len() == 0, "the condition is True while pods wait"),
		harness.Unless(waiting.Len() == 0 || c.isBlocked || needed > c.capacity-len(c.stuck), "the gang fits the room for %d, and does not start", c.capacity),
		harness.Unless(isTrue || waiting.Len() > 0 || len(pods) == 0 || c.isBlocked, "every pod is bound, and the condition is not True"))
}
