package podgroup_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// podsLike reads words such as worker:bound.
func podsLike(words string) (pods []corev1.Pod) {
	for word := range strings.FieldsSeq(words) {
		role, state, _ := strings.Cut(word, ":")
		pod := refusedPod("", "Unschedulable", "no room")
		if state != "refused" {
			pod = corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}}
		}
		if state == "succeeded" {
			pod.Status.Phase = corev1.PodSucceeded
		}
		pod.Labels = map[string]string{"role": role}
		pods = append(pods, pod)
	}
	return pods
}

func TestOnlyThePodsOfTheMinimumMakeAGangScheduled(t *testing.T) {
	worker, late, spare := testjob.Role("worker", 2), testjob.Role("late", 1), testjob.Role("spare", 2)
	late.Late, spare.MinMember = true, new(int32(0))
	needed := worker
	needed.MinMember = new(int32(2))
	anyTwo := testjob.Gang(worker, testjob.Role("other", 2))
	anyTwo.MinMember = new(int32(2))

	for name, c := range map[string]struct {
		gang       podgroup.Gang
		pods       string
		observed   bool
		holdsRoles bool
		want       podgroup.Reason
	}{
		"a late pod is no stand-in":          {gang: testjob.Gang(worker, late), pods: "worker:bound worker:refused late:bound", want: podgroup.ReasonUnschedulable},
		"not for a missing pod either":       {gang: testjob.Gang(worker, late), pods: "worker:bound late:bound", want: podgroup.ReasonAwaitingPods},
		"unless every pod is late":           {gang: testjob.Gang(late), pods: "late:bound", want: podgroup.ReasonScheduled},
		"nor are spare pods":                 {gang: testjob.Gang(spare, needed), pods: "spare:bound spare:bound worker:refused worker:refused", want: podgroup.ReasonUnschedulable},
		"spare pods need not be bound":       {gang: testjob.Gang(spare, needed), pods: "spare:refused worker:bound worker:bound", want: podgroup.ReasonScheduled},
		"a plain total takes any pods":       {gang: anyTwo, pods: "worker:bound worker:refused other:bound other:refused", want: podgroup.ReasonScheduled},
		"unless roles are held":              {gang: anyTwo, pods: "worker:bound worker:refused other:bound", holdsRoles: true, want: podgroup.ReasonUnschedulable},
		"pods of no known role do not count": {gang: testjob.Gang(spare, needed), pods: "x:bound y:bound", want: podgroup.ReasonAwaitingPods},
		"succeeded ones do":                  {gang: testjob.Gang(spare, needed), pods: "worker:succeeded worker:bound spare:refused", want: podgroup.ReasonScheduled},
		"a stuck replacement":                {gang: testjob.Gang(worker), pods: "worker:succeeded worker:refused", want: podgroup.ReasonUnschedulable},
		"the same, observed":                 {gang: testjob.Gang(worker), pods: "worker:succeeded worker:refused", observed: true, want: podgroup.ReasonUnschedulable},
		"all succeeded, observed":            {gang: testjob.Gang(worker), pods: "worker:succeeded worker:succeeded", observed: true, want: podgroup.ReasonScheduled},
	} {
		t.Run(name, func(t *testing.T) {
			features := []podgroup.Feature{podgroup.FeatureStorage}
			if c.holdsRoles {
				features = append(features, podgroup.FeatureRoleMinimums)
			}
			backend := &nudgedBackend{Backend: fake.New(fake.Options{Features: features})}
			gangs := newManager(t, backend, podgroup.Options{})
			job := testjob.New("job")
			state := reconcileWith(t, gangs, job, c.gang, podsLike(c.pods)...)
			if c.observed {
				backend.nudges = 0
				var err error
				state, err = gangs.Observe(t.Context(), state.Group.Key(), podgroup.WithPods(podgroup.PodsOf(podsLike(c.pods), "")))
				must(t, err)
			}
			if wantsNudge := c.want == podgroup.ReasonUnschedulable && !c.observed; state.Status.Reason != c.want || (backend.nudges > 0) != wantsNudge {
				t.Errorf("got %+v and %d nudges", state.Status, backend.nudges)
			}
		})
	}
}
