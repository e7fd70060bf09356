// Package testjob makes the owners, templates and amounts that tests need.
package testjob

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// New returns a stored job in the namespace "ml".
func New(name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name, UID: types.UID("uid-" + name)},
	}
}

// Amounts returns a list from names and quantities in turn.
func Amounts(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

// Template returns a template of one container that requests [Amounts].
func Template(requests ...string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "main", Image: "main", Resources: corev1.ResourceRequirements{Requests: Amounts(requests...)},
	}}}}
}

// Role returns a role with a [Template].
func Role(name string, replicas int32, requests ...string) podgroup.Role {
	return podgroup.Role{Name: name, Replicas: replicas, Template: Template(requests...)}
}

// Gang returns a gang of the roles.
func Gang(roles ...podgroup.Role) podgroup.Gang { return podgroup.Gang{Roles: roles} }

// Plan returns the plan for a job named "mnist" on a backend, and panics on an error.
func Plan(backend podgroup.Backend, gang podgroup.Gang) podgroup.Plan {
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		panic(err)
	}
	plan, err := gangs.Plan(context.Background(), New("mnist"), gang)
	if err != nil {
		panic(err)
	}
	return plan
}

// Reconcile is the Manager's, for a job that has no pods. It returns a refusal as the error.
func Reconcile(ctx context.Context, gangs *podgroup.Manager, owner client.Object, gang podgroup.Gang, options ...podgroup.EnsureOption) (podgroup.Result, error) {
	result, err := gangs.Reconcile(ctx, owner, gang, podgroup.PodsOf([]corev1.Pod{}, "role"), options...)
	return result, cmp.Or(err, result.Refusal)
}
