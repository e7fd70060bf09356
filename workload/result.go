package workload

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/podgroup"
)

// A Result is the state of a workload's gangs in one reconcile. It is usable even if it came with
// an error. The zero value delays.
type Result struct {
	// Status sums up the gangs.
	Status podgroup.Status
	// RequeueAfter and Refusal are as in [podgroup.Result]. An invalid field is named by its path in the workload.
	RequeueAfter time.Duration
	Refusal      error
	// ToEnd are the pods that [podgroup.Result.GiveWay] asks for. Of a LeaderWorkerSet's replica that is the leader, which
	// takes its workers with it. A decorated workload never gives way.
	ToEnd []*corev1.Pod
	// ToRetry are the Jobs and StatefulSets that [podgroup.Result.RetryPodCreation] is about.
	ToRetry []corev1.ObjectReference

	goAhead    bool
	holdsGate  func(*corev1.Pod) bool
	generation int64
}

// DelayPodCreation is the argument for [Workload.SetDelayed].
func (r Result) DelayPodCreation() bool { return !r.goAhead }

// HoldGate is [podgroup.Result.HoldGates] for the gang of one of the workload's pods.
func (r Result) HoldGate(pod *corev1.Pod) bool { return r.holdsGate == nil || r.holdsGate(pod) }

// Condition is as [podgroup.Result.Condition], with the workload's generation.
func (r Result) Condition() metav1.Condition {
	condition := podgroup.Result{Status: r.Status}.Condition()
	condition.ObservedGeneration = r.generation
	return condition
}
