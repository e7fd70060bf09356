package controller

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// The four kinds have conditions of different types, so the others are passed on as they are.
func conditionsOf(object *unstructured.Unstructured) (all []any, ours int) {
	all, _, _ = unstructured.NestedSlice(object.Object, "status", "conditions")
	return all, slices.IndexFunc(all, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["type"] == podgroup.ConditionType
	})
}

// Condition returns a workload's GangScheduled condition, or nil.
func Condition(object *unstructured.Unstructured) *metav1.Condition {
	var condition metav1.Condition
	if all, i := conditionsOf(object); i < 0 || runtime.DefaultUnstructuredConverter.FromUnstructured(all[i].(map[string]any), &condition) != nil {
		return nil
	}
	return &condition
}

// report sets a workload's condition.
func (c *Controller) report(ctx context.Context, object *unstructured.Unstructured, condition metav1.Condition, n *note) error {
	var ours []metav1.Condition
	previous := Condition(object)
	if previous != nil {
		ours = append(ours, *previous)
		n.announced = cmp.Or(n.announced, previous.Reason)
	}
	if object.GetKind() == "Job" || object.GetKind() == "StatefulSet" {
		condition.ObservedGeneration = 0 // their conditions have no such field, and would drop it
	}
	if !meta.SetStatusCondition(&ours, condition) {
		return nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&ours[0])
	if err != nil {
		return err
	}
	all, i := conditionsOf(object)
	if i >= 0 {
		all = slices.Delete(all, i, i+1)
	}
	patch := client.MergeFromWithOptions(object.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if err := unstructured.SetNestedSlice(object.Object, append(all, content), "status", "conditions"); err != nil {
		return err
	}
	err = c.client.Status().Patch(ctx, object, patch)
	if err == nil {
		c.announce(object, condition, n)
	}
	if apierrors.IsConflict(err) { // the newer version wakes the workload again
		return nil
	}
	return client.IgnoreNotFound(err)
}

// quietReasons are those that every start and every replacement goes through, and those for which the library sends a warning.
var quietReasons = []podgroup.Reason{
	podgroup.ReasonStalled, podgroup.ReasonGivingWay,
	podgroup.ReasonAdmitted, podgroup.ReasonAwaitingAdmission, podgroup.ReasonAwaitingPods,
	podgroup.ReasonAwaitingScheduler, podgroup.ReasonPodsTerminating, podgroup.ReasonSchedulingGated,
}

// announce sends an event for each real change. It does not go by the stored condition, which the
// StatefulSet controller drops whenever it writes the status.
func (c *Controller) announce(object client.Object, condition metav1.Condition, n *note) {
	if condition.Reason == n.announced || slices.Contains(quietReasons, podgroup.Reason(condition.Reason)) {
		return
	}
	n.announced = condition.Reason
	c.recorder.Eventf(object, nil, corev1.EventTypeNormal, condition.Reason, "Schedule", "%s", condition.Message)
}
