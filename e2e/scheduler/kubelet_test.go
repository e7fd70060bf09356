package scheduler_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
)

// podOnOwnNode returns a pod that runs on a new node, once edit has changed it.
func podOnOwnNode(t *testing.T, edit func(*corev1.PodSpec)) *corev1.Pod {
	needLocal(t, "native")
	namespace := harness.Namespace(t, admin)
	// With no pod slot, no scheduler puts another test's pod on it.
	harness.Must(t, local.AddNode(t.Context(), namespace, nil, corev1.ResourceList{corev1.ResourcePods: {}}))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "pod"},
		Spec:       corev1.PodSpec{NodeName: namespace, Containers: []corev1.Container{{Name: "main", Image: "main"}}},
	}
	edit(&pod.Spec)
	harness.Must(t, admin.Create(t.Context(), pod))
	awaitPod(t, pod, func() bool { return pod.Status.Phase == corev1.PodRunning })
	return pod
}

func awaitPod(t *testing.T, pod *corev1.Pod, holds func() bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		harness.Must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		return harness.Unless(holds(), "got %+v", pod.Status)
	})
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func TestStandInKeepsAPodRunningUntilItsGateMakesItReady(t *testing.T) {
	pod := podOnOwnNode(t, func(spec *corev1.PodSpec) {
		spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/loaded"}}
	})
	time.Sleep(time.Second)
	awaitPod(t, pod, func() bool { return !isReady(pod) })

	loaded := []byte(`{"status":{"conditions":[{"type":"example.com/loaded","status":"True"}]}}`)
	harness.Must(t, admin.Status().Patch(t.Context(), pod, client.RawPatch(types.StrategicMergePatchType, loaded)))
	awaitPod(t, pod, func() bool { return isReady(pod) })
}

func TestStandInLeavesAPodOfADeadNodeTerminating(t *testing.T) {
	pod := podOnOwnNode(t, func(spec *corev1.PodSpec) { spec.TerminationGracePeriodSeconds = new(int64(1)) })
	harness.Must(t, local.KillNode(t.Context(), pod.Spec.NodeName))
	harness.Must(t, admin.Delete(t.Context(), pod))
	time.Sleep(3 * time.Second)
	awaitPod(t, pod, func() bool {
		return pod.DeletionTimestamp != nil && pod.Status.Phase == corev1.PodRunning && !isReady(pod)
	})
	harness.Must(t, admin.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
}
