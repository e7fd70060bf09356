package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/podgroup"
)

func (a api) notFound(key types.NamespacedName) error {
	return apierrors.NewNotFound(a.resource(), key.Name)
}

// wrap adds the verb and resource to an error, and the sentinel that fits it.
func (a api) wrap(verb string, key types.NamespacedName, err error) error {
	if err == nil {
		return nil
	}
	if isUnserved(err) {
		// The cause is left out of the chain: callers ignore NotFound.
		return fmt.Errorf("%w: the cluster does not serve %s in %s", podgroup.ErrNotInstalled, kindName, a.version)
	}
	code := statusCode(err)
	switch {
	case code == 0 && !errors.Is(err, context.Canceled), code == http.StatusServiceUnavailable, code == http.StatusGatewayTimeout:
		err = fmt.Errorf("%w: %w", podgroup.ErrUnavailable, err)
	case apierrors.IsInvalid(err) && isImmutable(err):
		err = fmt.Errorf("%w: %w", podgroup.ErrImmutable, err)
	case a.refusal != nil && a.refusal(err.Error()) != "":
		err = &podgroup.RefusedError{Reason: a.refusal(err.Error()), Err: err}
	}
	return a.describe(verb, key, err)
}

func (a api) describe(verb string, key types.NamespacedName, err error) error {
	request := strings.TrimSpace(fmt.Sprintf("%s %s %s", verb, a.resource(), strings.Trim(key.String(), "/")))
	return fmt.Errorf("%s: %w", request, err)
}

// isUnserved tells an unknown kind from a missing object or namespace, whose
// NotFound is a Status that names it.
func isUnserved(err error) bool {
	if meta.IsNoMatchError(err) {
		return true
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) {
		return false
	}
	details := status.Status().Details
	return details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err)
}

// isImmutable goes by the wording of the API server's validation, which has no code for it.
func isImmutable(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.Status().Details != nil && slices.ContainsFunc(status.Status().Details.Causes, func(cause metav1.StatusCause) bool {
		return strings.Contains(cause.Message, "field is immutable") || strings.Contains(cause.Message, "field cannot be")
	})
}

func statusCode(err error) int32 {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.Status().Code
	}
	return 0
}

// changedNothing reports whether a failed request certainly had no effect, and
// casts no doubt on what was known before it.
func changedNothing(err error) bool {
	code := statusCode(err)
	return errors.Is(err, podgroup.ErrNotOwned) || code >= http.StatusBadRequest && code < http.StatusInternalServerError &&
		code != http.StatusNotFound && code != http.StatusConflict && code != http.StatusRequestTimeout
}
