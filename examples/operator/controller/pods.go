package controller

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/examples/kubeflow"
	"github.com/gangkit/gangkit/podgroup"
)

// maxCreatesPerPass keeps one huge job from holding a worker. Each new pod wakes the job again.
const maxCreatesPerPass = 500

const runAnnotation = "example.gangkit.github.io/run"

// runID lasts as long as the job has pods, so a resumed job gets a new one. YuniKorn
// would take its pods for the old run's, and keep no room for them.
func runID(job client.Object, pods []corev1.Pod) string {
	for _, pod := range pods {
		if id := pod.Annotations[runAnnotation]; id != "" && pod.DeletionTimestamp == nil {
			return id
		}
	}
	return fmt.Sprintf("%s-%d", job.GetUID(), job.GetGeneration())
}

func (r *Reconciler) podsOf(ctx context.Context, job client.Object) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.Cache.List(ctx, &pods, client.InNamespace(job.GetNamespace()), client.MatchingLabels{kubeflow.JobLabel: podgroup.GroupName(job.GetName())})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, job) }), err
}

func (r *Reconciler) createPods(ctx context.Context, job *kubeflow.Job, pods []corev1.Pod, decorate func(*corev1.PodTemplateSpec, string) error) error {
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
			pod, err := job.NewPod(role, i, decorate)
			if err == nil {
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, runAnnotation, job.Gang.RunID)
				err = client.IgnoreAlreadyExists(r.Client.Create(ctx, pod))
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
func roleOf(pod *corev1.Pod, roles []podgroup.Role) *podgroup.Role {
	index, err := strconv.ParseInt(pod.Name[strings.LastIndex(pod.Name, "-")+1:], 10, 32)
	for i := range roles {
		if err == nil && strings.EqualFold(roles[i].Name, pod.Labels[kubeflow.RoleLabel]) && int32(index) < roles[i].Replicas {
			return &roles[i]
		}
	}
	return nil
}

// surplus returns the pods that were scaled away, and the failed ones, which are replaced.
func surplus(job *kubeflow.Job, pods []corev1.Pod) []corev1.Pod {
	if slices.ContainsFunc(job.Gang.Roles, func(role podgroup.Role) bool { return role.Replicas < 0 }) {
		return nil // a mistake, which must not cost the job its pods
	}
	return filter(pods, func(pod *corev1.Pod) bool {
		return roleOf(pod, job.Gang.Roles) == nil || pod.Status.Phase == corev1.PodFailed
	})
}

func unfinished(pods []corev1.Pod) []corev1.Pod {
	return filter(pods, func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
	})
}

func earlyPodsAreReady(roles []podgroup.Role, pods []corev1.Pod) bool {
	return !slices.ContainsFunc(roles, func(role podgroup.Role) bool {
		return !role.Late && count(role, pods, isReady) < role.Replicas
	})
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func count(role podgroup.Role, pods []corev1.Pod, matches func(*corev1.Pod) bool) int32 {
	only := []podgroup.Role{role}
	return int32(len(filter(pods, func(pod *corev1.Pod) bool { return roleOf(pod, only) != nil && matches(pod) })))
}

func filter(pods []corev1.Pod, keep func(*corev1.Pod) bool) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !keep(&pod) })
}
