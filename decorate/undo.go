package decorate

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// undoKey is the annotation that holds an undoRecord. Clusters store it, so it can never change.
const undoKey = "gangkit.github.io/marks"

// An undoRecord has what a template held before it was marked.
type undoRecord struct {
	// Labels and Annotations have null for a key that was added.
	Labels            map[string]*string `json:"labels,omitempty"`
	Annotations       map[string]*string `json:"annotations,omitempty"`
	SchedulerName     *change            `json:"schedulerName,omitempty"`
	PriorityClassName *change            `json:"priorityClassName,omitempty"`
	Priority          *int32             `json:"priority,omitempty"`
	SchedulingGroup   bool               `json:"schedulingGroup,omitempty"`
	// PodAffinity has the required terms that were added.
	PodAffinity []corev1.PodAffinityTerm `json:"podAffinity,omitempty"`
}

type change struct {
	From string `json:"from,omitempty"`
	To   string `json:"to"`
}

// Renew is for a template that is stored, such as a Job's. It takes the template's earlier marks off,
// calls mark, and notes in an annotation how to [Undo] that. It changes the template wholly or not at
// all, and gives the same result when it is repeated.
//
// mark may set labels, annotations, the scheduler name, the priority class and the scheduling group,
// and may add terms to the required pod affinity.
func Renew(template *corev1.PodTemplateSpec, mark func(*corev1.PodTemplateSpec) error) error {
	before := template.DeepCopy()
	if err := Undo(before); err != nil {
		return err
	}
	after := before.DeepCopy()
	if err := mark(after); err != nil {
		return err
	}
	record := undoRecord{
		Labels: earlierValues(before.Labels, after.Labels), Annotations: earlierValues(before.Annotations, after.Annotations),
		SchedulerName:     changeOf(before.Spec.SchedulerName, after.Spec.SchedulerName),
		PriorityClassName: changeOf(before.Spec.PriorityClassName, after.Spec.PriorityClassName),
		SchedulingGroup:   before.Spec.SchedulingGroup == nil && after.Spec.SchedulingGroup != nil,
	}
	if had, has := requiredAffinity(before), requiredAffinity(after); len(has) > len(had) {
		record.PodAffinity = has[len(had):]
	}
	if record.PriorityClassName != nil {
		record.Priority = before.Spec.Priority
	}
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if string(text) != "{}" {
		after.Annotations = with(after.Annotations, undoKey, string(text))
	}
	*template = *after
	return nil
}

// Undo takes off the marks that [Renew] set, and keeps what has been added or changed in the
// spec since. It does nothing to a template that Renew has not marked.
func Undo(template *corev1.PodTemplateSpec) error {
	return Apply(template, Edit{func(t *corev1.PodTemplateSpec) error {
		text, marked := t.Annotations[undoKey]
		if !marked {
			return nil
		}
		var record undoRecord
		if err := json.Unmarshal([]byte(text), &record); err != nil {
			return fmt.Errorf("%w: metadata.annotations[%s] has been edited: %w", ErrConflict, undoKey, err)
		}
		delete(t.Annotations, undoKey)
		t.Labels, t.Annotations = restored(t.Labels, record.Labels), restored(t.Annotations, record.Annotations)
		if c := record.SchedulerName; c != nil && t.Spec.SchedulerName == c.To {
			t.Spec.SchedulerName = c.From
		}
		if c := record.PriorityClassName; c != nil && t.Spec.PriorityClassName == c.To {
			t.Spec.PriorityClassName, t.Spec.Priority = c.From, record.Priority
		}
		if record.SchedulingGroup {
			t.Spec.SchedulingGroup = nil
		}
		removeAffinity(t, record.PodAffinity)
		return nil
	}})
}

func requiredAffinity(template *corev1.PodTemplateSpec) []corev1.PodAffinityTerm {
	if affinity := template.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		return affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func removeAffinity(template *corev1.PodTemplateSpec, added []corev1.PodAffinityTerm) {
	if len(added) == 0 || len(requiredAffinity(template)) == 0 {
		return
	}
	affinity := template.Spec.Affinity.DeepCopy()
	affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution = slices.DeleteFunc(slices.Clone(requiredAffinity(template)), func(held corev1.PodAffinityTerm) bool {
		return slices.ContainsFunc(added, func(term corev1.PodAffinityTerm) bool { return reflect.DeepEqual(held, term) })
	})
	if pods := affinity.PodAffinity; len(pods.RequiredDuringSchedulingIgnoredDuringExecution)+len(pods.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		affinity.PodAffinity = nil
	}
	if template.Spec.Affinity = affinity; *affinity == (corev1.Affinity{}) {
		template.Spec.Affinity = nil
	}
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
	for key, value := range earlier {
		if value == nil {
			delete(held, key)
		} else {
			held = with(held, key, *value)
		}
	}
	if len(held) == 0 {
		return nil
	}
	return held
}
