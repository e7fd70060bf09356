package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

const jobLabel = "job-uid"

func (r *Reconciler) listPods(ctx context.Context, job *Job) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabels{jobLabel: string(job.UID)})
	return pods.Items, err
}

func (r *Reconciler) createMissingPods(ctx context.Context, job *Job, pods []corev1.Pod, newPod func(role string) (*corev1.Pod, error)) error {
	for i := range job.Spec.Workers {
		name := fmt.Sprintf("%s-%d", job.Name, i)
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
			continue
		}
		pod, err := newPod("worker")
		if err != nil {
			return err
		}
		pod.Name = name
		metav1.SetMetaDataLabel(&pod.ObjectMeta, jobLabel, string(job.UID))
		if err := r.Create(ctx, pod); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// deleteUnwantedPods deletes failed pods, which are then replaced, and those that were
// scaled away or suspended. A negative number of workers is a mistake, and costs no pod.
func (r *Reconciler) deleteUnwantedPods(ctx context.Context, job *Job, pods []corev1.Pod) error {
	for _, pod := range pods {
		index, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, job.Name+"-"))
		scaledAway := job.Spec.Workers >= 0 && index >= int(job.Spec.Workers)
		if pod.DeletionTimestamp == nil && (job.Spec.Suspend || scaledAway || pod.Status.Phase == corev1.PodFailed) {
			if err := r.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// isFinished stays true when the pods are deleted, so the job does not run again.
func isFinished(job *Job, pods []corev1.Pod) bool {
	if condition := meta.FindStatusCondition(job.Status.Conditions, podgroup.ConditionType); condition != nil && condition.Reason == string(podgroup.ReasonFinished) {
		return true
	}
	unfinished := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded })
	return len(pods) > 0 && len(pods) == int(job.Spec.Workers) && !unfinished
}

func (r *Reconciler) setCondition(ctx context.Context, job *Job, condition metav1.Condition) error {
	if !meta.SetStatusCondition(&job.Status.Conditions, condition) {
		return nil
	}
	return r.Status().Update(ctx, job)
}
