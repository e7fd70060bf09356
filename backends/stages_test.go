package backends_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func after(role string, until podgroup.Milestone) []podgroup.Dependency {
	return []podgroup.Dependency{{Role: role, Until: until}}
}

// create adds unbound pods of a role, and returns them.
func (j *job) create(role string, count int) (pods []*corev1.Pod) {
	j.Helper()
	state := j.reconcile()
	for range count {
		pod, err := state.NewPod(role)
		j.must(err)
		pod.Name = fmt.Sprint(role, "-", len(j.pods))
		j.pods = append(j.pods, pod)
		pods = append(pods, pod)
	}
	return pods
}

func bind(pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod.Spec.NodeName = "node"
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning}
	}
}

func makeReady(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

func refuse(pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "no room"}}
	}
}

// wantSize checks the minimum, and the total on a backend that has one.
func (j *job) wantSize(when string, minimum int32, cpu int64) podgroup.Result {
	j.Helper()
	state := j.reconcile()
	spec := state.Group.Spec
	if spec.MinMember != minimum || (j.gangs.Describe().Has(podgroup.FeatureMinResources) && spec.MinResources.Cpu().Value() != cpu) {
		j.Errorf("%s: got a minimum of %d and %v, want %d and %d CPUs", when, spec.MinMember, spec.MinResources, minimum, cpu)
	}
	return state
}

// admitGroup does Volcano's part.
func (j *job) admitGroup() {
	j.Helper()
	if j.backend == "volcano" {
		queue := &unstructured.Unstructured{}
		j.must(yaml.Unmarshal([]byte("{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: default}, status: {state: Open}}"), queue))
		j.must(j.client.Create(j.Context(), queue))
		j.reconcile()
		group := j.native()
		group.Object["status"] = map[string]any{"phase": "Running"}
		j.must(j.client.Update(j.Context(), group))
	}
}

func TestMinimumRisesWhenTheLaterPodsCanExist(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.gang.Roles[1].After = after("head", podgroup.UntilReady)
		j.admitGroup()
		j.wantSize("at the start", 1, 3)
		head := j.create("head", 1)[0]
		bind(head)
		if state := j.wantSize("while the head loads", 1, 3); state.Status.Reason != podgroup.ReasonScheduled {
			j.Errorf("got %+v", state.Status)
		}

		makeReady(head)
		waiting := int32(3)
		if j.backend == "volcano" { // it would give the workers' room away
			waiting = 1
		}
		if state := j.wantSize("once it is Ready", waiting, 3); state.Status.Reason != podgroup.ReasonAwaitingPods {
			j.Errorf("got %+v", state.Status)
		}
		workers := j.create("worker", 2)
		j.wantSize("while the workers wait", waiting, 3)
		bind(workers...)
		j.wantSize("once they are bound", 3, 3)
		bind(head)
		j.wantSize("when the head is no longer Ready", 3, 3)
	})
}

func TestLaterPodsAreNotGatedWhereThatLosesTheirRoom(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.gang.Roles[1].After = after("head", podgroup.UntilReady)
		j.admitGroup()
		bind(j.create("head", 1)...)
		makeReady(j.pods[0])
		j.admit("worker")
		if isGated := len(j.pods[1].Spec.SchedulingGates) > 0; isGated == (j.backend == "volcano") {
			j.Errorf("got the gates %v", j.pods[1].Spec.SchedulingGates)
		}
	})
}

func TestStageThatCompletesFirstReservesNothingForTheNext(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		launcher := testjob.Role("launcher", 1, "cpu", "4")
		launcher.After = after("worker", podgroup.UntilReady)
		j.gang.Roles[1].After = after("head", podgroup.UntilComplete)
		j.gang.Roles = append(j.gang.Roles, launcher)
		j.admitGroup()
		j.wantSize("at the start", 1, 1)
		head := j.create("head", 1)[0]
		bind(head)
		makeReady(head)
		j.wantSize("while it runs", 1, 1)
		head.Status.Phase = corev1.PodSucceeded
		if j.gangs.Describe().CountsSucceededPods {
			j.wantSize("once it has completed", 3, 6)
		} else {
			j.wantSize("once it has completed", 2, 6)
		}
	})
}

func TestDeferredPodsAreReservedFor(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.gang.Roles[1].Deferred = new(int32(1))
		j.wantSize("one worker is deferred", 2, 3)
		j.gang.Roles[1].Deferred = new(int32(0))
		j.wantSize("none is", 3, 3)
	})
}

func TestGangIsNotScheduledWhileItsLatePodsWait(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.gang.Roles[1].Late = true
		j.admitGroup()
		bind(j.create("head", 1)...)
		workers := j.create("worker", 3)
		refuse(workers...)
		condition := j.reconcile().Condition()
		if condition.Status != "False" || !strings.Contains(condition.Message, "no room") || !strings.Contains(condition.Message, "role worker has 0 of 2 pods bound") {
			j.Errorf("got %+v", condition)
		}
		bind(workers[:2]...)
		if condition := j.reconcile().Condition(); condition.Status != "True" {
			j.Errorf("a pod beyond the role's minimum gave %+v", condition)
		}
	})
}

func TestRetiredLatePodKeepsItsRoom(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{})
	j.gang.Roles[1].Late = true
	j.gang.MinResources = testjob.Amounts("cpu", "7")
	j.admitGroup()
	j.start()
	j.pods[2].Status.Phase = corev1.PodSucceeded
	j.wantSize("an executor has retired", 1, 7)
}

