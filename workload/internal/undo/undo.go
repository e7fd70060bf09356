// Package undo records what decorating changes in a stored pod template, so that it can be taken off again.
package undo

import (
	"cmp"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/keys"
)

// annotation holds a record. Clusters store it, so it can never change.
const annotation = keys.Prefix + "marks"

// A record has what a template held before it was decorated.
type record struct {
	// Labels and Annotations have null for a key that was added.
	Labels            map[string]*string `json:"labels,omitempty"`
	Annotations       map[string]*string `json:"annotations,omitempty"`
	SchedulerName     *change            `json:"schedulerName,omitempty"`
	PriorityClassName *change            `json:"priorityClassName,omitempty"`
	Priority          *int32             `json:"priority,omitempty"`
	SchedulingGroup   bool               `json:"schedulingGroup,omitempty"`
}

type change struct {
	From string `json:"from,omitempty"`
	To   string `json:"to"`
}

// Record takes the template's earlier decoration off, calls edit, and notes in an annotation how to [Restore]
// the template. It changes the template wholly or not at all, and gives the same result when it is repeated.
//
// edit may set labels, annotations, the scheduler name, the priority class and the scheduling group.
func Record(template *corev1.PodTemplateSpec, edit func(*corev1.PodTemplateSpec) error) error {
	before := template.DeepCopy()
	if err := Restore(before); err != nil {
		return err
	}
	after := before.DeepCopy()
	if err := edit(after); err != nil {
		return err
	}
	earlier := record{
		Labels: earlierValues(before.Labels, after.Labels), Annotations: earlierValues(before.Annotations, after.Annotations),
		SchedulerName:     changeOf(before.Spec.SchedulerName, after.Spec.SchedulerName),
		PriorityClassName: changeOf(before.Spec.PriorityClassName, after.Spec.PriorityClassName),
		SchedulingGroup:   before.Spec.SchedulingGroup == nil && after.Spec.SchedulingGroup != nil,
	}
	if earlier.PriorityClassName != nil {
		earlier.Priority = before.Spec.Priority
	}
	text, err := json.Marshal(earlier)
	if err != nil {
		return err
	}
	if string(text) != "{}" {
		after.Annotations = labels.Merge(after.Annotations, labels.Set{annotation: string(text)})
	}
	*template = *after
	return nil
}

// Restore takes off what [Record] set, and keeps what has been added or changed in the
// spec since. It does nothing to a template that has no record.
func Restore(t *corev1.PodTemplateSpec) error {
	text, recorded := t.Annotations[annotation]
	if !recorded {
		return nil
	}
	var earlier record
	if err := json.Unmarshal([]byte(text), &earlier); err != nil {
		return fmt.Errorf("%w: metadata.annotations[%s] has been edited: %w", decorate.ErrConflict, annotation, err)
	}
	t.Labels = restored(t.Labels, earlier.Labels)
	t.Annotations = restored(restored(t.Annotations, earlier.Annotations), map[string]*string{annotation: nil})
	if c := earlier.SchedulerName; c != nil && t.Spec.SchedulerName == c.To {
		t.Spec.SchedulerName = c.From
	}
	if c := earlier.PriorityClassName; c != nil && t.Spec.PriorityClassName == c.To {
		t.Spec.PriorityClassName, t.Spec.Priority = c.From, earlier.Priority
	}
	if earlier.SchedulingGroup {
		t.Spec.SchedulingGroup = nil
	}
	return nil
}

func changeOf(from, to string) *change {
	if from == to {
		return nil
	}
	return &change{from, to}
}

func earlierValues(before, after map[string]string) map[string]*string {
	earlier := map[string]*string{}
	for key, value := range after {
		if held, had := before[key]; !had {
			earlier[key] = nil
		} else if held != value {
			earlier[key] = &held
		}
	}
	return earlier
}

func restored(held map[string]string, earlier map[string]*string) map[string]string {
	held = labels.Merge(held, nil) // a copy, and never nil
	for key, value := range earlier {
		if value == nil {
			delete(held, key)
		} else {
			held[key] = *value
		}
	}
	if len(held) == 0 {
		return nil
	}
	return held
}

// Repeat makes, and records, the edits that another template has a record of.
func Repeat(template, other *corev1.PodTemplateSpec) error {
	before := other.DeepCopy()
	if err := Restore(before); err != nil {
		return err
	}
	// The record must not depend on whether the API server had filled in its default yet.
	isDefault := func(name string) bool { return name == "" || name == corev1.DefaultSchedulerName }
	if isDefault(template.Spec.SchedulerName) && isDefault(before.Spec.SchedulerName) {
		template.Spec.SchedulerName = before.Spec.SchedulerName
	}
	return Record(template, func(t *corev1.PodTemplateSpec) error {
		for key := range earlierValues(before.Labels, other.Labels) {
			metav1.SetMetaDataLabel(&t.ObjectMeta, key, other.Labels[key])
		}
		for key := range earlierValues(before.Annotations, other.Annotations) {
			if key != annotation {
				metav1.SetMetaDataAnnotation(&t.ObjectMeta, key, other.Annotations[key])
			}
		}
		if before.Spec.SchedulerName != other.Spec.SchedulerName {
			t.Spec.SchedulerName = other.Spec.SchedulerName
		}
		if before.Spec.PriorityClassName != other.Spec.PriorityClassName {
			t.Spec.PriorityClassName = other.Spec.PriorityClassName
			t.Spec.Priority = other.Spec.Priority
		}
		t.Spec.SchedulingGroup = cmp.Or(other.Spec.SchedulingGroup, t.Spec.SchedulingGroup)
		return nil
	})
}
