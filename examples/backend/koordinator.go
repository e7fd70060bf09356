// Package koordinator is a complete small backend, written against gangkit's public API
// alone. It follows the steps in package conformance, and has not met a running Koordinator.
//
// Koordinator can read a gang from pod annotations, so there is no object to store. Its v1.8 reads PodGroups
// only from the older API group scheduling.sigs.k8s.io, and so does not see those of the scheduler-plugins backend.
package koordinator

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/podgroup"
)

const prefix = "gang.scheduling.koordinator.sh/"

// Backend implements [podgroup.Backend].
type Backend struct{ podgroup.Objectless }

// Describe claims only what Decorate writes.
func (Backend) Describe() podgroup.Description {
	return podgroup.Description{
		Name:          "koordinator",
		SchedulerName: "koord-scheduler",
		Features:      []podgroup.Feature{podgroup.FeatureScheduleTimeout},
	}
}

// ReadMember lets the Manager keep a run's id while it has pods, and give the next run another.
func (Backend) ReadMember(pod *corev1.Pod) (group, role string) {
	return pod.Annotations[prefix+"name"], ""
}

// Decorate writes the gang's name, minimum and timeout on the pod. The name is the run's id:
// Koordinator reads a gang once, keeps it until its last pod has gone, and lets later pods of a
// gang that has started bind singly. For that reason a gang cannot be resized, either.
func (b Backend) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	if member.Spec == nil {
		return fmt.Errorf("%w: each pod carries the gang's minimum, so names alone are not enough", errors.ErrUnsupported)
	}
	if err := b.Describe().Supports(member.Spec); err != nil {
		return err
	}
	name := decorate.Annotation(prefix+"name", member.Spec.RunID)
	if member.PreviousRunID != "" {
		name = decorate.ReplaceAnnotation(prefix+"name", member.Spec.RunID)
	}
	edits := []decorate.Edit{
		decorate.SchedulerName(b.Describe().SchedulerName, member.SchedulerPolicy),
		name,
		decorate.ReplaceAnnotation(prefix+"min-available", fmt.Sprint(member.Spec.MinMember)),
	}
	if timeout := member.Spec.ScheduleTimeout; timeout > 0 {
		edits = append(edits, decorate.ReplaceAnnotation(prefix+"waiting-time", timeout.String()))
	}
	return decorate.Apply(template, edits...)
}
