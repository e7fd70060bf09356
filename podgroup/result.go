package podgroup

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Result is the state of a gang in one reconcile. It is usable even if it came
// with an error: it then delays and its condition names the error, unless the job needs no
// group and only the release of its old one failed. The zero value delays too.
type Result struct {
	// Group is the group as the gang wants it, with the stored UID and Status. It
	// is nil if there is no group that pods could join. Do not change it.
	Group *PodGroup
	// Operation is what the call did.
	Operation Operation
	Status    Status
	Warnings  []Warning

	marker     marker
	goAhead    bool
	quorum     quorum
	subject    subject
	live       bool
	generation int64
}

// An Operation is what a call did to the stored group.
type Operation string

// The values of [Result.Operation].
const (
	OperationNone     Operation = ""
	OperationCreated  Operation = "Created"
	OperationUpdated  Operation = "Updated"
	OperationReleased Operation = "Released"
)

// DelayPodCreation reports whether the operator must hold back new pods. Only
// creation waits: clean-up and status updates should go on.
func (r Result) DelayPodCreation() bool { return !r.goAhead }

// Condition returns the gang's state as a condition for meta.SetStatusCondition:
// True when it is scheduled or needs no gang, Unknown when it is admitted and the
// scheduler has said no more, and otherwise False.
func (r Result) Condition() metav1.Condition { return r.Status.condition(r.generation) }

// Decorate ties a template of the given role to the gang, wholly or not at all.
func (r Result) Decorate(template *corev1.PodTemplateSpec, role string) error {
	return r.marker.decorate(template, role)
}
