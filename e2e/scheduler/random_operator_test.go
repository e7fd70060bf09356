package scheduler_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

// A randomSpec is a job of the random test. It is stored in a ConfigMap, and the operator
// answers in that ConfigMap's annotations.
type randomSpec struct {
	Heads, Workers int32
	// MinWorkers is zero unless the job is elastic.
	MinWorkers int32
	// Completions is zero unless the workers run in waves.
	Completions         int32
	Suspended, OptedOut bool
	// Blocked keeps pods from being created, as a quota would.
	Blocked bool
	// Slow pods stay Pending until the test lets them run.
	Slow         bool
	GraceSeconds int64
}

const (
	specKey = "spec"
	// seenKey holds the spec that the operator has last acted on.
	seenKey   = "seen"
	reasonKey = "reason"
	statusKey = "status"
)

func (s randomSpec) String() string {
	text, _ := json.Marshal(s)
	return string(text)
}

func (s randomSpec) gang(room corev1.ResourceName, pods []corev1.Pod) podgroup.Gang {
	head, worker := harness.Role("head", s.Heads, room), harness.Role("worker", s.Workers, room)
	if s.MinWorkers > 0 {
		worker.MinMember = new(min(s.MinWorkers, s.Workers))
	}
	if s.Completions > 0 {
		worker.Remaining = new(max(s.Completions-count(pods, "worker", isSucceeded), 0))
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{head, worker}, Suspended: s.Suspended, Finished: s.isFinished(pods)}
	for _, role := range gang.Roles {
		pod := &role.Template.Spec
		pod.RestartPolicy, pod.TerminationGracePeriodSeconds, pod.Containers[0].Command = corev1.RestartPolicyNever, &s.GraceSeconds, []string{"sleep", "infinity"}
		if s.Slow {
			pod.InitContainers = []corev1.Container{{Name: "wait", Image: "main"}}
		}
	}
	if s.OptedOut {
		gang.Mode = podgroup.ModeOff
	}
	return gang
}

// wanted returns how many pods of a role should exist, the succeeded ones included.
func (s randomSpec) wanted(role string, pods []corev1.Pod) int32 {
	switch {
	case s.Suspended:
		return 0
	case role == "head":
		return s.Heads
	case s.Completions > 0:
		return min(count(pods, role, isSucceeded)+s.Workers, s.Completions)
	default:
		return s.Workers
	}
}

// toRun returns how many pods of a role should be running.
func (s randomSpec) toRun(role string, pods []corev1.Pod) int32 {
	return max(s.wanted(role, pods)-count(pods, role, isSucceeded), 0)
}

func (s randomSpec) isFinished(pods []corev1.Pod) bool {
	return !s.Suspended && s.toRun("head", pods)+s.toRun("worker", pods) == 0
}

// A randomOperator keeps pods with fixed names, and replaces those that fail.
type randomOperator struct {
	client.Client
	gangs *podgroup.Manager
	room  corev1.ResourceName
	// deleted holds the UIDs of the pods that the operator or the test has deleted.
	deleted *sync.Map
}

func (o *randomOperator) Reconcile(ctx context.Context, job *corev1.ConfigMap) (ctrl.Result, error) {
	var spec randomSpec
	var list corev1.PodList
	err := errors.Join(json.Unmarshal([]byte(job.Data[specKey]), &spec), o.List(ctx, &list, client.MatchingLabels{"job": job.Name}))
	if err != nil {
		return ctrl.Result{}, err
	}
	pods := list.Items
	state, err := o.gangs.Reconcile(ctx, job, spec.gang(o.room, pods), podgroup.PodsOf(pods, "role"))
	errs := []error{err}

	wanted := map[string]bool{}
	for _, role := range []string{"head", "worker"} {
		for i := range spec.wanted(role, pods) {
			name := fmt.Sprintf("%s-%s-%d", job.Name, role, i)
			if wanted[name] = true; !state.DelayPodCreation() && !spec.Blocked && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
				errs = append(errs, o.createPod(ctx, state, job.Name, role, name))
			}
		}
	}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && (!wanted[pod.Name] || pod.Status.Phase == corev1.PodFailed) {
			o.deleted.Store(pod.UID, true)
			errs = append(errs, client.IgnoreNotFound(o.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID})))
		}
	}

	condition, before := state.Condition(), job.DeepCopy()
	job.Annotations = map[string]string{seenKey: job.Data[specKey], reasonKey: condition.Reason, statusKey: string(condition.Status)}
	if fmt.Sprint(job.Annotations) != fmt.Sprint(before.Annotations) {
		errs = append(errs, client.IgnoreNotFound(o.Update(ctx, job)))
	}
	return ctrl.Result{RequeueAfter: state.RequeueAfter}, errors.Join(errs...)
}

func (o *randomOperator) createPod(ctx context.Context, state podgroup.Result, job, role, name string) error {
	pod, err := state.NewPod(role)
	if err != nil {
		return err
	}
	pod.Name = name
	metav1.SetMetaDataLabel(&pod.ObjectMeta, "job", job)
	return client.IgnoreAlreadyExists(o.Create(ctx, pod))
}

// count takes "" for any role.
func count(pods []corev1.Pod, role string, matches func(corev1.Pod) bool) (n int32) {
	for _, pod := range pods {
		if (role == "" || pod.Labels["role"] == role) && matches(pod) {
			n++
		}
	}
	return n
}

func isSucceeded(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil
}

func isUnfinished(pod corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func takesRoom(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && isUnfinished(pod) }

func isPlaced(pod corev1.Pod) bool { return takesRoom(pod) && pod.DeletionTimestamp == nil }
