package backends_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gangkit/gangkit/podgroup"
)

// admit adds gated pods, as a webhook would.
func (j *job) admit(roles ...string) {
	j.Helper()
	for _, role := range roles {
		pod := &corev1.Pod{Spec: *j.gang.Roles[0].Template.Spec.DeepCopy()}
		pod.Labels = map[string]string{"role": role}
		needsGate, err := j.gangs.AdmitPod(j.Context(), j.owner, j.gang, podgroup.PodsOf(j.pods, "role"), pod, role)
		j.must(err)
		if needsGate {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/gate"}}
		}
		j.pods = append(j.pods, pod)
	}
}

func (j *job) wantGatesHeld(want bool, why string) {
	j.Helper()
	state, err := j.gangs.Reconcile(j.Context(), j.owner, j.gang, podgroup.PodsOf(j.pods, "role"), podgroup.WithoutDelay())
	if state.HoldGates() != want {
		j.Errorf("%s: HoldGates is %t, with %+v and the error %v", why, !want, state.Status, err)
	}
}

func onEachStoringBackend(t *testing.T, test func(*job)) {
	for _, backend := range []string{"volcano", "scheduler-plugins", "native", "kai"} {
		t.Run(backend, func(t *testing.T) { test(newJob(t, backend, podgroup.Options{})) })
	}
}

func TestGatesHoldUntilTheMinimumExists(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.admit("head", "worker")
		if j.stored() != "" {
			j.Error("to admit a pod has stored its group")
		}
		j.wantGatesHeld(true, "one pod is missing")
		j.admit("worker")
		j.wantGatesHeld(false, "all pods exist")
	})
}

func TestGatesOfAGangWhoseGroupCannotGrow(t *testing.T) {
	onEachStoringBackend(t, func(j *job) {
		j.start()
		j.intercept(interceptor.Funcs{Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
			return apierrors.NewServiceUnavailable("down")
		}})
		j.gang.Roles[1].Replicas = 4
		j.admit("worker", "worker")
		j.wantGatesHeld(true, "the minimum has not been raised")
		j.pods = append(j.pods[:2], j.pods[3])
		j.wantGatesHeld(false, "the stored minimum needs a replacement")
	})
}

func TestGatesHoldAGangWhoseRequiredTopologyIsDropped(t *testing.T) {
	j := newJob(t, "native", podgroup.Options{})
	j.intercept(interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
		unstructured.RemoveNestedField(object.(*unstructured.Unstructured).Object, "spec", "schedulingConstraints")
		return c.Create(ctx, object, options...)
	}})
	j.gang.Topology = &podgroup.Topology{Level: "example.com/rack", Required: true}
	j.admit("head", "worker", "worker")
	j.wantGatesHeld(true, "the server has dropped the topology")
}

func TestPodWithTheDefaultClassIsAdmitted(t *testing.T) {
	j := newJob(t, "native", podgroup.Options{})
	pod := &corev1.Pod{Spec: corev1.PodSpec{PriorityClassName: "default"}}
	_, err := j.gangs.AdmitPod(t.Context(), j.owner, j.gang, podgroup.PodsOf(j.pods, "role"), pod, "head")
	j.must(err)
	if pod.Spec.SchedulingGroup == nil {
		t.Errorf("got %+v", pod.Spec)
	}
}

func TestGatesOfAGrowingGangWaitForVolcanosSign(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{})
	j.start()
	j.gang.Roles[1].Replicas = 4
	j.admit("worker", "worker")
	for _, sign := range []struct {
		minimum int
		age     time.Duration
	}{{3, 0}, {5, time.Hour}, {5, 0}} {
		j.reconcile()
		group := j.native()
		message := fmt.Sprintf("2/5 tasks in gang unschedulable: pod group is not ready, 2 Pending, 3 Running, %d minAvailable", sign.minimum)
		group.Object["status"] = map[string]any{"phase": "Unknown", "conditions": []any{map[string]any{
			"type": "Unschedulable", "status": "True", "message": message, "lastTransitionTime": time.Now().Add(-sign.age).Format(time.RFC3339),
		}}}
		j.must(j.client.Update(t.Context(), group))
		j.reconcile()
		j.wantGatesHeld(sign.minimum != 5 || sign.age > 0, fmt.Sprint(sign))
	}
}
