package podgroup_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

type nudgedBackend struct {
	podgroup.Backend
	nudges int
	last   *podgroup.PodGroup
}

func (b *nudgedBackend) Nudge(_ context.Context, group *podgroup.PodGroup) (time.Duration, error) {
	b.nudges++
	b.last = group
	return 10 * time.Second, nil
}

func TestNudgeSaysWhenToReconcile(t *testing.T) {
	bound, refused := corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}}, refusedPod("a", "Unschedulable", "no room")
	for name, c := range map[string]struct {
		pods       []corev1.Pod
		waited     time.Duration
		attentive  bool
		wantAfter  time.Duration
		wantNudges int
	}{
		"the recheck comes first":      {pods: []corev1.Pod{refused}, wantAfter: 2 * time.Second, wantNudges: 1},
		"the nudge comes first":        {pods: []corev1.Pod{refused}, waited: time.Hour, wantAfter: 10 * time.Second, wantNudges: 1},
		"a scheduler that needs none":  {pods: []corev1.Pod{refused}, waited: time.Hour, attentive: true, wantAfter: 2 * time.Minute},
		"no pods yet":                  {waited: time.Hour, wantAfter: 2 * time.Minute},
		"a pod that is not tried yet":  {pods: []corev1.Pod{{}}, waited: time.Hour, wantAfter: 5 * time.Second},
		"gated":                        {pods: []corev1.Pod{refusedPod("a", "SchedulingGated", "")}, waited: time.Hour, wantAfter: 2 * time.Minute},
		"bound":                        {pods: []corev1.Pod{bound}},
		"bound, but for its late role": {pods: []corev1.Pod{bound, refused}, wantAfter: 10 * time.Second, wantNudges: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend := &nudgedBackend{Backend: fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage}})}
				gangs := newManager(t, backend, podgroup.Options{})
				if c.attentive {
					gangs = newManager(t, backend.Backend, podgroup.Options{})
				}
				gang := workers(1)
				gang.Roles = append(gang.Roles, podgroup.Role{Name: "launcher", Replicas: 1, Late: true, PodResources: corev1.ResourceList{}})
				reconcileNew(t, gangs, testjob.New("job"), gang)
				time.Sleep(c.waited)

				after := reconcileWith(t, gangs, testjob.New("job"), gang, c.pods...).RequeueAfter
				if after != c.wantAfter || backend.nudges != c.wantNudges {
					t.Errorf("got %s and %d nudges", after, backend.nudges)
				}
			})
		})
	}
}

func TestNudgeCountsOnlyThePodsThatWait(t *testing.T) {
	backend := &nudgedBackend{Backend: fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage}})}
	pods := append(slices.Repeat([]corev1.Pod{{Spec: corev1.PodSpec{NodeName: "node"}}}, 2047), refusedPod("a", "Unschedulable", "no room"))
	reconcileWith(t, newManager(t, backend, podgroup.Options{}), testjob.New("job"), workers(2048), pods...)
	if got := backend.last; got.Spec.MinMember != 1 || !got.Started {
		t.Errorf("got %+v", got)
	}
}
