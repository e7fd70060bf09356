package podgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/ability"
)

// An outcome is the state of a gang's groups once its decisions have been carried out.
type outcome struct {
	decided decisions
	own     written
	spares  []written
	// operation is the first that was made.
	operation Operation
}

// written is the state of one group.
type written struct {
	decided decision
	// group is nil unless it has been written, or can be joined as it is.
	group     *PodGroup
	operation Operation
	// err is the write's, or else the decision's.
	err error
}

// write leaves the spares as they are if the gang's own group could not be written.
func (m *Manager) write(ctx context.Context, all decisions) outcome {
	done := outcome{decided: all, own: m.writeGroup(ctx, all.own)}
	done.operation = done.own.operation
	if done.hasFailed() {
		return done
	}
	for _, d := range all.spares {
		spare := m.writeGroup(ctx, d)
		done.spares = append(done.spares, spare)
		done.operation = cmp.Or(done.operation, spare.operation)
	}
	return done
}

// hasFailed reports whether an error has left the gang's pods without the group that they should join.
func (o outcome) hasFailed() bool {
	return o.own.err != nil && o.own.group == nil && o.own.decided.status.Reason == ""
}

func (o outcome) err() error {
	err := o.own.err
	for _, spare := range o.spares {
		err = cmp.Or(err, spare.err)
	}
	return err
}

func (o outcome) lostRace() bool {
	err := o.err()
	return err != nil && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err))
}

func (o outcome) followedBy(next outcome) outcome {
	next.operation = cmp.Or(next.operation, o.operation)
	return next
}

// writeGroup makes one call of the backend, or none. To claim or renew a group takes one more.
func (m *Manager) writeGroup(ctx context.Context, d decision) written {
	if err := m.claim(ctx, d); err != nil {
		return written{decided: d, err: err}
	}
	done := m.call(ctx, d)
	done.decided = d
	done.err = cmp.Or(done.err, d.err)
	if d.claims {
		done.operation = OperationUpdated
	}
	return done
}

func (m *Manager) claim(ctx context.Context, d decision) error {
	if !d.claims {
		return nil
	}
	claimer, ok := ability.Of[Claimer](m.backend)
	if !ok {
		return fmt.Errorf("%w: the %s backend cannot claim a group that has no owner", errors.ErrUnsupported, m.description.Name)
	}
	return claimer.Claim(ctx, d.group)
}

func (m *Manager) call(ctx context.Context, d decision) written {
	switch d.verb {
	case verbCreate:
		group := *d.group
		group.CreationTimestamp = metav1.Now()
		reply, err := m.backend.Create(ctx, &group)
		return afterWrite(group, reply, OperationCreated, err)
	case verbRenew:
		if _, err := m.delete(ctx, d.group); err != nil {
			return written{err: err}
		}
		group := *d.group
		group.UID = ""
		return m.call(ctx, decision{verb: verbCreate, part: part{group: &group}})
	case verbUpdate:
		reply, err := m.backend.Update(ctx, d.group)
		return afterWrite(*d.group, reply, OperationUpdated, err)
	case verbResize:
		operation, err := m.resize(ctx, d.group)
		return written{group: d.group, operation: operation, err: err}
	case verbDelete:
		operation, err := m.delete(ctx, d.group)
		return written{operation: operation, err: err}
	default:
		return written{group: d.group}
	}
}

func afterWrite(group PodGroup, reply WriteResult, operation Operation, err error) written {
	if err != nil {
		return written{err: err}
	}
	if !reply.Changed {
		operation = OperationNone
	}
	group.UID = reply.UID
	group.Status = reply.Status
	group.Spec.Adopted = reply.Adopted
	group.Unkept = reply.Unkept
	return written{group: &group, operation: operation}
}

func (m *Manager) resize(ctx context.Context, group *PodGroup) (Operation, error) {
	resizer, ok := ability.Of[Resizer](m.backend)
	if !ok {
		return OperationNone, nil
	}
	if err := resizer.Resize(ctx, group); err != nil {
		return OperationNone, err
	}
	return OperationUpdated, nil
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
