package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gangkit/gangkit/internal/cause"
)

// A ceiling is one resource of a queue or a quota.
type ceiling struct {
	kind, name string
	// key is as the queue or quota has it, and resource as a pod has it.
	key, resource corev1.ResourceName
	// whole is all that the unbound pods need, and needed is the part that used does not include yet.
	whole, needed, used, hard int64
}

func (r *Report) checkQueues(gang demand, queues []Queue) {
	for _, queue := range queues {
		for _, name := range slices.Sorted(maps.Keys(queue.Hard)) {
			needed := gang.least(func(r *role) int64 { return r.requests[name] })
			r.checkCeiling("queue", ceiling{"Queue", queue.Name, name, name, needed, needed, amountOf(name, queue.Used[name]), amountOf(name, queue.Hard[name])})
		}
	}
}

// checkQuotas counts only pods that have yet to be created: a quota acts when a pod is.
func (r *Report) checkQuotas(gang demand, quotas []corev1.ResourceQuota, mayBeDefaulted bool) {
	toCreate := gang.toCreate()
	for _, quota := range quotas {
		if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			r.skip(fmt.Sprintf("quota %q, which has scopes", quota.Name))
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			if !mayBeDefaulted {
				r.checkUnstated(toCreate, quota.Name, key)
			}
			name, perPod := chargeFor(key)
			r.checkCeiling("quota", ceiling{
				"ResourceQuota", quota.Name, key, name, gang.least(perPod), toCreate.least(perPod), amountOf(name, quota.Status.Used[key]), amountOf(name, quota.Spec.Hard[key]),
			})
		}
	}
}

// checkUnstated finds pods that a quota refuses whatever is left of it, since a container does not state what it limits.
func (r *Report) checkUnstated(toCreate demand, quota string, key corev1.ResourceName) {
	name, _ := chargeFor(key)
	if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
		return
	}
	isLimit := strings.HasPrefix(string(key), "limits.")
	omits := func(container corev1.Container) bool {
		_, hasLimit := container.Resources.Limits[name]
		_, hasRequest := container.Resources.Requests[name]
		return !hasLimit && (isLimit || !hasRequest)
	}
	for _, role := range toCreate.roles {
		if role.needed == 0 || role.existing.Live > 0 || role.Template == nil || role.Template.Spec.Resources != nil {
			continue
		}
		if slices.ContainsFunc(slices.Concat(role.Template.Spec.InitContainers, role.Template.Spec.Containers), omits) {
			r.conclude(Never, cause.Sentence(fmt.Sprintf("Quota %q refuses every %s, since a container states no %s", quota, podOf(role), key)),
				"State it in every container, or give the namespace a LimitRange with a default.")
		}
	}
}

// chargeFor returns what a pod is charged under a quota's key.
func chargeFor(key corev1.ResourceName) (name corev1.ResourceName, perPod func(*role) int64) {
	prefix, rest, _ := strings.Cut(string(key), ".")
	switch name = corev1.ResourceName(rest); {
	case key == corev1.ResourceLimitsCPU, key == corev1.ResourceLimitsMemory, key == corev1.ResourceLimitsEphemeralStorage:
		return name, func(r *role) int64 {
			if r.Template == nil {
				return 0
			}
			return amountOf(name, resourcehelper.PodLimits(&corev1.Pod{Spec: r.Template.Spec}, resourcehelper.PodResourcesOptions{})[name])
		}
	case key == "count/pods":
		name = corev1.ResourcePods
	case prefix == "requests":
	case strings.Contains(string(key), "/"): // an extended resource counts only after "requests."
		return key, func(*role) int64 { return 0 }
	default:
		name = key
	}
	return name, func(r *role) int64 { return r.requests[name] }
}

func (r *Report) checkCeiling(noun string, c ceiling) {
	if c.whole == 0 {
		return
	}
	r.Limits = append(r.Limits, Limit{c.kind, c.name, c.key, quantityOf(c.resource, c.needed), quantityOf(c.resource, c.used), quantityOf(c.resource, c.hard)})
	hard := format(c.resource, c.hard)
	switch {
	case c.needed == 0:
	case c.whole > c.hard:
		r.conclude(Never, cause.Sentence(fmt.Sprintf("The gang needs %s %s, and %s %q allows %s, with %s in use", format(c.resource, c.whole), c.key, noun, c.name, hard, format(c.resource, c.used))),
			fmt.Sprintf("Make the gang smaller, or raise the %s's limit.", noun))
	case plus(c.needed, c.used) > c.hard:
		r.conclude(NotNow, cause.Sentence(fmt.Sprintf("Too little is left in %s %q", noun, c.name), cause.Usage(string(c.key), format(c.resource, c.needed), format(c.resource, c.used), hard)),
			fmt.Sprintf("Wait for other pods under this %s to end, or raise its limit.", noun))
	}
}
