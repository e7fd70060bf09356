package scheduler_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

func TestReplacementBindsAfterATakeOver(t *testing.T) {
	for _, legacy := range harness.Legacies() {
		t.Run(legacy.String(), func(t *testing.T) {
			needLocal(t, legacy.Backend)
			takeOver(t, legacy, true)
		})
		if legacy.Backend == "volcano" && !legacy.TaskNames {
			t.Run(legacy.String()+"/without-OmitRoles", func(t *testing.T) {
				needLocal(t, legacy.Backend)
				takeOver(t, legacy, false)
			})
		}
	}
}

func takeOver(t *testing.T, legacy harness.Legacy, keepMarks bool) {
	if legacy.Backend == "volcano" {
		harness.Must(t, local.SetVolcanoQueue(t.Context(), "team-a", "Open"))
	}
	j := newJob(t, legacy.Backend, 0)
	j.owner = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: j.owner.Namespace, Name: "job"}}
	harness.Must(t, admin.Create(t.Context(), j.owner))
	j.owner.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	j.gang, j.options = legacy.Gang(), legacy.EnsureOptions()
	group := legacy.Object(t, j.owner)
	harness.Must(t, admin.Create(t.Context(), group))
	for _, role := range j.gang.Roles {
		for i := range role.Replicas {
			j.createPod(role.Name, i, legacy.Template(strings.ToLower(role.Name)))
		}
	}
	var pods []corev1.Pod
	harness.Eventually(t, func() error {
		pods = harness.Bound(harness.Pods(t, admin, j.owner.Namespace))
		return harness.Unless(len(pods) == 3, "the old operator's pods are not bound")
	})
	for _, pod := range pods {
		harness.Must(t, local.SetPodPhase(t.Context(), &pod, corev1.PodRunning))
	}

	j.gangs = legacy.Manager(t, restConfig, j.owner, keepMarks)
	j.awaitWaiting(podgroup.ReasonScheduled, 3)
	harness.Must(t, admin.Delete(t.Context(), &pods[1]))
	j.awaitBound(3)

	after, err := harness.SchedulerOf(legacy.Backend).Get(t.Context(), admin, client.ObjectKeyFromObject(group))
	if err != nil || after.GetUID() != group.GetUID() {
		t.Errorf("the group was replaced: %v", err)
	}
}
