package podgroup

import (
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// isNil also catches a nil pointer inside an interface.
func isNil[T comparable](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || (v.Kind() == reflect.Pointer && v.IsNil())
}

// validateOwner checks that owner is an object read from the API server.
func validateOwner(owner client.Object) error {
	switch {
	case isNil(owner):
		return invalid(field.Required(field.NewPath("owner"), ""))
	case owner.GetName() == "":
		return invalid(field.Required(field.NewPath("owner", "metadata", "name"), ""))
	case owner.GetNamespace() == "":
		return invalid(field.Required(field.NewPath("owner", "metadata", "namespace"), "a group lives in its owner's namespace"))
	case owner.GetUID() == "":
		return invalid(field.Required(field.NewPath("owner", "metadata", "uid"), "ownership is by UID"))
	}
	return nil
}

func (m *Manager) kindOf(owner client.Object) (schema.GroupVersionKind, error) {
	if kind := owner.GetObjectKind().GroupVersionKind(); kind.Kind != "" && kind.Version != "" {
		return kind, nil
	}
	if m.options.Scheme != nil {
		if kind, err := apiutil.GVKForObject(owner, m.options.Scheme); err == nil {
			return kind, nil
		}
	}
	// It comes last, since one Manager may also get owners of other kinds, as through package workload.
	if !m.options.OwnerKind.Empty() {
		return m.options.OwnerKind, nil
	}
	return schema.GroupVersionKind{}, invalid(field.Required(field.NewPath("owner", "kind"),
		fmt.Sprintf("set Options.OwnerKind, or an Options.Scheme that knows %T", owner)))
}

// referenceTo returns the zero value for an owner that is not stored yet.
func (m *Manager) referenceTo(owner client.Object) (metav1.OwnerReference, error) {
	if owner.GetUID() == "" {
		return metav1.OwnerReference{}, nil
	}
	kind, err := m.kindOf(owner)
	if err != nil {
		return metav1.OwnerReference{}, err
	}
	return *metav1.NewControllerRef(owner, kind), nil
}

func groupKindOf(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// principalOwner returns the group's controller, else its first owner, else nil.
func principalOwner(group *PodGroup) *metav1.OwnerReference {
	if controller := metav1.GetControllerOfNoCopy(group); controller != nil || len(group.OwnerReferences) == 0 {
		return controller
	}
	return &group.OwnerReferences[0]
}

// isPredecessor reports whether holder is an earlier object in ours' place.
func isPredecessor(holder *metav1.OwnerReference, ours metav1.OwnerReference) bool {
	return holder != nil && holder.Name == ours.Name && groupKindOf(*holder) == groupKindOf(ours)
}

func notOwned(group *PodGroup) error {
	holder := principalOwner(group)
	if holder == nil {
		return fmt.Errorf("%w: %s exists and has no owner reference", ErrNotOwned, group.Key())
	}
	return fmt.Errorf("%w: %s belongs to %s %q (UID %s)", ErrNotOwned, group.Key(), groupKindOf(*holder), holder.Name, holder.UID)
}
