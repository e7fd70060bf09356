package decorate

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// A SchedulerPolicy says what to do with a template that names a scheduler
// other than the gang's.
type SchedulerPolicy string

const (
	// KeepCustom keeps the template's scheduler. It counts default-scheduler as
	// unset, because the API server fills that into the templates of built-in kinds.
	KeepCustom SchedulerPolicy = ""
	// KeepAny keeps the template's scheduler, default-scheduler included.
	KeepAny SchedulerPolicy = "KeepAny"
	// Override always sets the gang's scheduler.
	Override SchedulerPolicy = "Override"
	// Refuse makes a scheduler that KeepCustom would keep a conflict.
	Refuse SchedulerPolicy = "Refuse"
)

// Resolve returns the scheduler that a pod gets when its template names current
// and its gang needs wanted. An empty wanted means that any scheduler will do.
func (p SchedulerPolicy) Resolve(current, wanted string) (string, error) {
	if p != KeepCustom && p != KeepAny && p != Override && p != Refuse {
		return "", fmt.Errorf("unknown scheduler policy %q", string(p))
	}
	unset := current == "" || (current == corev1.DefaultSchedulerName && p != KeepAny)
	switch {
	case wanted == "":
		return current, nil
	case unset || p == Override:
		return wanted, nil
	case p == Refuse:
		return current, conflict("spec.schedulerName", current, wanted)
	default:
		return current, nil
	}
}

// SchedulerName sets the scheduler as the policy allows.
func SchedulerName(name string, policy SchedulerPolicy) Edit {
	return Edit{func(t *corev1.PodTemplateSpec) (err error) {
		t.Spec.SchedulerName, err = policy.Resolve(t.Spec.SchedulerName, name)
		return err
	}}
}
