package contract

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
)

// A SettingsReader reads a scheduler's labels and annotations from a job or a pod template. It
// returns "" for a value that fails its check, and keeps a warning.
type SettingsReader struct {
	Labels, Annotations map[string]string
	// Pod is nil for a job.
	Pod      *corev1.PodSpec
	Warnings []podgroup.Warning
}

// NewSettingsReader takes the argument of [podgroup.SettingsDecorator.ReadSettings].
func NewSettingsReader(object metav1.Object) SettingsReader {
	r := SettingsReader{Labels: object.GetLabels(), Annotations: object.GetAnnotations()}
	if template, ok := object.(*corev1.PodTemplateSpec); ok {
		r.Pod = &template.Spec
	}
	return r
}

// A Check returns what is wrong with a value that is not empty.
type Check func(string) []string

// IsName allows the name of an object.
func IsName(value string) []string { return names.Problems(value, validation.IsDNS1123Subdomain) }

// OneOf allows the given values.
func OneOf(allowed ...string) Check {
	return func(value string) []string {
		if slices.Contains(allowed, value) {
			return nil
		}
		return []string{"must be " + strings.Join(allowed, " or ")}
	}
}

// Label returns a label's value.
func (r *SettingsReader) Label(key string, check Check) string {
	return r.checked("metadata.labels[%s]", key, r.Labels[key], check)
}

// Annotation returns an annotation's value.
func (r *SettingsReader) Annotation(key string, check Check) string {
	return r.checked("metadata.annotations[%s]", key, r.Annotations[key], check)
}

// PriorityClass returns a template's spec.priorityClassName.
func (r *SettingsReader) PriorityClass() string {
	if r.Pod == nil {
		return ""
	}
	return r.checked("spec.%s", "priorityClassName", r.Pod.PriorityClassName, IsName)
}

func (r *SettingsReader) checked(path, key, value string, check Check) string {
	if value == "" {
		return ""
	}
	problems := check(value)
	if len(problems) == 0 {
		return value
	}
	r.Warnings = append(r.Warnings, podgroup.Warning{
		Reason: podgroup.WarningInvalid, Field: fmt.Sprintf(path, key), Message: fmt.Sprintf("%.100q %s", value, problems[0]),
	})
	return ""
}

// Ignore reports an annotation that has no effect, if the object has it. feature may be empty.
func (r *SettingsReader) Ignore(key string, feature podgroup.Feature, why string) {
	if r.Annotations[key] != "" {
		r.Warnings = append(r.Warnings, podgroup.Warning{
			Reason: podgroup.WarningIgnored, Field: "metadata.annotations[" + key + "]", Feature: feature, Message: "has no effect: " + why,
		})
	}
}

// PodEdits collects the edits for [podgroup.SettingsDecorator.DecorateSettings].
type PodEdits []decorate.Edit

// Label moves a setting to a label, unless it is empty or is no label value.
func (e *PodEdits) Label(key string, setting *string) {
	if *setting != "" && len(names.Problems(*setting, validation.IsValidLabelValue)) == 0 {
		*e = append(*e, decorate.Label(key, *setting))
		*setting = ""
	}
}

// Annotation sets an annotation, unless the value is empty.
func (e *PodEdits) Annotation(key, value string) {
	if value != "" {
		*e = append(*e, decorate.Annotation(key, value))
	}
}

// With returns m, or a new map if that is nil, with one more entry. It adds no empty value.
func With(m map[string]string, key, value string) map[string]string {
	if value == "" {
		return m
	}
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}
