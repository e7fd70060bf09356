// Package kubelet stands in for the kubelet of a node that is only an API object. It
// writes the status of bound pods and finishes their deletion. It runs no container.
//
// It understands the commands true, false and sleep SECONDS, and takes any other to run
// for ever. So a pod behaves here as it does on a real node with a busybox image, and a
// test keeps a pod Pending with an init container that sleeps. A readiness probe or a readiness
// gate keeps it Running and not Ready.
package kubelet

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// forever is short enough for many to be added up.
const forever = time.Duration(math.MaxInt64 >> 8)

// Sync moves each bound pod one step on. Call it again and again: it keeps no state, and
// skips a pod that has changed since it was read. It does not change pods.
func Sync(ctx context.Context, c client.Client, pods []corev1.Pod) error {
	// One by one, a busy API server would keep the last pod waiting for a minute.
	const workers = 32
	errs := make([]error, len(pods))
	workqueue.ParallelizeUntil(ctx, workers, len(pods), func(i int) {
		if err := sync(ctx, c, &pods[i]); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			errs[i] = err
		}
	})
	return errors.Join(errs...)
}

func sync(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		return nil
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace == 0 {
			return nil
		}
		return c.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	}
	now := time.Now()
	phase := nextPhase(pod, now)
	ready := phase == corev1.PodRunning && passesProbes(pod, now) && passesGates(pod)
	if phase == pod.Status.Phase && ready == isTrue(pod, corev1.PodReady) && pod.Status.StartTime != nil {
		return nil
	}
	pod = pod.DeepCopy()
	setStatus(pod, phase, ready)
	return c.Status().Update(ctx, pod)
}

func nextPhase(pod *corev1.Pod, now time.Time) corev1.PodPhase {
	if pod.DeletionTimestamp != nil {
		// As a container's first process, sleep ignores SIGTERM and uses up the grace period.
		sleeps := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return program(c) == "sleep" })
		if sleeps && now.Before(pod.DeletionTimestamp.Time) {
			return pod.Status.Phase
		}
		return corev1.PodFailed
	}
	age := ageOf(pod, now)
	initializing := initTime(pod)
	var running time.Duration
	for _, container := range pod.Spec.Containers {
		running = max(running, runTime(container))
	}
	fails := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return program(c) == "false" })
	switch policy := pod.Spec.RestartPolicy; {
	case pod.Status.Phase == corev1.PodPending && age < initializing:
		return corev1.PodPending
	case pod.Status.Phase == corev1.PodPending, age < initializing+running:
		return corev1.PodRunning
	case fails && policy == corev1.RestartPolicyNever:
		return corev1.PodFailed
	case fails, policy == corev1.RestartPolicyAlways:
		return corev1.PodRunning
	default:
		return corev1.PodSucceeded
	}
}

func ageOf(pod *corev1.Pod, now time.Time) time.Duration {
	if pod.Status.StartTime == nil {
		return 0
	}
	return now.Sub(pod.Status.StartTime.Time)
}

func initTime(pod *corev1.Pod) (total time.Duration) {
	for _, container := range pod.Spec.InitContainers {
		if isSidecar := container.RestartPolicy != nil; !isSidecar {
			total += runTime(container)
		}
	}
	return total
}

// passesProbes takes a probe to pass after its initial delay, unless its command is false.
func passesProbes(pod *corev1.Pod, now time.Time) bool {
	running := max(ageOf(pod, now)-initTime(pod), 0)
	for _, container := range pod.Spec.Containers {
		probe := container.ReadinessProbe
		if probe == nil {
			continue
		}
		fails := probe.Exec != nil && slices.Equal(probe.Exec.Command, []string{"false"})
		if fails || running < time.Duration(probe.InitialDelaySeconds)*time.Second {
			return false
		}
	}
	return true
}

func passesGates(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool { return !isTrue(pod, gate.ConditionType) })
}

func isTrue(pod *corev1.Pod, conditionType corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == conditionType && c.Status == corev1.ConditionTrue
	})
}

func program(container corev1.Container) string {
	if len(container.Command) == 0 {
		return ""
	}
	return container.Command[0]
}

func runTime(container corev1.Container) time.Duration {
	switch words := slices.Concat(container.Command, container.Args); program(container) {
	case "true", "false":
		return 0
	case "sleep":
		if seconds, err := strconv.ParseUint(words[len(words)-1], 10, 24); err == nil {
			return time.Duration(seconds) * time.Second
		}
	}
	return forever
}

func setStatus(pod *corev1.Pod, phase corev1.PodPhase, isReady bool) {
	now := metav1.Now()
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = &now
	}
	pod.Status.Phase = phase
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: now}
	if isReady {
		ready.Status = corev1.ConditionTrue
	}
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == ready.Type })
	pod.Status.Conditions = append(pod.Status.Conditions, ready)
}
