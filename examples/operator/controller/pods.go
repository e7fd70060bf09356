package controller

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/kubeflow"
)

// maxCreatesPerPass keeps one huge job from holding a worker. Each new pod wakes the job again.
const maxCreatesPerPass = 500

// OwnerIndex is the cache's index of pods by [OwnerUID]. With a label selector in its place, each
// reconcile would go through all of the namespace's pods.
const OwnerIndex = "owner"

// OwnerUID returns the UID of a pod's controller, if it has one.
func OwnerUID(pod client.Object) []string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return []string{string(owner.UID)}
	}
	return nil
}

func (r *Reconciler) podsOf(ctx context.Context, job client.Object) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.Cache.List(ctx, &pods, client.InNamespace(job.GetNamespace()), client.MatchingFields{OwnerIndex: string(job.GetUID())})
	return pods.Items, err
}

func (r *Reconciler) createPods(ctx context.Context, job *kubeflow.Job, pods []corev1.Pod, newPod func(role string) (*corev1.Pod, error)) error {
	existing := map[string]bool{}
	for _, pod := range pods {
		existing[pod.Name] = true
	}
	created := 0
	for _, role := range job.Gang.Roles {
		if role.Late && !earlyPodsAreReady(job.Gang.Roles, pods) {
			continue
		}
		for i := int32(0); i < role.Replicas && created < maxCreatesPerPass; i++ {
			if existing[job.PodName(role, i)] {
				continue
			}
			pod, err := newPod(role.Name)
			if err == nil {
				pod.Name = job.PodName(role, i)
				err = r.createPod(ctx, job.Object, pod)
			}
			if err != nil {
				r.Recorder.Eventf(job.Object, nil, corev1.EventTypeWarning, "FailedCreate", "CreatePod", "%.250s", err)
				return err
			}
			created++
		}
	}
	return nil
}

// createPod accepts a pod that exists, unless the cache shows it to be another job's.
func (r *Reconciler) createPod(ctx context.Context, job client.Object, pod *corev1.Pod) error {
	err := r.Client.Create(ctx, pod)
	var existing corev1.Pod
	if apierrors.IsAlreadyExists(err) && r.Cache.Get(ctx, client.ObjectKeyFromObject(pod), &existing) == nil && !metav1.IsControlledBy(&existing, job) {
		return fmt.Errorf("the name of pod %s is taken by a pod that is not this job's", pod.Name)
	}
	return client.IgnoreAlreadyExists(err)
}

func (r *Reconciler) deletePods(ctx context.Context, pods []corev1.Pod) error {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if err := r.Client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// roleOf returns nil for a pod that the job no longer wants.
func roleOf(pod *corev1.Pod, roles []kubeflow.Role) *kubeflow.Role {
	index, err := strconv.ParseInt(pod.Name[strings.LastIndex(pod.Name, "-")+1:], 10, 32)
	for i := range roles {
		if err == nil && strings.EqualFold(roles[i].Name, pod.Labels[kubeflow.RoleLabel]) && int32(index) < roles[i].Replicas {
			return &roles[i]
		}
	}
	return nil
}

// unwanted returns the pods to delete. Those of a running job were scaled away, or have failed
// and are replaced.
func unwanted(job *kubeflow.Job, pods []corev1.Pod) []corev1.Pod {
	// A negative number is a mistake, which must not cost the job its pods.
	mistaken := slices.ContainsFunc(job.Gang.Roles, func(role kubeflow.Role) bool { return role.Replicas < 0 })
	return filter(pods, func(pod *corev1.Pod) bool {
		failed := pod.Status.Phase == corev1.PodFailed
		if job.Gang.Finished {
			return !failed && pod.Status.Phase != corev1.PodSucceeded // the others keep their logs
		}
		return job.Suspended || (!mistaken && (failed || roleOf(pod, job.Gang.Roles) == nil))
	})
}

func earlyPodsAreReady(roles []kubeflow.Role, pods []corev1.Pod) bool {
	return !slices.ContainsFunc(roles, func(role kubeflow.Role) bool {
		return !role.Late && count(role, pods, isReady) < role.Replicas
	})
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func count(role kubeflow.Role, pods []corev1.Pod, matches func(*corev1.Pod) bool) int32 {
	only := []kubeflow.Role{role}
	return int32(len(filter(pods, func(pod *corev1.Pod) bool { return roleOf(pod, only) != nil && matches(pod) })))
}

func filter(pods []corev1.Pod, keep func(*corev1.Pod) bool) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !keep(&pod) })
}
