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
	needLocal(t, "native")
	lanes := min(max(*randomSteps/stepsPerLane, 1), maxLanes)
	var running sync.WaitGroup
	for _, backend := range tested {
		running.Go(func() {
			starts := make([]int, lanes)
			passed := t.Run(backend, func(t *testing.T) {
				var running sync.WaitGroup
				for i := range lanes {
					running.Go(func() {
						t.Run(fmt.Sprint("lane-", i), func(t *testing.T) { starts[i] = newLane(t, backend, i).run((*randomSteps + i) / lanes) })
					})
				}
				running.Wait()
			})
			if total := sum(starts); total > 0 || !passed {
				summarize("%s: %d random steps with seed %d and %d gang starts; passed: %t", backend, *randomSteps, *randomSeed, total, passed)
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
	l.setRoom(4)
	l.startOperator()
	return l
}

func (l *lane) room() corev1.ResourceName { return corev1.ResourceName("example.com/" + l.namespace) }

func (l *lane) startOperator() {
	mgr := harness.ControllerManager(l.t, restConfig, l.namespace)
	gangs := harness.Manager(l.t, harness.Backend(l.t, mgr, l.scheduler.Backend), podgroup.Options{})
	operator := &randomOperator{Client: mgr.GetClient(), gangs: gangs, room: l.room(), deleted: &l.deleted}
	harness.Must(l.t, ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Owns(&corev1.Pod{}).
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
	l.watch(0, l.hasNoSpareGroup)
	if l.starts == 0 {
		l.t.Error("no gang has started, so little was checked")
	}
	return l.starts
}

// step does one random thing, unless that is not possible now.
func (l *lane) step() bool {
	if len(l.jobs) == 0 {
		return l.createJob()
	}
	j := l.jobs[l.random.IntN(len(l.jobs))]
	spec := j.spec
	switch draw := l.random.IntN(100); {
	case draw < 12:
		return len(l.jobs) < maxJobs && l.createJob()
	case draw < 17:
		l.deleteJob(j)
	case draw < 30:
		// Waves keep their size: the operator could not tell which pods to take away.
		spec.Workers = 1 + l.random.Int32N(5)
		return spec.Completions == 0 && l.edit(j, spec)
	case draw < 38, draw < 70 && spec.Suspended:
		spec.Suspended = !spec.Suspended
		return l.edit(j, spec)
	case draw < 43, draw < 48 && spec.OptedOut:
		spec.OptedOut = !spec.OptedOut
		return l.edit(j, spec)
	case draw < 53:
		spec.Blocked = !spec.Blocked
		return l.edit(j, spec)
	case draw < 83:
		return l.disturbPod(j)
	case draw < 95:
		var used int32
		for _, j := range l.jobs {
			used += count(j.pods, "", takesRoom)
		}
		l.setRoom(used + l.random.Int32N(5))
	default:
		l.log("restart the operator")
		l.stopOperator()
		l.disturbPod(j)
		l.startOperator()
	}
	return true
}

func (l *lane) createJob() bool {
	spec := randomSpec{Heads: l.random.Int32N(2), Workers: 2 + l.random.Int32N(3), Slow: l.random.IntN(3) == 0, GraceSeconds: 2 * l.random.Int64N(2)}
	switch l.random.IntN(4) {
	case 0:
		spec.MinWorkers = 2
	case 1:
		spec.Completions = 2*spec.Workers + 1
	}
	l.created++
	// The name is unique in the cluster, as KAI needs.
	j := &randomJob{name: fmt.Sprintf("%s-%d", l.namespace, l.created), spec: spec}
	l.log("create %s: %s", j.name, spec)
	object := l.objectOf(j)
	object.Data = map[string]string{specKey: spec.String()}
	harness.Must(l.t, admin.Create(l.t.Context(), object))
	l.jobs = append(l.jobs, j)
	return true
}

func (l *lane) objectOf(j *randomJob) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: j.name}}
}

func (l *lane) edit(j *randomJob, spec randomSpec) bool {
	if spec == j.spec {
		return false
	}
	l.log("edit %s: %s", j.name, spec)
	j.spec = spec
	harness.Must(l.t, admin.Patch(l.t.Context(), l.objectOf(j), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{%q:%q}}`, specKey, spec))))
	return true
}

func (l *lane) deleteJob(j *randomJob) {
	l.log("delete %s", j.name)
	l.jobs = slices.DeleteFunc(l.jobs, func(other *randomJob) bool { return other == j })
	harness.Must(l.t, admin.Delete(l.t.Context(), l.objectOf(j)))
}

// disturbPod makes a bound pod of a started gang run, succeed, fail or go, or all of them succeed.
func (l *lane) disturbPod(j *randomJob) bool {
	pods := slices.DeleteFunc(slices.Clone(j.pods), func(pod corev1.Pod) bool { return !isPlaced(pod) })
	if !j.started || len(pods) == 0 {
		return false
	}
	event := []string{"Running", "Succeeded", "Succeeded", "all Succeeded", "Failed", "lost", "lost", "lost"}[l.random.IntN(8)]
	phase, all := strings.CutPrefix(event, "all ")
	if !all {
		pods = pods[l.random.IntN(len(pods)):][:1]
	}
	for _, pod := range pods {
		l.log("pod %s is %s", pod.Name, phase)
		if event == "lost" {
			l.deleted.Store(pod.UID, true)
			harness.Must(l.t, client.IgnoreNotFound(admin.Delete(l.t.Context(), &pod)))
		} else {
			harness.Must(l.t, client.IgnoreNotFound(local.SetPodPhase(l.t.Context(), &pod, corev1.PodPhase(phase))))
		}
	}
	return true
}

func (l *lane) setRoom(pods int32) {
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
	l.watch(0, l.isConsistent, l.allRun, l.hasNoSpareGroup)
}

func (l *lane) log(format string, args ...any) {
	l.history = append(l.history, time.Now().Format("15:04:05.0 ")+fmt.Sprintf(format, args...))
}
