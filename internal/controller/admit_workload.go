package controller

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/patch"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// admitWorkload copies the label to the templates of a workload that has opted in, and refuses
// one that can never be a gang. It warns of a label that does nothing.
func (c *Controller) admitWorkload(ctx context.Context, request admission.Request) admission.Response {
	object := &unstructured.Unstructured{}
	err := object.UnmarshalJSON(request.Object.Raw)
	var old *unstructured.Unstructured
	if err == nil && request.Operation == admissionv1.Update {
		old = &unstructured.Unstructured{}
		err = old.UnmarshalJSON(request.OldObject.Raw)
	}
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	object.SetNamespace(request.Namespace)
	warnings := warnOfIdleLabel(object)
	if !slices.Contains(workload.Kinds(), object.GroupVersionKind()) {
		return admission.Allowed("").WithWarnings(warnings...)
	}

	if object.GetName() == "" { // the API server chooses it later, and it is only needed for the checks
		object.SetName("unnamed")
	}
	admitted := object.DeepCopy()
	more, err := c.enroll(ctx, admitted, old)
	if err != nil {
		return admission.Denied(err.Error())
	}
	return patch.Between(object, admitted).WithWarnings(slices.Concat(warnings, more)...)
}

// enroll takes a nil old for a create.
func (c *Controller) enroll(ctx context.Context, object, old *unstructured.Unstructured) (warnings []string, _ error) {
	w, err := workload.Read(object)
	if err != nil {
		return nil, err
	}
	var was *workload.Workload
	if old != nil {
		if was, err = workload.Read(old); err != nil {
			return nil, err
		}
	}
	isFixed := was != nil && !rollsPods(object)
	wasDecorated := was != nil && was.Decorated()
	switch {
	case wasDecorated && (isFixed || w.OptedIn()) && keepsDecoration(object, old, was):
		return nil, nil
	case wasDecorated && !isFixed && was.OptedIn() && !w.OptedIn():
		return nil, w.Undecorate()
	case was != nil && was.Enrolled() && !wasDecorated: // a manifest that is applied again lacks the label
	case isFixed && w.OptedIn() && !wasDecorated:
		return []string{fmt.Sprintf("the label %s does nothing here: a %s needs it when it is created", keys.Gang, object.GetKind())}, nil
	case isFixed || !w.OptedIn():
		return nil, nil
	}

	found, err := w.Enroll(ctx, c.gangs)
	for _, warning := range found {
		warnings = append(warnings, warning.String())
	}
	if err == nil && was != nil && was.OptedIn() && w.OptedIn() && object.GetKind() == "StatefulSet" {
		err = c.refuseEditThatGroupIgnores(ctx, w, was, old)
	}
	return warnings, err
}

// refuseEditThatGroupIgnores is for a StatefulSet, which keeps one group for as long as it has pods.
func (c *Controller) refuseEditThatGroupIgnores(ctx context.Context, w, was *workload.Workload, old client.Object) error {
	asked := c.plannedSpec(ctx, w)
	before := c.plannedSpec(ctx, was)
	if asked == nil || before == nil || (asked.Queue == before.Queue && asked.PriorityClassName == before.PriorityClassName) {
		return nil
	}
	groups, err := c.backend.List(ctx, podgroup.ListRequest{Namespace: old.GetNamespace(), OwnerUID: old.GetUID()})
	if len(groups) == 0 {
		return err
	}
	const remedy = "; scale the StatefulSet to zero first"
	switch backend, held := c.gangs.Describe(), groups[0].Spec; {
	case asked.PriorityClassName != held.PriorityClassName && !backend.Has(podgroup.FeatureUpdate):
		return field.Forbidden(field.NewPath("spec", "template", "spec", "priorityClassName"), "the "+backend.Name+" backend cannot change the class of a gang"+remedy)
	case asked.Queue != held.Queue && asked.Queue != before.Queue && asked.Queue != "":
		return field.Forbidden(field.NewPath("metadata"), fmt.Sprintf("the gang is in the queue %q, and cannot move to %q%s", held.Queue, asked.Queue, remedy))
	default:
		return nil
	}
}

// plannedSpec is nil for a workload that has no pods, or is invalid.
func (c *Controller) plannedSpec(ctx context.Context, w *workload.Workload) *podgroup.Spec {
	gangs, _ := w.Gangs()
	plan, _ := w.Plan(ctx, c.gangs, gangs[0])
	if plan.Group == nil {
		return nil
	}
	return &plan.Group.Spec
}

// keepsDecoration is for a workload whose stored templates are decorated. They stay so until they are
// edited, since any change of them rolls its pods. A manifest that lacks the decoration gets it back.
func keepsDecoration(object, old *unstructured.Unstructured, was *workload.Workload) bool {
	decorated := object.DeepCopy()
	w, err := workload.Read(decorated)
	if err != nil || w.CopyDecoration(was) != nil || (rollsPods(object) && !haveSameTemplates(decorated, old)) {
		return false
	}
	*object = *decorated
	return true
}

func haveSameTemplates(a, b *unstructured.Unstructured) bool {
	return !slices.ContainsFunc([]string{"template", "replicatedJobs", "leaderWorkerTemplate"}, func(name string) bool {
		inA, _, _ := unstructured.NestedFieldNoCopy(a.Object, "spec", name)
		inB, _, _ := unstructured.NestedFieldNoCopy(b.Object, "spec", name)
		return !equality.Semantic.DeepEqual(inA, inB)
	})
}

func warnOfIdleLabel(object *unstructured.Unstructured) []string {
	hasLabelAt := func(path ...string) bool {
		value, _, _ := unstructured.NestedString(object.Object, append(path, "metadata", "labels", keys.Gang)...)
		return value == "true"
	}
	var advice string
	switch value, isLabelled := object.GetLabels()[keys.Gang]; {
	case !isLabelled || value == "false":
		return nil
	case value != "true":
		advice = `its value must be "true"`
	case slices.Contains(workload.Kinds(), object.GroupVersionKind()) || hasLabelAt("spec", "jobTemplate") || hasLabelAt("spec", "template"):
		return nil
	case object.GetKind() == "CronJob":
		advice = "put it in spec.jobTemplate.metadata"
	default:
		advice = "put it in spec.template.metadata, with the annotation " + annotation.MinMember
	}
	return []string{"the label " + keys.Gang + " does nothing here: " + advice}
}
