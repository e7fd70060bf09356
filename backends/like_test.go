package backends_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// An outcome is what an operator can see of one reconcile.
type outcome struct {
	MinMember                   int32
	Operation                   podgroup.Operation
	Delayed                     bool
	Refused                     bool
	Warnings, Objects, Failures string
	Pod, MarkedByName           *corev1.Pod
}

// live takes a job through edits that backends treat differently.
func live(t *testing.T, backend podgroup.Backend) map[string]outcome {
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		t.Fatal(err)
	}
	job, gang := testjob.New("job"), testjob.Gang(testjob.Role("worker", 4, "cpu", "1"), testjob.Role("head", 0, "cpu", "1"))
	job.Labels = map[string]string{"volcano.sh/queue-name": "a", "kai.scheduler/queue": "b", "yunikorn.apache.org/queue": "c"}
	outcomes := map[string]outcome{}
	var pods []*corev1.Pod
	step := func(name string) outcome {
		state, err := gangs.Reconcile(t.Context(), job, gang, podgroup.PodsOf(pods, "role"), podgroup.WithoutDelay())
		// That one depends on what the scheduler says.
		state.Warnings = slices.DeleteFunc(state.Warnings, func(w podgroup.Warning) bool { return w.Reason == podgroup.WarningNoPreemption })
		plan, planErr := gangs.Plan(t.Context(), job, gang)
		objects, renderErr := plan.Objects()
		o := outcome{
			Operation: state.Operation, Delayed: state.DelayPodCreation(), Refused: state.Refusal != nil,
			Warnings: fmt.Sprint(state.Warnings), MarkedByName: &corev1.Pod{},
		}
		for _, object := range objects {
			o.Objects += fmt.Sprint(object.Object)
		}
		o.Pod, _ = state.NewPod("worker")
		o.Failures = fmt.Sprint(err, planErr, renderErr, gangs.DecoratePod(o.MarkedByName, podgroup.MemberOf(job, "worker")))
		if state.Group != nil {
			o.MinMember = state.Group.Spec.MinMember
		}
		outcomes[name] = o
		return o
	}
	for i := range 4 {
		pod := step(fmt.Sprint("pod ", i)).Pod.DeepCopy()
		pod.Spec.NodeName, pods = "node", append(pods, pod)
	}
	for _, pod := range pods[:3] {
		pod.Status.Phase = corev1.PodSucceeded
	}
	step("three have succeeded")
	if backend.Describe().Has(podgroup.FeatureUpdate) { // the fake client would not refuse it
		gang.Queue, gang.PriorityClassName = "team", "high"
		step("a new queue and priority")
	}
	gang.PriorityClassName, gang.Roles[1].Replicas = "", 1
	gang.Roles[0].Template.Spec.PriorityClassName, gang.Roles[1].Template.Spec.PriorityClassName = "high", "low"
	step("two priority classes")
	gang.Suspended, pods = true, nil
	step("suspended")
	return outcomes
}

type traced struct{ podgroup.Backend }

func (t traced) Unwrap() podgroup.Backend { return t.Backend }

func TestFakeAndWrapperBehaveLikeTheRealBackend(t *testing.T) {
	for _, name := range backends.Names() {
		t.Run(name, func(t *testing.T) {
			on := func(cluster podgroup.Cluster) podgroup.Backend {
				backend, err := backends.New(t.Context(), cluster, name, backends.Options{})
				if err != nil {
					t.Fatal(err)
				}
				return backend
			}
			want := live(t, on(fake.NewCluster(clientfake.NewFakeClient())))
			if diff := cmp.Diff(want, live(t, fake.Like(on(nil)))); diff != "" {
				t.Errorf("(-real +fake):\n%s", diff)
			}
			if diff := cmp.Diff(want, live(t, traced{traced{on(fake.NewCluster(clientfake.NewFakeClient()))}})); diff != "" {
				t.Errorf("(-real +wrapped):\n%s", diff)
			}
		})
	}
}
