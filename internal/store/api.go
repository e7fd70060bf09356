package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// Every scheduler calls its kind the same.
const (
	kindName     = "PodGroup"
	resourceName = "podgroups"
)

const fieldOwner = client.FieldOwner("gangkit")

func verbs() []string { return []string{"list", "watch", "create", "patch", "delete"} }

var errNoCluster = fmt.Errorf("%w: the backend was made without a cluster", errors.ErrUnsupported)

// api makes the requests for one group resource, and gives their errors meaning.
type api struct {
	cluster podgroup.Cluster
	version schema.GroupVersion
	refusal func(message string) podgroup.Reason
}

func (a api) resource() schema.GroupResource {
	return schema.GroupResource{Group: a.version.Group, Resource: resourceName}
}

func (a api) newObject(key types.NamespacedName) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(a.version.WithKind(kindName))
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return object
}

// read gets a group past the cache, or nil. It lists, because a list's resource
// version also dates an absence.
func (a api) read(ctx context.Context, key types.NamespacedName) (_ *unstructured.Unstructured, asOf string, _ error) {
	list, err := a.list(ctx, key, client.MatchingFields{metav1.ObjectNameField: key.Name})
	if err != nil {
		return nil, "", err
	}
	if len(list.Items) == 0 {
		return nil, list.GetResourceVersion(), nil
	}
	return &list.Items[0], list.Items[0].GetResourceVersion(), nil
}

func (a api) list(ctx context.Context, key types.NamespacedName, option client.ListOption) (*unstructured.UnstructuredList, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(a.version.WithKind(kindName + "List"))
	return list, a.wrap("list", key, a.cluster.GetAPIReader().List(ctx, list, client.InNamespace(key.Namespace), option))
}

func (a api) check(ctx context.Context, namespace string) error {
	if a.cluster == nil {
		return errNoCluster
	}
	scope := types.NamespacedName{Namespace: namespace}
	kind := a.version.WithKind(kindName)
	if _, err := a.cluster.GetClient().RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err != nil {
		return a.wrap("discover", scope, err)
	}
	var denied []string
	for _, verb := range verbs() {
		allowed, err := a.mayI(ctx, verb, namespace)
		if err != nil {
			return a.wrap("review access to", scope, err)
		}
		if !allowed {
			denied = append(denied, verb)
		}
	}
	if len(denied) > 0 {
		return apierrors.NewForbidden(a.resource(), "", fmt.Errorf("missing the right to %s", strings.Join(denied, ", ")))
	}
	return nil
}

func (a api) mayI(ctx context.Context, verb, namespace string) (bool, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: a.version.Group, Resource: resourceName,
		}},
	})
	if err != nil {
		return false, err
	}
	review := &unstructured.Unstructured{Object: content}
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
	if err := a.cluster.GetClient().Create(ctx, review); err != nil {
		return false, err
	}
	allowed, _, err := unstructured.NestedBool(review.Object, "status", "allowed")
	return allowed, err
}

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