func TestBackendThatCannotReserveSaysSo(t *testing.T) {
	for backend, reserves := range map[string]bool{"volcano": true, "yunikorn": true, "scheduler-plugins": false, "native": false, "kai": false} {
		for name, c := range map[string]struct {
			edit     func(*podgroup.Role)
			overlaps bool
		}{
			"late":       {func(r *podgroup.Role) { r.Late = true }, true},
			"deferred":   {func(r *podgroup.Role) { r.Deferred = new(int32(1)) }, true},
			"ready":      {func(r *podgroup.Role) { r.After = after("head", podgroup.UntilReady) }, true},
			"completion": {func(r *podgroup.Role) { r.After = after("head", podgroup.UntilComplete) }, false},
		} {
			j := newJob(t, backend, podgroup.Options{})
			c.edit(&j.gang.Roles[1])
			warnings, err := j.gangs.Validate(t.Context(), j.owner, j.gang)
			j.must(err)
			j.options.Strict = true
			j.restartOperator()
			_, err = j.gangs.Validate(t.Context(), j.owner, j.gang)
			if want := c.overlaps && !reserves; strings.Contains(fmt.Sprint(warnings), "pods of role worker") != want || errors.Is(err, errors.ErrUnsupported) != want {
				t.Errorf("%s, %s: got %v, and when strict %v", backend, name, warnings, err)
			}
		}
	}
}

func TestInvalidStagesNameTheirField(t *testing.T) {
	for want, edit := range map[string]func(roles []podgroup.Role){
		"roles[1].after[0].role: Not found":    func(r []podgroup.Role) { r[1].After = after("driver", podgroup.UntilReady) },
		"roles[1].after[0].until: Unsupported": func(r []podgroup.Role) { r[1].After = after("head", "Running") },
		"roles[1].deferred: Invalid":           func(r []podgroup.Role) { r[1].Deferred = new(int32(-1)) },
		"roles[1]: Forbidden":                  func(r []podgroup.Role) { r[1].Late, r[1].After = true, after("head", podgroup.UntilReady) },
		"roles[1].after: Invalid": func(r []podgroup.Role) {
			r[0].After = after("worker", podgroup.UntilReady)
			r[1].After = after("WORKER", podgroup.UntilReady)
		},
		"the role waits for itself": func(r []podgroup.Role) {
			r[0].After = after("worker", podgroup.UntilReady)
			r[1].After = after("head", podgroup.UntilComplete)
		},
	} {
		j := newJob(t, "volcano", podgroup.Options{})
		edit(j.gang.Roles)
		if err := j.reconcile().Refusal; !errors.Is(err, podgroup.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestVolcanoIsNotToldTheRoleOfPodsThatVary(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{})
	j.gang.Roles[1].Varied = true
	j.start()
	if marks := oneLine(j.pods[0]) + oneLine(j.pods[1]); strings.Count(marks, "task-spec") != 1 || !strings.Contains(j.stored(), "minMember: 3 minResources: cpu: \"3\" minTaskMember: head: 1") {
		t.Errorf("got %s and %s", marks, j.stored())
	}
	if state := j.reconcile(); strings.Contains(j.stored(), "worker") || len(state.Warnings) > 0 {
		t.Errorf("got %s and %v", j.stored(), state.Warnings)
	}
}

func TestStrictDoesNotStopAStagedJobThatRuns(t *testing.T) {
	j := newJob(t, "native", podgroup.Options{})
	j.gang.Roles[1].Late = true
	bind(j.create("head", 1)...)
	j.options.Strict = true
	j.restartOperator()
	if state := j.reconcile(); state.Refusal != nil || state.DelayPodCreation() {
		t.Errorf("got %+v", state.Status)
	}
}

func TestCompletedStageStaysSoWhenItsPodsAreDeleted(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.gang.Roles[1].After = after("head", podgroup.UntilComplete)
		j.admitGroup()
		j.create("head", 1)[0].Status.Phase = corev1.PodSucceeded
		bind(j.create("worker", 2)...)
		j.pods = j.pods[1:]
		if state := j.wantSize("with the head's pod gone", 2, 2); state.Status.Reason != podgroup.ReasonScheduled {
			j.Errorf("got %+v", state.Status)
		}
	})
}

func TestCompletedStageIsNotAmongThePodsAwaited(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.gang.Roles[1].After = after("head", podgroup.UntilComplete)
		j.admitGroup()
		j.create("head", 1)[0].Status.Phase = corev1.PodSucceeded
		j.restartOperator() // or the last message would stand for a minute
		const want = "Waiting for pods to be created: the gang needs 2."
		if got := j.reconcile().Status.Message; got != want {
			j.Errorf("got %q, want %q", got, want)
		}
		j.restartOperator()
		observed, err := j.gangs.Observe(j.Context(), client.ObjectKeyFromObject(j.owner), podgroup.WithPods(podgroup.PodsOf(j.pods, "")))
		j.must(err)
		if got := observed.Status.Message; got != want {
			j.Errorf("an observer got %q, want %q", got, want)
		}
	})
}

func TestVolcanoCountsTheSucceededPodsOfARoleWithNoneToRun(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{})
	j.create("head", 1)[0].Status.Phase = corev1.PodSucceeded
	j.gang.Roles[0].Remaining = new(int32(0))
	j.wantSize("while the workers wait", 3, 2)
}
