package controller

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/kubeflow"
)

// The conditions of a job that has ended.
const (
	ConditionSucceeded = "Succeeded"
	ConditionFailed    = "Failed"
)

type withConditions struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// Conditions returns a job's conditions, or none if its status is malformed.
func Conditions(job *unstructured.Unstructured) []metav1.Condition {
	var typed withConditions
	if runtime.DefaultUnstructuredConverter.FromUnstructured(job.Object, &typed) != nil {
		return nil
	}
	return typed.Status.Conditions
}

func isFinished(job *unstructured.Unstructured) bool {
	conditions := Conditions(job)
	return meta.IsStatusConditionTrue(conditions, ConditionSucceeded) || meta.IsStatusConditionTrue(conditions, ConditionFailed)
}

// outcomeOf ends a job when its leading role has succeeded, or when a pod that must
// not be restarted has failed.
func outcomeOf(job *kubeflow.Job, pods []corev1.Pod) (_ metav1.Condition, finished bool) {
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodFailed && pod.Spec.RestartPolicy == corev1.RestartPolicyNever && pod.DeletionTimestamp == nil {
			return metav1.Condition{Type: ConditionFailed, Status: metav1.ConditionTrue, Reason: ConditionFailed, Message: "pod " + pod.Name + " failed"}, true
		}
	}
	// Parameter servers never exit.
	i := slices.IndexFunc(job.Gang.Roles, func(role kubeflow.Role) bool { return role.Replicas > 0 && !strings.EqualFold(role.Name, "ps") })
	if i < 0 {
		return metav1.Condition{}, false
	}
	leader := job.Gang.Roles[i]
	succeeded := count(leader, pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	return metav1.Condition{
		Type: ConditionSucceeded, Status: metav1.ConditionTrue, Reason: ConditionSucceeded, Message: "every " + leader.Name + " pod succeeded",
	}, succeeded == leader.Replicas
}

// report sets a condition on the job, with one event for each change of its reason.
func (r *Reconciler) report(ctx context.Context, job *unstructured.Unstructured, condition metav1.Condition) error {
	var update withConditions
	update.Metadata.ResourceVersion = job.GetResourceVersion()
	update.Status.Conditions = Conditions(job)
	previous := meta.FindStatusCondition(update.Status.Conditions, condition.Type)
	isNews := previous == nil || previous.Reason != condition.Reason
	condition.ObservedGeneration = job.GetGeneration()
	if !meta.SetStatusCondition(&update.Status.Conditions, condition) {
		return nil
	}
	patch, err := json.Marshal(update)
	if err != nil {
		return err
	}
	err = r.Client.Status().Patch(ctx, job.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // the job was stale, and its newer version wakes it again
	}
	if err == nil && isNews {
		r.Recorder.Eventf(job, nil, eventType(condition), condition.Reason, "Schedule", "%.250s", condition.Message)
	}
	return err
}

func eventType(condition metav1.Condition) string {
	if condition.Type == ConditionFailed || (condition.Status == metav1.ConditionFalse && !isRoutine(condition.Reason)) {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}
