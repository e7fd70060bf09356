package volcano

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/podsize"
	"github.com/gangkit/gangkit/podgroup"
)

func (b *backend) Prepare(group *podgroup.PodGroup) ([]podgroup.Warning, error) {
	spec := &group.Spec
	warnings := slices.Concat(warnOfTemplates(spec), contract.WarnOfSharedClaims(spec.Roles), warnOfQuotaKeys(spec.MinResources))
	if topology := spec.Topology; topology != nil && topology.Required && topology.Level == "" {
		warnings = append(warnings, podgroup.Warning{
			Reason: podgroup.WarningSchedulerLimit, Field: "topology",
			Message: "the mode is hard and names no tier; Volcano v1.13 takes tier 1, and v1.15 applies no limit",
		})
	}
	for i := range spec.Roles {
		if role := &spec.Roles[i]; role.Topology != nil && role.Subgroup != nil {
			loss := podgroup.Warning{
				Reason: podgroup.WarningIgnored, Field: fmt.Sprintf("roles[%d].topology", i), Feature: podgroup.FeatureRoleTopology,
				Message: "Volcano has no level between a gang and its subgroups",
			}
			if role.Topology.Required {
				return nil, fmt.Errorf("%w: %s", errors.ErrUnsupported, loss)
			}
			role.Topology, warnings = nil, append(warnings, loss)
		}
	}
	return warnings, contract.Name("queue", spec.Queue, validation.IsDNS1123Subdomain)
}

func warnOfTemplates(spec *podgroup.Spec) (warnings []podgroup.Warning) {
	for i := range spec.Roles {
		role := &spec.Roles[i]
		if spec.NeedsRoleMinimums && !namesTask(role) && role.MinMember > 0 && !role.Late {
			warnings = append(warnings, podgroup.Warning{
				Reason: podgroup.WarningIgnored, Field: fmt.Sprintf("roles[%d].minMember", i), Feature: podgroup.FeatureRoleMinimums,
				Message: "Volcano is not told the role of pods that vary, so other pods can take their place in the minimum",
			})
		}
		if role.Template == nil {
			continue
		}
		if role.MinMember > 0 && !role.Late && len(role.PodResources) == 0 {
			warnings = append(warnings, podgroup.Warning{
				Reason:  podgroup.WarningNoRequests,
				Field:   fmt.Sprintf("roles[%d].template", i),
				Message: "these pods request no resources, so Volcano will not place them all-or-nothing",
			})
		}
		if own := cmp.Or(role.Template.Annotations[v1beta1.PodPreemptable], role.Template.Labels[v1beta1.PodPreemptable]); own != "" && spec.Preemptible != nil {
			if may, _ := strconv.ParseBool(own); may != *spec.Preemptible {
				warnings = append(warnings, podgroup.Warning{
					Reason: podgroup.WarningIgnored, Field: fmt.Sprintf("roles[%d].template", i),
					Message: fmt.Sprintf("keeps %s as %t, in place of the gang's %t", v1beta1.PodPreemptable, may, *spec.Preemptible),
				})
			}
		}
	}
	return warnings
}

// warnOfQuotaKeys finds those that look like an extended resource, as limits.example.com/gpu does.
func warnOfQuotaKeys(total corev1.ResourceList) []podgroup.Warning {
	var mistaken []string
	for name := range total {
		key := string(name)
		if podsize.IsQuotaKey(name) && strings.Contains(key, "/") && !strings.HasPrefix(key, "count/") && !strings.HasPrefix(key, corev1.DefaultResourceRequestsPrefix) {
			mistaken = append(mistaken, key)
		}
	}
	if mistaken == nil {
		return nil
	}
	return []podgroup.Warning{{
		Reason: podgroup.WarningSchedulerLimit, Field: fmt.Sprintf("minResources[%s]", slices.Min(mistaken)),
		Message: "Volcano takes this quota key for a resource of nodes, and so will never admit the gang",
	}}
}
