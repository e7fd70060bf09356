package podgroup_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/schedulerplugins"
)

func refusedPod(name, reason, message string) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason, Message: message},
	}}}
}

// reconcileWith puts the pods into the job's group on the fake.
func reconcileWith(t *testing.T, gangs *podgroup.Manager, job *metav1.PartialObjectMetadata, gang podgroup.Gang, pods ...corev1.Pod) podgroup.Result {
	t.Helper()
	pods = slices.Clone(pods)
	for i := range pods {
		pods[i].Labels = labels.Merge(labels.Set{"role": "worker"}, pods[i].Labels)
		pods[i].Annotations = map[string]string{fake.GroupAnnotation: job.Name, fake.RoleAnnotation: pods[i].Labels["role"]}
	}
	state, err := gangs.Reconcile(t.Context(), job, gang, podgroup.PodsOf(pods, "role"))
	must(t, errors.Join(err, state.Refusal))
	return state
}

func TestConditionGoesByThePods(t *testing.T) {
	bound := corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}}
	fresh := corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Now()}}
	ignored := corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(time.Now().Add(-time.Hour))}}
	succeeded, failed, terminating := bound, bound, bound
	succeeded.Status.Phase, failed.Status.Phase, terminating.DeletionTimestamp = corev1.PodSucceeded, corev1.PodFailed, new(metav1.Now())
	misfit := refusedPod("a", "Unschedulable", "0/2 nodes are available: Pod a is too large")
	scheduled := podgroup.Status{State: podgroup.StateScheduled, Reason: podgroup.ReasonScheduled}
	vague := podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonUnschedulable, Message: "the group does not fit"}

	for name, c := range map[string]struct {
		group   podgroup.Status
		pods    []corev1.Pod
		reason  podgroup.Reason
		message string
	}{
		"bound":                       {pods: []corev1.Pod{bound, succeeded}, reason: podgroup.ReasonScheduled},
		"a second wave":               {pods: []corev1.Pod{bound, succeeded, misfit}, reason: podgroup.ReasonUnschedulable},
		"too few":                     {pods: []corev1.Pod{bound, failed, terminating}, reason: podgroup.ReasonAwaitingPods},
		"just created":                {pods: []corev1.Pod{fresh, ignored}, reason: podgroup.ReasonAdmitted},
		"ignored":                     {pods: []corev1.Pod{ignored, ignored}, reason: podgroup.ReasonSchedulerNotResponding},
		"scheduler error":             {pods: []corev1.Pod{fresh, refusedPod("b", "SchedulerError", "x")}, reason: podgroup.ReasonSchedulerError},
		"gated":                       {pods: []corev1.Pod{misfit, {Spec: corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: "g"}}}}}, reason: podgroup.ReasonSchedulingGated},
		"a gated replacement":         {group: scheduled, pods: []corev1.Pod{bound, refusedPod("b", "SchedulingGated", "")}, reason: podgroup.ReasonSchedulingGated},
		"just ungated":                {pods: []corev1.Pod{fresh, refusedPod("b", "SchedulingGated", "")}, reason: podgroup.ReasonSchedulingGated},
		"the group's word":            {group: vague, pods: []corev1.Pod{fresh, fresh}, reason: podgroup.ReasonUnschedulable, message: vague.Message},
		"the misfit, not its group":   {group: vague, pods: []corev1.Pod{fresh, misfit}, reason: podgroup.ReasonUnschedulable, message: "0/2 nodes are available: Pod * is too large"},
		"the pods outrank the group":  {group: scheduled, pods: []corev1.Pod{bound}, reason: podgroup.ReasonAwaitingPods},
		"a replacement that is stuck": {group: scheduled, pods: []corev1.Pod{bound, misfit}, reason: podgroup.ReasonUnschedulable},
		"the misfit, not its sibling": {
			pods:   []corev1.Pod{refusedPod("b", "Unschedulable", "!rejected with its gang"), misfit},
			reason: podgroup.ReasonUnschedulable, message: "0/2 nodes are available: Pod * is too large",
		},
	} {
		t.Run(name, func(t *testing.T) {
			backend, job := fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage}}), testjob.New("job")
			job.Generation = 7
			gangs := newManager(t, backend, podgroup.Options{})
			if key := reconcileNew(t, gangs, job, workers(2)).Group.Key(); c.group.Reason != "" {
				must(t, backend.Edit(key, func(group *podgroup.PodGroup) { group.Status = c.group }))
			}
			for range 2 {
				got := reconcileWith(t, gangs, job, workers(2), c.pods...)
				if got.Status.Reason != c.reason || (c.message != "" && got.Status.Message != c.message) ||
					(got.RequeueAfter == 0) != (c.reason == podgroup.ReasonScheduled) || got.Condition().ObservedGeneration != 7 {
					t.Errorf("got %+v", got)
				}
				slices.Reverse(c.pods)
			}
		})
	}
}

func TestSilenceIsReportedAndRechecksSlowDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, job := fake.New(fake.Options{}), testjob.New("job")
		gangs := newManager(t, backend, podgroup.Options{})
		must(t, backend.Refuse(reconcileNew(t, gangs, job, workers(2)).Group.Key(), podgroup.ReasonAwaitingScheduler, ""))
		for _, step := range []struct {
			sleep, recheck time.Duration
			reason         podgroup.Reason
		}{
			{0, 2 * time.Second, podgroup.ReasonAwaitingScheduler},
			{20 * time.Second, 10 * time.Second, podgroup.ReasonSchedulerNotResponding},
			{time.Hour, 2 * time.Minute, podgroup.ReasonSchedulerNotResponding},
		} {
			time.Sleep(step.sleep)
			if got := reconcileNew(t, gangs, job, workers(2)); got.Status.Reason != step.reason || got.RequeueAfter != step.recheck {
				t.Errorf("%+v: got %+v", step, got)
			}
		}
	})
}

// coschedulingWords is a backend whose scheduler words its refusals as coscheduling does.
type coschedulingWords struct{ podgroup.Backend }

func (b coschedulingWords) Describe() podgroup.Description {
	description := b.Backend.Describe()
	coscheduling, _ := schedulerplugins.New(nil, schedulerplugins.Options{})
	description.SiblingPhrases = coscheduling.Describe().SiblingPhrases
	return description
}

func TestMessageHoldsStillWhileTheSchedulerRewordsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const (
			sibling = "0/1 nodes are available: 1 optimistic rejection in PostFilter."
			cpu     = "0/1 nodes are available: 1 Insufficient cpu."
			memory  = "0/2 nodes are available: 2 Insufficient memory."
		)
		gangs := newManager(t, coschedulingWords{fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage}})}, podgroup.Options{})
		for i, step := range [][2]string{{sibling, sibling}, {cpu, cpu}, {sibling, cpu}, {memory, cpu}, {memory, memory}} {
			time.Sleep(25 * time.Second)
			pod := refusedPod("a", "Unschedulable", step[0])
			if got := reconcileWith(t, gangs, testjob.New("job"), workers(1), pod).Status.Message; got != step[1] {
				t.Errorf("step %d: got %q, want %q", i, got, step[1])
			}
		}
	})
}
