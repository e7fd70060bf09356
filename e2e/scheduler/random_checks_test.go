package scheduler_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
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
	name   string
	spec   randomSpec
	answer answer
	pods   []corev1.Pod
	// started is set once the minimum has been bound, until no pod has a node.
	started bool
	// minimums are those that a scheduler may have gone by, if the job has not started.
	minimums    []pastMinimum
	hasOptedOut bool

	// keptSetting is the group's, from the gang's start until no pod names the group.
	keptSetting      string
	isKeepingSetting bool
	askedSettings    []string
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
	text := fmt.Sprintf("%s %s is %s/%s, with the pods", j.name, j.spec, j.answer.Status, j.answer.Reason)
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
	object, before := l.ownerOf(j), j.pods
	var list corev1.PodList
	harness.Must(l.t, errors.Join(
		client.IgnoreNotFound(l.cache.Get(l.t.Context(), client.ObjectKeyFromObject(object), object)),
		l.cache.List(l.t.Context(), &list, client.MatchingLabels{"job": j.name})))
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	j.pods = list.Items
	if text := object.Annotations[j.name]; text != "" {
		harness.Must(l.t, json.Unmarshal([]byte(text), &j.answer))
	}
	defer l.readSetting(j)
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

// readSetting fails at once if the group of a running gang has another setting than it started with.
func (l *lane) readSetting(j *randomJob) {
	l.t.Helper()
	key, inherits := settingKeys[l.scheduler.Backend]
	if j.spec.Suspended || count(j.pods, "", func(pod corev1.Pod) bool { return isPlaced(pod) && l.isMember(pod) }) == 0 {
		j.isKeepingSetting = false
		return
	}
	group := l.groupOf(j)
	if group == nil {
		return
	}
	setting := group.GetAnnotations()[key]
	if inherits && (!slices.Contains(j.askedSettings, setting) || (j.isKeepingSetting && setting != j.keptSetting)) {
		l.t.Fatalf("the group has the setting %q, after %q: %v", setting, j.keptSetting, j)
	}
	j.keptSetting = setting
	j.isKeepingSetting = true
}

// groupOf returns the job's own group, or nil.
func (l *lane) groupOf(j *randomJob) *unstructured.Unstructured {
	l.t.Helper()
	group := l.scheduler.Object()
	err := l.cache.Get(l.t.Context(), client.ObjectKey{Namespace: l.namespace, Name: j.name}, group)
	if apierrors.IsNotFound(err) {
		return nil
	}
	harness.Must(l.t, err)
	return group
}

func (l *lane) groupNamedBy(pod corev1.Pod) string {
	return l.scheduler.ReadMarks(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}).Group
}

func (l *lane) isMember(pod corev1.Pod) bool { return l.groupNamedBy(pod) != "" }

// pairsWith counts the replicas that have so many pods that are bound or have succeeded.
func (j *randomJob) pairsWith(pods int32) (pairs int32) {
	for _, index := range j.spec.pairs() {
		if count(j.pods, "worker", func(pod corev1.Pod) bool { return pod.Labels["pair"] == index && (isPlaced(pod) || isSucceeded(pod)) }) == pods {
			pairs++
		}
	}
	return pairs
}

// isConsistent checks that no gang has started partly, and that none is wrongly called scheduled.
func (l *lane) isConsistent() error {
	for _, j := range l.jobs {
		switch placed := count(j.pods, "", isPlaced); {
		case j.answer.Seen != j.spec:
			return fmt.Errorf("the operator has not acted on a change: %v", j)
		case placed > 0 && !j.started:
			return fmt.Errorf("a gang has started partly: %v", j)
		case j.answer.Status == string(metav1.ConditionTrue) && !j.spec.OptedOut && (placed < j.minimum() || j.toRun() == 0):
			return fmt.Errorf("a gang is called scheduled without its minimum: %v", j)
		case j.answer.Status == string(metav1.ConditionTrue) && j.spec.InPairs && j.pairsWith(2) == 0:
			return fmt.Errorf("a gang is called scheduled with no whole replica: %v", j)
		case j.spec.Spoiled && !j.spec.OptedOut && j.toRun() > 0 && j.answer.Reason != string(podgroup.ReasonInvalid):
			return fmt.Errorf("an invalid gang is not refused: %v", j)
		}
	}
	return nil
}

// refusedGangsAreMended checks that a running gang whose edit is refused has its minimum, and no broken replica.
func (l *lane) refusedGangsAreMended() error {
	for _, j := range l.jobs {
		placed := count(j.pods, "", isPlaced)
		// For these the stored minimum can be behind the job's, and a refusal never raises it.
		mayBeBehind := j.hasOptedOut || j.spec.Completions > 0 || (j.spec.InPairs && count(j.pods, "worker", isSucceeded) > 0)
		if j.spec.Spoiled && placed > 0 && !mayBeBehind && (placed < j.minimum() || j.pairsWith(1) > 0) {
			return fmt.Errorf("a refused gang has not got its replacements: %v", j)
		}
	}
	return nil
}

func (l *lane) allRun() error {
	for _, j := range l.jobs {
		if count(j.pods, "", isPlaced) != j.toRun() || (j.toRun() > 0 && j.answer.Status != string(metav1.ConditionTrue)) {
			return fmt.Errorf("a job that fits has not started: %v", j)
		}
	}
	return nil
}

// hasNoNeedlessGroup checks that each group is one that a job should run in, or has a pod in.
func (l *lane) hasNoNeedlessGroup() error {
	needed := sets.New[string]()
	for _, j := range l.jobs {
		for _, pod := range j.pods {
			if isUnfinished(pod) {
				needed.Insert(l.groupNamedBy(pod))
			}
		}
		if j.toRun() == 0 || j.spec.OptedOut {
			continue
		}
		needed.Insert(j.name)
		for _, index := range j.spec.pairs() {
			needed.Insert(names.Spare(names.SparePrefix(j.name), "worker", index))
		}
	}
	groups := &unstructured.UnstructuredList{}
	groups.SetGroupVersionKind(l.scheduler.Object().GroupVersionKind())
	harness.Must(l.t, admin.List(l.t.Context(), groups, client.InNamespace(l.namespace)))
	for _, group := range groups.Items {
		if !needed.Has(group.GetName()) {
			return fmt.Errorf("group %s is left; the jobs are %v", group.GetName(), l.jobs)
		}
	}
	return nil
}
