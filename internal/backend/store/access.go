package store

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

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
		return apierrors.NewForbidden(a.resource(), "", fmt.Errorf("missing the RBAC permission to %s", strings.Join(denied, ", ")))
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
