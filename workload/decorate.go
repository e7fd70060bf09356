package workload

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload/internal/undo"
)

// undecoratedAnnotation has the UID of a LeaderWorkerSet that may still have groups from when it was
// decorated. Its groups are named by revision, so nothing else leads to them once their pods are gone.
const undecoratedAnnotation = keys.Prefix + "undecorated"

func (w *Workload) identity() string { return w.object.GetKind() + "/" + w.object.GetName() }

// Decorated reports whether the workload's templates are tied to its own gangs. A JobSet's Jobs
// and a LeaderWorkerSet's StatefulSets have copies of templates that are tied to another's.
func (w *Workload) Decorated() bool {
	return slices.ContainsFunc(w.templates, func(t *template) bool { return t.stored.Annotations[keys.Workload] == w.identity() })
}

// Decorate ties the pod templates of the object that was read to its gangs. It changes all of them or
// none, and replaces what an earlier call set. The object needs its name and namespace, and need not exist.
//
// Decorate writes nothing to the cluster. Its result is the same each time, so a failed write can be repeated.
// Kubernetes refuses to change the templates of a stored Job or JobSet. A change rolls the pods of the other kinds.
func (w *Workload) Decorate(ctx context.Context, gangs *podgroup.Manager) (warnings []podgroup.Warning, err error) {
	if w.object.GetName() == "" || w.object.GetNamespace() == "" {
		return nil, contract.Invalid(field.Required(field.NewPath("metadata"), "a group is named after the workload's name and namespace"))
	}
	wanted, err := w.sampleGangs()
	if err != nil || w.ManagedElsewhere() {
		return nil, err
	}
	_, differsByReplica := w.kind.(*leaderWorkerSet)
	decorated := map[string]*corev1.PodTemplateSpec{}
	for _, gang := range wanted {
		plan, err := w.Plan(ctx, gangs, gang)
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, plan.Warnings...)
		for _, role := range gang.Roles {
			decorated[role.Name] = role.Template.DeepCopy()
			if err := undo.Record(decorated[role.Name], func(t *corev1.PodTemplateSpec) error {
				metav1.SetMetaDataAnnotation(&t.ObjectMeta, keys.Workload, w.identity())
				if differsByReplica {
					metav1.SetMetaDataLabel(&t.ObjectMeta, roleLabel, role.Name)
				}
				return plan.Decorate(t, role.Name)
			}); err != nil {
				return nil, err
			}
		}
	}
	return warnings, w.replaceTemplates(func(t *template) *corev1.PodTemplateSpec { return decorated[t.role] })
}

// CopyDecoration gives the templates of the object that was read the very decoration that a stored version of it has. Use it in
// place of [Workload.Decorate] for an object that is built anew and applied over that one, so that no pod is rolled.
func (w *Workload) CopyDecoration(stored *Workload) error {
	decorated := map[string]*corev1.PodTemplateSpec{}
	for i, t := range w.templates {
		if i >= len(stored.templates) || stored.templates[i].role != t.role {
			return contract.Invalid(field.NotFound(field.NewPath(t.path), "a stored template of the role "+t.role))
		}
		decorated[t.role] = t.without.DeepCopy()
		if err := undo.Repeat(decorated[t.role], stored.templates[i].stored); err != nil {
			return err
		}
	}
	return w.replaceTemplates(func(t *template) *corev1.PodTemplateSpec { return decorated[t.role] })
}

// sampleGangs is [Workload.Gangs] with one gang for all the replicas of a LeaderWorkerSet.
func (w *Workload) sampleGangs() ([]podgroup.Gang, error) {
	wanted, err := w.Gangs()
	if set, ok := w.kind.(*leaderWorkerSet); ok && err == nil {
		return []podgroup.Gang{set.layout(w).gang(w, anyReplica, set.asSpecified(w))}, nil
	}
	return wanted, err
}

