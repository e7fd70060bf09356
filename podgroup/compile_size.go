package podgroup

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/podsize"
)

// lookupTimeout bounds a read from a cache that cannot sync, which otherwise blocks.
const lookupTimeout = 30 * time.Second

// sizePods fills in the requests of one pod of each role. lookups may be nil.
func sizePods(ctx context.Context, lookups client.Reader, namespace string, roles []Role, spec *Spec) error {
	var defaults podsize.Defaults
	if lookups != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		requests, err := podsize.LimitRangeRequests(ctx, lookups, namespace)
		if err != nil {
			return lookupFailed("list limitranges in "+namespace, err)
		}
		defaults.ContainerRequests = requests
	}
	for i := range roles {
		requests, err := templateRequests(ctx, lookups, &roles[i], defaults)
		if err != nil {
			return lookupFailed(templatePath(i).Child("spec", "runtimeClassName").String(), err)
		}
		requests = overlaid(requests, roles[i].PodResources)
		if extra := overlaid(nil, roles[i].ExtraResources); len(extra) > 0 {
			podsize.AddTimes(extra, requests, 1)
			requests = extra
		}
		spec.Roles[i].PodResources = requests
	}
	return nil
}

func templateRequests(ctx context.Context, lookups client.Reader, role *Role, defaults podsize.Defaults) (corev1.ResourceList, error) {
	if role.Template == nil || role.Replicas == 0 {
		return nil, nil
	}
	if class := ptr.Deref(role.Template.Spec.RuntimeClassName, ""); lookups != nil && class != "" {
		overhead, err := podsize.RuntimeClassOverhead(ctx, lookups, class)
		if err != nil {
			return nil, err
		}
		defaults.Overhead = overhead
	}
	return podsize.Requests(&role.Template.Spec, defaults), nil
}

// warnOfUnknownOverhead is for a scheduler that gives up a gang's room when a pod is larger than its placeholder.
func (m *Manager) warnOfUnknownOverhead(roles []Role) (warnings []Warning) {
	if !m.description.UsesPlaceholders || m.options.Lookups != nil {
		return nil
	}
	for i, role := range roles {
		if t := role.Template; t != nil && ptr.Deref(t.Spec.RuntimeClassName, "") != "" && len(t.Spec.Overhead)+len(role.ExtraResources) == 0 {
			warnings = append(warnings, Warning{
				Reason: WarningSchedulerLimit, Field: templatePath(i).Child("spec", "runtimeClassName").String(),
				Message: "its overhead is not counted without Options.Lookups; a pod that is larger than its placeholder loses the capacity reserved for it",
			})
		}
	}
	return warnings
}

func lookupFailed(what string, err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return errors.New(what + ": " + err.Error()) // not wrapped: callers ignore NotFound
	case apierrors.IsTimeout(err):
		return fmt.Errorf("%w: %s: the cache has not synced, and needs the RBAC permissions to list and watch: %w", ErrUnavailable, what, err)
	default:
		return fmt.Errorf("%s: %w", what, err)
	}
}

// overlaid sets each of the explicit amounts in list, where zero removes one.
func overlaid(list, explicit corev1.ResourceList) corev1.ResourceList {
	if list == nil && len(explicit) > 0 {
		list = corev1.ResourceList{}
	}
	for name, amount := range explicit {
		if amount.IsZero() {
			delete(list, name)
		} else {
			list[name] = podsize.Rounded(amount)
		}
	}
	return list
}

// total adds up the pods in the roles' shares, and the deferred ones.
func total(roles []RoleSpec) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for i := range roles {
		podsize.AddTimes(sum, roles[i].PodResources, roles[i].MinMember+roles[i].Deferred)
	}
	return sum
}

func validateTotal(sum corev1.ResourceList) error {
	var errs field.ErrorList
	for name, amount := range sum {
		if !podsize.InRange(name, amount) {
			errs = append(errs, field.Invalid(field.NewPath("roles"), field.OmitValueType{},
				fmt.Sprintf("the total of %s must be below %.2g", name, podsize.Limit(name))))
		}
	}
	return invalid(errs...)
}
