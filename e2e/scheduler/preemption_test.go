package scheduler_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

// fullCluster returns a running gang of three that takes all of the room, and an urgent gang that needs some.
func fullCluster(t *testing.T, backend string, urgentPods int32, adjust func(victim *podgroup.Gang)) (victim, urgent *job) {
	// Below 100, so that KAI asks for no quota. Its default is 50.
	apply(t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 90}")
	victim, urgent = newJob(t, backend, 3), newJob(t, backend, 0)
	adjust(&victim.gang)
	victim.addNode("node", nil, 3)
	victim.awaitBound(3)
	harness.Eventually(t, func() error {
		pods := harness.Pods(t, admin, victim.owner.Namespace)
		return harness.Unless(!slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning }), "the pods do not all run")
	})
	urgent.gang.Roles = []podgroup.Role{harness.Role("worker", urgentPods, victim.room)}
	urgent.gang.Roles[0].Template.Spec.PriorityClassName = "urgent" // on the template alone, as users write it
	return victim, urgent
}

func (j *job) stillBound() int {
	return len(harness.Bound(harness.Pods(j.t, admin, j.owner.Namespace)))
}

func TestUrgentGangPreemptsOrSaysWhatStopsIt(t *testing.T) {
	for backend, stoppedBy := range map[string]podgroup.Reason{
		"volcano": podgroup.ReasonOverCapacity, "scheduler-plugins": podgroup.ReasonUnschedulable, "native": "", "kai": "",
	} {
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			victim, urgent := fullCluster(t, backend, 2, func(*podgroup.Gang) {})
			if stoppedBy != "" {
				if status := urgent.awaitWaiting(stoppedBy, 0); !strings.Contains(status.Message, "omitResources") || victim.stillBound() != 3 {
					t.Errorf("got the message %q, with %d of the other gang's pods left", status.Message, victim.stillBound())
				}
				urgent.gang.OmitResources = true
			}
			urgent.awaitBound(2)
			if left := victim.stillBound(); left > 1 {
				t.Errorf("%d of the other gang's pods are left", left)
			}
		})
	}
}

func TestGangThatIsNotPreemptibleKeepsItsPods(t *testing.T) {
	for _, backend := range []string{"volcano", "kai"} {
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			victim, urgent := fullCluster(t, backend, 2, func(gang *podgroup.Gang) { gang.Preemptible = new(false) })
			urgent.gang.OmitResources = true
			if status := urgent.awaitWaiting(podgroup.ReasonUnschedulable, 0); !strings.Contains(status.Message, "To preempt") || victim.stillBound() != 3 {
				t.Errorf("got the message %q, with %d of the other gang's pods left", status.Message, victim.stillBound())
			}
		})
	}
}

func TestDisruptionModeSaysHowMuchOfAGangGoes(t *testing.T) {
	for mode, left := range map[podgroup.DisruptionMode]int{podgroup.DisruptSingle: 2, podgroup.DisruptAll: 0} {
		t.Run(string(mode), func(t *testing.T) {
			needLocal(t, "native")
			victim, urgent := fullCluster(t, "native", 1, func(gang *podgroup.Gang) { gang.DisruptionMode = mode })
			urgent.awaitBound(1)
			harness.Eventually(t, func() error {
				return harness.Unless(victim.stillBound() == left, "%d pods are left, want %d", victim.stillBound(), left)
			})
		})
	}
}
