package controller

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
)

// suspender is the field manager that holds spec.suspend. Clusters store it, so it can never change.
const suspender = client.FieldOwner("gangkit-recovery")

// giveWay ends the pods of a gang that gives way. With none to end, it hands back what it has held for that.
func (c *Controller) giveWay(ctx context.Context, owner client.Object, toEnd []*corev1.Pod) error {
	if c.isUninstalling { // nobody would be left to finish it
		toEnd = nil
	}
	workload, isRead := owner.(*unstructured.Unstructured)
	if isRead && (workload.GetKind() == "Job" || workload.GetKind() == "JobSet") {
		return c.holdSuspended(ctx, workload, len(toEnd) > 0)
	}
	policy := metav1.DeletePropagationBackground
	if isRead && workload.GetKind() == "LeaderWorkerSet" { // or the next leader would find the workers of this one
		policy = metav1.DeletePropagationForeground
	}
	var errs []error
	for _, pod := range toEnd {
		err := c.client.Delete(ctx, pod.DeepCopy(), client.Preconditions{UID: &pod.UID}, client.PropagationPolicy(policy))
		errs = append(errs, ignoreGone(err))
	}
	return errors.Join(errs...)
}

// holdSuspended ends a Job's pods in the one way that does not count them as failures. It applies the field and then
// applies nothing, so that the field stays true if the owner has applied that meanwhile. The annotation
// comes and goes in the same writes, and tells the next controller of the hold.
func (c *Controller) holdSuspended(ctx context.Context, workload *unstructured.Unstructured, hold bool) error {
	isHeld := workload.GetAnnotations()[keys.GivingWay] != ""
	isSuspended, _, _ := unstructured.NestedBool(workload.Object, "spec", "suspend") // its owner may have taken the field back
	if (hold && isHeld && isSuspended) || (!hold && !isHeld) {
		return nil
	}
	fields := &unstructured.Unstructured{}
	fields.SetGroupVersionKind(workload.GroupVersionKind())
	fields.SetNamespace(workload.GetNamespace())
	fields.SetName(workload.GetName())
	fields.SetUID(workload.GetUID()) // so that it cannot create one
	if hold {
		fields.SetAnnotations(map[string]string{keys.GivingWay: "true"})
		fields.Object["spec"] = map[string]any{"suspend": true}
	}
	err := c.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(fields), suspender, client.ForceOwnership)
	if err != nil || hold || fields.GetAnnotations()[keys.GivingWay] == "" {
		return ignoreGone(err)
	}
	// It is not ours, as on a copy. It would hide the owner's own suspension.
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, keys.GivingWay)
	return ignoreGone(c.client.Patch(ctx, fields, client.RawPatch(types.MergePatchType, patch)))
}

// ignoreGone is for a request with a UID, which conflicts with a newer object of the same name.
func ignoreGone(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
