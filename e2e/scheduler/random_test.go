package scheduler_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

var (
	randomSteps = flag.Int("random-steps", 60, "how many steps the random test takes on each scheduler")
	randomSeed  = flag.Uint64("random-seed", 1, "the seed of the random test")
)

const (
	// Most of a step is waiting, so each scheduler's steps are shared among lanes.
	stepsPerLane, maxLanes = 30, 8
	stepsBetweenSettling   = 15
	// Every so many steps, a lane rests for longer than any scheduler's timer.
	stepsBetweenRests, restTime = 55, 70 * time.Second
	maxJobs                     = 3
)

// TestRandomLives puts jobs through random events on the real schedulers. The seed fixes the
// random numbers, but not what a scheduler has done by the time that each is drawn.
func TestRandomLives(t *testing.T) {
	inLanes(t, "random steps", *randomSteps, stepsPerLane, func(t *testing.T, backend string, index, steps int) int {
		return newLane(t, backend, index).run(steps)
	})
}

// inLanes shares each scheduler's steps among lanes, and runs all at once. run returns how often a gang has started.
func inLanes(t *testing.T, what string, steps, perLane int, run func(t *testing.T, backend string, index, steps int) int) {
	needLocal(t, "native")
	lanes := min(max(steps/perLane, 1), maxLanes)
	var running sync.WaitGroup
	for _, backend := range tested {
		running.Go(func() {
			starts := make([]int, lanes)
			passed := t.Run(backend, func(t *testing.T) {
				var running sync.WaitGroup
				for i := range lanes {
					running.Go(func() {
						t.Run(fmt.Sprint("lane-", i), func(t *testing.T) { starts[i] = run(t, backend, i, (steps+i)/lanes) })
					})
				}
				running.Wait()
			})
			if total := sum(starts); total > 0 || !passed {
				summarize("%s: %d %s with seed %d and %d gang starts; passed: %t", backend, steps, what, *randomSeed, total, passed)
			}
		})
	}
	running.Wait()
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// A lane is one namespace, with its own operator and one node of its own room.
type lane struct {
	t         *testing.T
	random    *rand.Rand
	scheduler harness.Scheduler
	namespace string
	// cache is the test's own, and outlives the operator's.
	cache        client.Reader
	stopOperator func()
	deleted      sync.Map

	jobs    []*randomJob
	roomNow int32
	created int
	starts  int
	history []string
}

func newLane(t *testing.T, backend string, index int) *lane {
	l := &lane{t: t, random: rand.New(rand.NewPCG(*randomSeed, uint64(index))), scheduler: harness.SchedulerOf(backend), namespace: harness.Namespace(t, admin)}
	connection, _ := harness.Connect(t, restConfig, l.namespace)
	l.cache = connection.GetCache()
	harness.Must(t, local.AddNode(t.Context(), l.namespace, nil, nil))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last steps:\n%s", strings.Join(l.history[max(len(l.history)-25, 0):], "\n"))
		}
	})
	harness.Must(t, admin.Create(t.Context(), l.ownerOf(&randomJob{spec: randomSpec{Call: callSet}})))
	l.setRoom(4)
	l.startOperator()
	return l
}

func (l *lane) room() corev1.ResourceName { return corev1.ResourceName("example.com/" + l.namespace) }

func (l *lane) startOperator() {
	mgr := harness.ControllerManager(l.t, restConfig, l.namespace)
	gangs := harness.Manager(l.t, harness.Backend(l.t, mgr, l.scheduler.Backend), podgroup.Options{})
	operator := &randomOperator{Client: mgr.GetClient(), gangs: gangs, room: l.room(), deleted: &l.deleted}
	harness.Must(l.t, ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(ownerOfPod)).
		WatchesRawSource(gangs.Source(&corev1.ConfigMap{})).Complete(reconcile.AsReconciler(operator.Client, operator)))
	l.stopOperator = harness.Run(l.t, mgr.Start)
}

// run returns how often a gang has started.
func (l *lane) run(steps int) int {
	for i := 1; i <= steps; i++ {
		for taken := false; !taken; {
			taken = l.step()
		}
		l.watch(500*time.Millisecond, l.isConsistent)
		if i%stepsBetweenRests == 0 {
			l.log("rest")
			l.watch(restTime, l.isConsistent)
		}
		if i%stepsBetweenSettling == 0 || i == steps {
			l.settle()
		}
	}
	for len(l.jobs) > 0 {
		l.deleteJob(l.jobs[0])
	}
	l.watch(0, l.hasNoNeedlessGroup)
	if l.starts == 0 {
		l.t.Error("no gang has started, so little was checked")
	}
	return l.starts
}

func (l *lane) setRoom(pods int32) {
	// Volcano checks the node again for each pod that it binds, so a node that shrinks just then splits any gang.
	mayBeStarting := func(j *randomJob) bool { return !j.started && j.toRun() > 0 }
	if pods < l.roomNow && slices.ContainsFunc(l.jobs, mayBeStarting) {
		l.watch(schedulerLag, l.isConsistent)
	}
	l.roomNow = pods
	l.log("room for %d", pods)
	patch := fmt.Appendf(nil, `{"status":{"capacity":{%[1]q:"%[2]d"},"allocatable":{%[1]q:"%[2]d"}}}`, l.room(), pods)
	harness.Must(l.t, admin.Status().Patch(l.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: l.namespace}}, client.RawPatch(types.MergePatchType, patch)))
}

// settle makes room for every job and no more. All must then start, and the others' groups go.
func (l *lane) settle() {
	var room int32
	for _, j := range l.jobs {
		unblocked := j.spec
		unblocked.Blocked = false
		l.edit(j, unblocked)
		room += j.toRun()
	}
	l.setRoom(room)
	l.watch(0, l.isConsistent, l.refusedGangsAreMended)
	for _, j := range l.jobs {
		valid := j.spec
		valid.Spoiled = false
		l.edit(j, valid)
	}
	l.watch(0, l.isConsistent, l.allRun, l.hasNoNeedlessGroup)
}

func (l *lane) log(format string, args ...any) {
	l.history = append(l.history, time.Now().Format("15:04:05.0 ")+fmt.Sprintf(format, args...))
}
