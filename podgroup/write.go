package podgroup

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/ability"
)

// written is the state of the group once a decision has been carried out.
type written struct {
	// group is nil unless it has been written or can be joined as it is.
	group *PodGroup
	// markAs is as in a decision.
	markAs    *PodGroup
	operation Operation
	err       error
}

// write makes one call of the backend, or none. Claiming a group takes one more.
func (m *Manager) write(ctx context.Context, w wanted, d decision) written {
	if !d.claims {
		return m.call(ctx, w, d)
	}
	claimer, ok := ability.Of[Claimer](m.backend)
	if !ok {
		return written{err: fmt.Errorf("%w: the %s backend cannot claim a group that has no owner", errors.ErrUnsupported, m.description.Name)}
	}
	if err := claimer.Claim(ctx, d.group); err != nil {
		return written{err: err}
	}
	done := m.call(ctx, w, d)
	done.operation = OperationUpdated
	return done
}

func (m *Manager) call(ctx context.Context, w wanted, d decision) written {
	switch d.verb {
	case verbCreate:
		if err := m.markerFor(w, d.group).tryTemplates(everyRole); err != nil {
			return written{err: err}
		}
		group := *d.group
		group.CreationTimestamp = metav1.Now()
		reply, err := m.backend.Create(ctx, &group)
		return afterWrite(group, reply, OperationCreated, err)
	case verbUpdate:
		reply, err := m.backend.Update(ctx, d.group)
		return afterWrite(*d.group, reply, OperationUpdated, err)
	case verbResize:
		done := written{group: d.group, markAs: d.markAs}
		if resizer, ok := ability.Of[Resizer](m.backend); ok {
			if done.err = resizer.Resize(ctx, d.group); done.err == nil {
				done.operation = OperationUpdated
			}
		}
		return done
	case verbDelete:
		operation, err := m.delete(ctx, d.group)
		return written{operation: operation, err: err}
	default:
		return written{group: d.group, markAs: d.markAs}
	}
}

func afterWrite(group PodGroup, reply WriteResult, operation Operation, err error) written {
	if err != nil {
		return written{err: err}
	}
	if !reply.Changed {
		operation = OperationNone
	}
	group.UID, group.Status, group.Spec.Adopted, group.Unkept = reply.UID, reply.Status, reply.Adopted, reply.Unkept
	return written{group: &group, operation: operation}
}

func (m *Manager) delete(ctx context.Context, group *PodGroup) (Operation, error) {
	switch err := m.backend.Delete(ctx, DeleteRequest{Key: group.Key(), UID: group.UID}); {
	case err == nil:
		return OperationReleased, nil
	case apierrors.IsNotFound(err):
		return OperationNone, nil
	default:
		return OperationNone, err
	}
}
