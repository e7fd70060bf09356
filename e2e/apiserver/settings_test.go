package apiserver_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

func (o *operator) wantInSpec(field, want string) {
	o.t.Helper()
	if got, _, _ := unstructured.NestedString(o.live().Object, "spec", field); got != want {
		o.t.Errorf("got the %s %q, want %q", field, got, want)
	}
}

func TestResizeKeepsTheQueueAndClassThatAWebhookChose(t *testing.T) {
	t.Parallel()
	for queue, warnings := range map[string]int{"default": 1, "team-a": 2} {
		o := newOperator(t, "volcano")
		harness.MutateVolcanoGroups(t, local.Client, o.key.Namespace, func(group *unstructured.Unstructured) {
			if group.GetUID() == "" { // on create only, like Volcano's own
				spec := group.Object["spec"].(map[string]any)
				spec["queue"], spec["priorityClassName"] = "tenant", "capped"
			}
		})
		gang := harness.Workers(2)
		gang.Queue, gang.PriorityClassName = queue, "high"
		o.reconcile(gang)
		o.restart()
		gang.Roles[0].Replicas = 3
		if result := o.reconcile(gang); len(result.Warnings) != warnings {
			t.Errorf("%s: got the warnings %v, want %d", queue, result.Warnings, warnings)
		}
		o.wantInSpec("queue", "tenant")
		o.wantInSpec("priorityClassName", "capped")

		gang.Queue = "team-b"
		o.reconcile(gang)
		o.wantInSpec("queue", "team-b")
		gang.Queue = "default"
		o.reconcile(gang)
		o.wantInSpec("queue", "default")
	}
}

func TestTakeOverKeepsTheQueueThatStandsInForDefault(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	legacy := harness.Legacy{Backend: o.Backend, Name: o.key.Name, Group: `{spec: {minMember: 2, queue: tenant}}`}
	harness.Must(t, local.Client.Create(t.Context(), legacy.Object(t, o.job)))
	o.catchUp()
	for _, workers := range []int32{2, 3} {
		gang := harness.Workers(workers)
		gang.Queue = "default"
		o.wantRequests(int(4-workers), "a takeover, then a resize", func() { o.reconcile(gang) })
		o.wantInSpec("queue", "tenant")
	}
}

func TestNativePodWithAPriorityOfZeroTakesTheGangsClass(t *testing.T) {
	t.Parallel()
	apply(t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: copied}, value: 10}")
	o := newOperator(t, "native")
	gang := harness.Workers(1)
	gang.PriorityClassName, gang.Roles[0].Template.Spec.Priority = "copied", new(int32(0))
	harness.Eventually(t, func() error { // until admission has seen the class
		state, err := o.gangs.Reconcile(t.Context(), o.job, gang, podgroup.Pods{})
		if err != nil {
			return err
		}
		pod, err := state.NewPod("worker")
		harness.Must(t, err)
		harness.Must(t, local.Client.Create(t.Context(), pod))
		return nil
	})
}

func TestReleaseSparesAGroupThatTheSchedulerMade(t *testing.T) {
	t.Parallel()
	for backend, prefix := range map[string]string{"volcano": "podgroup-", "kai": "pg-job-"} {
		o := newOperator(t, backend)
		o.reconcile(harness.Workers(2))
		automatic := prefix + string(o.job.UID)
		for _, name := range []string{automatic, "of-earlier-code"} {
			o.key.Name = name
			harness.Must(t, local.Client.Create(t.Context(), harness.Legacy{Backend: backend, Name: name, Group: `{spec: {minMember: 1}}`}.Object(t, o.job)))
			o.catchUp()
		}
		_, err := o.gangs.Release(t.Context(), o.job, podgroup.Except("job"))
		harness.Must(t, err)
		for name, kept := range map[string]bool{"job": true, automatic: true, "of-earlier-code": false} {
			if _, err := o.Get(t.Context(), local.Client, client.ObjectKey{Namespace: o.key.Namespace, Name: name}); (err == nil) != kept {
				t.Errorf("%s: %s: got %v", backend, name, err)
			}
		}
	}
}

func TestChangedWarningsAreANewEvent(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "scheduler-plugins")
	gang := harness.Workers(2)
	gang.Queue = "team-a"
	o.reconcile(gang)
	harness.Eventually(t, func() error {
		return harness.Unless(len(harness.Events(t, local.Client, o.job)) == 1, "there is no event")
	})
	gang.PriorityClassName = "high"
	o.reconcile(gang)
	harness.Eventually(t, func() error {
		events := harness.Events(t, local.Client, o.job)
		hasNewText := slices.ContainsFunc(events, func(e corev1.Event) bool { return strings.Contains(e.Message, "priorityClassName") })
		return harness.Unless(hasNewText, "got the events %v", events)
	})
}

func TestOperatorThatStoresNoGroupsNeedsNoRights(t *testing.T) {
	t.Parallel()
	job, wire := harness.Owner(harness.Namespace(t, local.Client), "job"), &harness.Wire{}
	job.Labels = map[string]string{"kai.scheduler/queue": "team-a"}
	connection, _ := harness.Connect(t, wire.Wrap(harness.User(t, local, nil)))
	gangs := harness.Manager(t, harness.Backend(t, connection, "kai"), podgroup.Options{
		Conventions: map[string]podgroup.Convention{"kai": {Mode: new(podgroup.ModeSchedulerOnly)}},
	})
	source := gangs.Source(job).(source.SyncingSource)
	harness.Must(t, errors.Join(gangs.Check(t.Context(), podgroup.CheckRequest{}), source.Start(t.Context(), nil), source.WaitForSync(t.Context())))
	state, err := gangs.Reconcile(t.Context(), job, harness.Workers(2), podgroup.Pods{})
	harness.Must(t, err)
	pod, err := state.NewPod("worker")
	harness.Must(t, err)
	_, err = gangs.Release(t.Context(), job)
	if err != nil || pod.Spec.SchedulerName != "kai-scheduler" || pod.Labels["kai.scheduler/queue"] != "team-a" || len(pod.Annotations)+len(wire.Requests()) > 0 {
		t.Errorf("got %v, the pod %v and the requests %v", err, pod, wire.Requests())
	}
	if rules := gangs.Describe().Rules; len(rules) != 1 || rules[0].Resources[0] != "events" {
		t.Errorf("got the rules %v", rules)
	}
}
