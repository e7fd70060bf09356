package scheduler_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
)

const (
	// patience bounds how long a check may fail. Pods are bound one by one, and a condition
	// follows its pods, so only a state that lasts while nothing happens is a fault.
	patience = 90 * time.Second
	// schedulerLag is how long a scheduler may go by a minimum that has since been raised.
	schedulerLag = 3 * time.Second
)

// A randomJob is what the test knows of a job.
type randomJob struct {
	name string
	spec randomSpec
	// answer holds the operator's annotations.
	answer map[string]string
	pods   []corev1.Pod
	// started is set once the minimum has been bound, until no pod has a node.
	started bool
	// minimums are those that a scheduler may have gone by, if the job has not started.
	minimums []pastMinimum
}

type pastMinimum struct {
	pods int32
	at   time.Time
}

func (j *randomJob) toRun() int32 {
	return j.spec.toRun("head", j.pods) + j.spec.toRun("worker", j.pods)
}

// minimum returns how many pods must be bound, by the test's own arithmetic.
func (j *randomJob) minimum() int32 {
	workers := j.spec.toRun("worker", j.pods)
	if j.spec.MinWorkers > 0 {
		workers = min(workers, max(j.spec.MinWorkers-count(j.pods, "worker", isSucceeded), 0))
	}
	return j.spec.toRun("head", j.pods) + workers
}

func (j *randomJob) String() string {
	text := fmt.Sprintf("%s %s is %s/%s, with the pods", j.name, j.spec, j.answer[statusKey], j.answer[reasonKey])
	for _, pod := range j.pods {
		text += fmt.Sprintf(" %s:%s:bound=%t:%s", pod.Name[len(j.name)+1:], pod.Status.Phase, pod.Spec.NodeName != "", pod.Spec.SchedulerName)
	}
	return text
}

// watch returns once some time has passed and all of the checks hold.
func (l *lane) watch(atLeast time.Duration, checks ...func() error) {
	l.t.Helper()
	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		for _, j := range l.jobs {
			l.read(j)
		}
		var err error
		for i := 0; i < len(checks) && err == nil; i++ {
			err = checks[i]()
		}
		if waited := time.Since(start); err == nil && waited >= atLeast {
			return
		} else if waited > atLeast+patience {
			l.t.Fatal(err)
		}
	}
}

// read brings a job up to date. It fails at once if a bound pod has been evicted.
func (l *lane) read(j *randomJob) {
	l.t.Helper()
	object, before := l.objectOf(j), j.pods
	var list corev1.PodList
	harness.Must(l.t, errors.Join(
		client.IgnoreNotFound(l.cache.Get(l.t.Context(), client.ObjectKeyFromObject(object), object)),
		l.cache.List(l.t.Context(), &list, client.MatchingLabels{"job": j.name})))
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	j.answer, j.pods = object.Annotations, list.Items
	for _, pod := range before {
		_, deleted := l.deleted.Load(pod.UID)
		remains := slices.ContainsFunc(j.pods, func(now corev1.Pod) bool { return now.UID == pod.UID && now.DeletionTimestamp == nil })
		if isPlaced(pod) && !remains && !deleted {
			l.t.Fatalf("the bound pod %s was evicted: %v", pod.Name, j)
		}
	}

	minimum, placed := j.minimum(), count(j.pods, "", isPlaced)
	if j.spec.OptedOut || count(j.pods, "", func(pod corev1.Pod) bool { return isUnfinished(pod) && !l.isMember(pod) }) > 0 {
		minimum = 0 // nothing holds these pods together
	}
	if count(j.pods, "", takesRoom) == 0 || j.spec.Suspended {
		// A replacement may have been given its node while the last of the others still ran.
		if j.started && !j.spec.Suspended && count(before, "", isUnfinished) > count(before, "", takesRoom) {
			j.minimums = append(j.minimums, pastMinimum{1, time.Now()})
		}
		j.started = false
		j.minimums = slices.DeleteFunc(j.minimums, func(past pastMinimum) bool { return time.Since(past.at) > schedulerLag })
	}
	if !j.spec.Suspended && !j.started {
		j.minimums = append(j.minimums, pastMinimum{minimum, time.Now()})
		if j.started = placed > 0 && slices.ContainsFunc(j.minimums, func(past pastMinimum) bool { return placed >= past.pods }); j.started {
			j.minimums = nil
			l.starts++
		}
	}
}

func (l *lane) isMember(pod corev1.Pod) bool {
	return l.scheduler.ReadMarks(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}).Group != ""
}

// isConsistent checks that no gang has started partly, and that none is wrongly called scheduled.
func (l *lane) isConsistent() error {
	for _, j := range l.jobs {
		switch placed := count(j.pods, "", isPlaced); {
		case j.answer[seenKey] != j.spec.String():
			return fmt.Errorf("the operator has not acted on a change: %v", j)
		case placed > 0 && !j.started:
			return fmt.Errorf("a gang has started partly: %v", j)
		case j.answer[statusKey] == string(metav1.ConditionTrue) && !j.spec.OptedOut && (placed < j.minimum() || j.toRun() == 0):
			return fmt.Errorf("a gang is called scheduled without its minimum: %v", j)
		}
	}
	return nil
}

func (l *lane) allRun() error {
	for _, j := range l.jobs {
		if count(j.pods, "", isPlaced) != j.toRun() || (j.toRun() > 0 && j.answer[statusKey] != string(metav1.ConditionTrue)) {
			return fmt.Errorf("a job that fits has not started: %v", j)
		}
	}
	return nil
}

// hasNoSpareGroup checks that each group is that of a job which should run in it, or has a pod in it.
func (l *lane) hasNoSpareGroup() error {
	groups := &unstructured.UnstructuredList{}
	groups.SetGroupVersionKind(l.scheduler.Object().GroupVersionKind())
	harness.Must(l.t, admin.List(l.t.Context(), groups, client.InNamespace(l.namespace)))
	for _, group := range groups.Items {
		needed := slices.ContainsFunc(l.jobs, func(j *randomJob) bool {
			members := count(j.pods, "", func(pod corev1.Pod) bool { return isUnfinished(pod) && l.isMember(pod) })
			return j.name == group.GetName() && (members > 0 || (j.toRun() > 0 && !j.spec.OptedOut))
		})
		if !needed {
			return fmt.Errorf("group %s is left; the jobs are %v", group.GetName(), l.jobs)
		}
	}
	return nil
}
