package podgroup

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Objectless is embedded by a [Backend] whose scheduler reads everything from the
// pods, and which so lacks [FeatureStorage]. It leaves Describe and Decorate to write.
type Objectless struct{}

var errNoStorage = fmt.Errorf("%w: the backend stores no group", errors.ErrUnsupported)

// Create returns [errors.ErrUnsupported].
func (Objectless) Create(context.Context, *PodGroup) (WriteResult, error) {
	return WriteResult{}, errNoStorage
}

// Get returns [errors.ErrUnsupported].
func (Objectless) Get(context.Context, GetRequest) (*PodGroup, error) { return nil, errNoStorage }

// Update returns [errors.ErrUnsupported].
func (Objectless) Update(context.Context, *PodGroup) (WriteResult, error) {
	return WriteResult{}, errNoStorage
}

// Delete returns [errors.ErrUnsupported].
func (Objectless) Delete(context.Context, DeleteRequest) error { return errNoStorage }

// List returns no groups.
func (Objectless) List(context.Context, ListRequest) ([]*PodGroup, error) { return nil, nil }

// Watch never calls the handler.
func (Objectless) Watch(context.Context, func(Event)) error { return nil }

// DelayPodCreation is true only for nil.
func (Objectless) DelayPodCreation(group *PodGroup) bool { return group == nil }

// Off returns the backend named "off". A [Manager] on it treats every gang as
// [ModeOff], so an operator runs the same code with gang scheduling disabled. It reports
// the settings that so have no effect, and refuses no job.
func Off() Backend { return off{} }

type off struct{ Objectless }

func (off) Describe() Description { return Description{Name: "off"} }

func (off) Decorate(*corev1.PodTemplateSpec, Member) error { return nil }
