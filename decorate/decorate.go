// Package decorate holds the edits that tie a pod template to a gang.
//
// The edits do no I/O and know no scheduler. Backends combine them with
// [Apply], and an operator can use them alone:
//
//	err := decorate.Apply(template,
//		decorate.SchedulerName("volcano", decorate.KeepCustom),
//		decorate.Annotation("scheduling.k8s.io/group-name", "mnist"))
package decorate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// ErrConflict means that the template already holds a different value, such as
// the name of another group. A retry cannot help.
var ErrConflict = errors.New("pod template conflicts with its gang")

// An Edit is one change to a template. Only [Apply] runs it.
type Edit struct {
	apply func(*corev1.PodTemplateSpec) error
}

// Apply makes all of the edits or, on an error, none. It replaces the label and
// annotation maps, so a template that shares them with a cached object is safe.
func Apply(template *corev1.PodTemplateSpec, edits ...Edit) error {
	if template == nil {
		return errors.New("template: must not be nil")
	}
	draft := *template
	draft.Labels = maps.Clone(template.Labels)
	draft.Annotations = maps.Clone(template.Annotations)
	for _, edit := range edits {
		if edit.apply == nil {
			continue
		}
		if err := edit.apply(&draft); err != nil {
			return err
		}
	}
	*template = draft
	return nil
}

// Label sets a label. Another value under that key is a conflict.
func Label(key, value string) Edit {
	return Edit{func(t *corev1.PodTemplateSpec) error {
		err := conflict("metadata.labels["+key+"]", t.Labels[key], value)
		t.Labels = with(t.Labels, key, value)
		return err
	}}
}

// DefaultLabel sets a label, unless the template has a value under that key.
func DefaultLabel(key, value string) Edit {
	return Edit{func(t *corev1.PodTemplateSpec) error {
		t.Labels = with(t.Labels, key, cmp.Or(t.Labels[key], value))
		return nil
	}}
}

// Annotation sets an annotation. Another value under that key is a conflict.
func Annotation(key, value string) Edit {
	return Edit{func(t *corev1.PodTemplateSpec) error {
		err := conflict("metadata.annotations["+key+"]", t.Annotations[key], value)
		t.Annotations = with(t.Annotations, key, value)
		return err
	}}
}

// ReplaceAnnotation sets an annotation whatever it held, for values that follow
// the job's roles and size.
func ReplaceAnnotation(key, value string) Edit {
	return Edit{func(t *corev1.PodTemplateSpec) error {
		t.Annotations = with(t.Annotations, key, value)
		return nil
	}}
}

// SchedulingGroup links the pod to a PodGroup of Kubernetes' own API. A link to
// another group is a conflict.
func SchedulingGroup(name string) Edit {
	return Edit{func(t *corev1.PodTemplateSpec) error {
		if link := t.Spec.SchedulingGroup; link != nil && link.PodGroupName != nil {
			if err := conflict("spec.schedulingGroup.podGroupName", *link.PodGroupName, name); err != nil {
				return err
			}
		}
		t.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new(name)}
		return nil
	}}
}

// PriorityClass sets the priority class. Another class is a conflict. A template that had no
// class loses its spec.priority: the API server refuses a number that is not the class's.
func PriorityClass(name string) Edit {
	return Edit{func(t *corev1.PodTemplateSpec) error {
		err := conflict("spec.priorityClassName", t.Spec.PriorityClassName, name)
		if t.Spec.PriorityClassName != name {
			t.Spec.PriorityClassName, t.Spec.Priority = name, nil
		}
		return err
	}}
}

func conflict(field, held, wanted string) error {
	if held == "" || held == wanted {
		return nil
	}
	return fmt.Errorf("%w: %s is %q, but the gang needs %q", ErrConflict, field, held, wanted)
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}