// Plan is [podgroup.Manager.Plan] for one of its [Workload.Gangs]. Its warnings and its error name the workload's own fields.
func (w *Workload) Plan(ctx context.Context, gangs *podgroup.Manager, gang podgroup.Gang) (podgroup.Plan, error) {
	plan, err := gangs.Plan(ctx, w.object, gang)
	for i, warning := range plan.Warnings {
		plan.Warnings[i].Field = w.locateField(gang, warning.Field)
	}
	return plan, w.locateError(gang, err)
}

// Undecorate undoes [Workload.Decorate] on the object that was read, and keeps later edits of its templates.
// A stored LeaderWorkerSet gets an annotation, by which [Workload.Reconcile] knows to release its groups.
func (w *Workload) Undecorate() error {
	if w.object.GetKind() == leaderWorkerSetKind && w.object.GetUID() != "" && w.Decorated() {
		w.object.SetAnnotations(labels.Merge(w.object.GetAnnotations(), labels.Set{undecoratedAnnotation: string(w.object.GetUID())}))
	}
	return w.replaceTemplates(func(t *template) *corev1.PodTemplateSpec { return t.without })
}

// Relax is for a decorated workload that nobody will reconcile again. Its templates go on naming groups, and a pod whose
// group is missing is never scheduled. So it creates the missing ones, with a minimum of one. Repeat it until it is done.
func (w *Workload) Relax(ctx context.Context, gangs *podgroup.Manager) (done bool, _ error) {
	wanted, _ := w.sampleGangs() // one that is invalid has its names too
	for _, gang := range wanted {
		gang.Suspended = false
		gang.MinMember = nil
		gang.OmitResources = true
		for i, role := range gang.Roles {
			gang.Roles[i] = podgroup.Role{Name: role.Name, Replicas: 1, MinMember: new(int32(0)), Template: role.Template, Varied: role.Varied}
		}
		state, err := gangs.Reconcile(ctx, w.object, gang, podgroup.CountsOf(nil), podgroup.CreateOnly(), podgroup.WithoutDelay())
		if err := cmp.Or(err, state.Refusal); err != nil || state.Status.Reason == podgroup.ReasonGroupTerminating {
			return false, err
		}
	}
	return true, nil
}

// replaceTemplates copies only the fields that decoration can be in, and so keeps those that are newer than the Go types.
func (w *Workload) replaceTemplates(next func(*template) *corev1.PodTemplateSpec) error {
	for _, t := range w.templates {
		t.stored = next(t)
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(t.stored)
		if err != nil {
			return err
		}
		if t.raw["metadata"] == nil {
			delete(t.raw, "metadata") // it may be null
		}
		for _, path := range [][]string{
			{"metadata", "labels"}, {"metadata", "annotations"},
			{"spec", "schedulerName"}, {"spec", "schedulingGroup"}, {"spec", "priorityClassName"}, {"spec", "priority"},
		} {
			if value, found, _ := unstructured.NestedFieldNoCopy(content, path...); found {
				err = cmp.Or(err, unstructured.SetNestedField(t.raw, value, path...))
			} else {
				unstructured.RemoveNestedField(t.raw, path...)
			}
		}
		if metadata, _ := t.raw["metadata"].(map[string]any); len(metadata) == 0 {
			delete(t.raw, "metadata")
		}
		if err != nil {
			return err
		}
	}
	return w.save()
}

// save passes the changes on to the object that was read.
func (w *Workload) save() error {
	if object, ok := w.original.(runtime.Unstructured); ok {
		object.SetUnstructuredContent(w.object.DeepCopy().Object)
		return nil
	}
	kind, typed := w.original.GetObjectKind().GroupVersionKind(), reflect.New(reflect.TypeOf(w.original).Elem())
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(w.object.Object, typed.Interface()); err != nil {
		return err
	}
	reflect.ValueOf(w.original).Elem().Set(typed.Elem())
	w.original.GetObjectKind().SetGroupVersionKind(kind)
	return nil
}
