// Package podsize computes what the scheduler will count for a pod that does
// not exist yet. The sum is Kubernetes' own; this package adds the defaults that
// a 1.37 API server applies to Pods but not to templates.
package podsize

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Defaults is what admission plugins add to a pod.
type Defaults struct {
	// ContainerRequests are the namespace's LimitRange default requests.
	ContainerRequests corev1.ResourceList
	// Overhead is that of the pod's RuntimeClass.
	Overhead corev1.ResourceList
}

// Requests returns the pod's effective requests, without zero amounts. It leaves
// spec unchanged. Every quantity in spec must be [InRange].
func Requests(spec *corev1.PodSpec, defaults Defaults) corev1.ResourceList {
	pod := corev1.Pod{Spec: corev1.PodSpec{
		Containers:     defaultedContainers(spec.Containers, defaults.ContainerRequests),
		InitContainers: defaultedContainers(spec.InitContainers, defaults.ContainerRequests),
		Overhead:       completed(spec.Overhead, defaults.Overhead),
	}}
	if spec.Resources != nil {
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: podLevelRequests(&pod, spec.Resources)}
	}
	requests := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
	maps.DeleteFunc(requests, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
	return requests
}

// ExceedsContainers reports whether a pod asks for more as a whole than its containers do.
func ExceedsContainers(spec *corev1.PodSpec) bool {
	if spec.Resources == nil {
		return false
	}
	containersOnly := *spec
	containersOnly.Resources = nil
	return !equality.Semantic.DeepEqual(Requests(spec, Defaults{}), Requests(&containersOnly, Defaults{}))
}

// defaultedContainers fills missing requests from the container's own limits
// first: the server does that while decoding, before a LimitRange is applied.
func defaultedContainers(containers []corev1.Container, limitRange corev1.ResourceList) []corev1.Container {
	needsDefaults := func(c corev1.Container) bool {
		return !isComplete(c.Resources.Requests, c.Resources.Limits, limitRange)
	}
	if !slices.ContainsFunc(containers, needsDefaults) {
		return containers // copying them would take a quarter of an unchanged job's time
	}
	containers = slices.Clone(containers)
	for i := range containers {
		resources := &containers[i].Resources
		resources.Requests = completed(resources.Requests, resources.Limits, limitRange)
	}
	return containers
}

// podLevelRequests lets a pod-level limit stand in for a missing request. For CPU
// and memory it does so only if no container asks for the resource.
func podLevelRequests(pod *corev1.Pod, podLevel *corev1.ResourceRequirements) corev1.ResourceList {
	limits := maps.Clone(podLevel.Limits)
	for name := range resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			delete(limits, name)
		}
	}
	return completed(podLevel.Requests, limits)
}

// isComplete reports whether [completed] would return a copy of list.
func isComplete(list corev1.ResourceList, fallbacks ...corev1.ResourceList) bool {
	for _, fallback := range fallbacks {
		for name := range fallback {
			if _, found := list[name]; !found {
				return false
			}
		}
	}
	for _, amount := range list {
		if amount.IsZero() || !amount.RoundUp(resource.Milli) {
			return false
		}
	}
	return true
}

// completed returns a new list that takes each resource from the first of the
// lists that names it, rounded as the server stores it.
func completed(lists ...corev1.ResourceList) corev1.ResourceList {
	var result corev1.ResourceList
	for _, list := range lists {
		for name, amount := range list {
			if _, found := result[name]; found {
				continue
			}
			if result == nil {
				result = corev1.ResourceList{}
			}
			result[name] = Rounded(amount)
		}
	}
	return result
}
