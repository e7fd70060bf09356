package podgroup

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/report"
)

// Test for these with errors.Is. Two more come from elsewhere, and a retry helps
// with neither: [errors.ErrUnsupported] for a setting that the backend cannot
// express, and [decorate.ErrConflict] for a template that cannot be decorated.
// The API server's own errors are wrapped, so apierrors.IsConflict and its
// siblings work on them.
var (
	// ErrInvalid is matched by an [InvalidError]. A retry cannot help.
	ErrInvalid = errors.New("invalid gang")
	// ErrImmutable means that the stored group cannot take the change. A retry
	// helps only after the group has been released.
	ErrImmutable = errors.New("pod group cannot be changed")
	// ErrNotOwned means that the group's name is taken by another owner. A retry
	// helps once that group is gone.
	ErrNotOwned = errors.New("pod group has another owner")
	// ErrNotInstalled means that the cluster does not serve the backend's kind. A
	// retry helps once it does.
	ErrNotInstalled = errors.New("gang scheduler is not installed")
	// ErrUnavailable means that the API server did not answer, or that the cache
	// has not synced. A retry can help.
	ErrUnavailable = errors.New("API server is unavailable")
)

// An InvalidError lists what is wrong with a [Gang]. Paths are relative to it,
// as in roles[1].minMember, so a webhook can map them to its own fields. It has
// the first 32 faults in the order of their paths, and shortens long values.
type InvalidError struct {
	Fields field.ErrorList
	cause  error
}

func (e *InvalidError) Error() string {
	if len(e.Fields) == 0 {
		return ErrInvalid.Error()
	}
	return ErrInvalid.Error() + ": " + e.Fields.ToAggregate().Error()
}

// Is matches [ErrInvalid], and [decorate.ErrConflict] if a template is at fault.
func (e *InvalidError) Is(target error) bool {
	return target == ErrInvalid || errors.Is(e.cause, target)
}

// templateConflict makes a failed decoration name its role. It matches both
// ErrInvalid and, where err does, decorate.ErrConflict.
func templateConflict(role int, err error) error {
	detail := strings.TrimPrefix(err.Error(), decorate.ErrConflict.Error()+": ")
	return &InvalidError{Fields: field.ErrorList{field.Forbidden(templatePath(role), detail)}, cause: err}
}

const (
	maxFaults      = 32
	maxQuotedBytes = 100
)

func invalid(fields ...*field.Error) error {
	if len(fields) == 0 {
		return nil
	}
	// Maps are walked in random order, and the message must not change between passes.
	value := func(e *field.Error) string {
		text, _ := e.BadValue.(string)
		return text
	}
	slices.SortFunc(fields, func(a, b *field.Error) int {
		return cmp.Or(strings.Compare(a.Field, b.Field), strings.Compare(value(a), value(b)), strings.Compare(a.Detail, b.Detail))
	})
	fields = slices.Clone(fields[:min(len(fields), maxFaults)])
	for _, e := range fields {
		e.Field = report.Shortened(e.Field, 4*maxQuotedBytes)
		if len(value(e)) > maxQuotedBytes {
			e.BadValue = report.Shortened(value(e), maxQuotedBytes)
		}
	}
	return &InvalidError{Fields: fields}
}

// A RefusedError is a write that the scheduler's admission webhook turned down
// for a cause that has its own Reason. A retry helps once the cause is gone.
type RefusedError struct {
	Reason Reason
	Err    error
}

func (e *RefusedError) Error() string { return e.Err.Error() }

// Unwrap returns the API server's error.
func (e *RefusedError) Unwrap() error { return e.Err }

// needsEdit reports whether err will recur until the job is changed.
func needsEdit(err error) bool {
	return err != nil && slices.Contains([]Reason{ReasonInvalid, ReasonUnsupported, ReasonImmutable}, reasonFor(err))
}

// isWait reports whether err ends when something else in the cluster changes.
func isWait(err error) bool {
	_, refused := errors.AsType[*RefusedError](err)
	return refused || errors.Is(err, ErrNotOwned)
}

func statusFor(err error) Status {
	status := Status{State: StatePending, Reason: reasonFor(err), Message: report.Truncated(err.Error())}
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		status.SchedulerMessage = refused.Error()
	}
	return status
}

func reasonFor(err error) Reason {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Reason
	}
	switch {
	case errors.Is(err, ErrImmutable):
		return ReasonImmutable
	case errors.Is(err, ErrInvalid), errors.Is(err, decorate.ErrConflict), apierrors.IsInvalid(err):
		return ReasonInvalid
	case errors.Is(err, errors.ErrUnsupported):
		return ReasonUnsupported
	case errors.Is(err, ErrNotOwned):
		return ReasonNotOwned
	case errors.Is(err, ErrNotInstalled):
		return ReasonNotInstalled
	case apierrors.IsForbidden(err):
		return ReasonForbidden
	default:
		return ReasonRequestFailed
	}
}
