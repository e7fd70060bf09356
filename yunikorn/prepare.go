package yunikorn

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/podgroup"
)

func (*backend) Prepare(group *podgroup.PodGroup) (warnings []podgroup.Warning, _ error) {
	spec := &group.Spec
	for i, role := range spec.Roles {
		if len(contract.IsName(role.Name)) > 0 {
			return nil, contract.Name(fmt.Sprintf("roles[%d].name", i), role.Name, validation.IsDNS1123Subdomain)
		}
		if role.MinMember+role.Deferred > 0 && role.Template == nil && role.PodResources == nil {
			return nil, contract.Invalid(field.Required(field.NewPath("roles").Index(i).Child("podResources"), "YuniKorn sizes placeholders by the pod"))
		}
		if role.MinMember+role.Deferred > 0 && role.Template != nil && len(role.Template.Spec.ResourceClaims) > 0 {
			warnings = append(warnings, podgroup.Warning{
				Reason: podgroup.WarningSchedulerLimit, Field: fmt.Sprintf("roles[%d].template.spec.resourceClaims", i),
				Message: "placeholders reserve no claimed devices, so some pods may start without the others",
			})
		}
	}
	own := &prepared{taskGroups: group.Annotations[taskGroupsAnnotation], parameters: group.Annotations[parametersAnnotation]}
	spec.Extensions = append(slices.Clip(spec.Extensions), own)
	if timeout, given := parameter(own.parameters, timeoutParameter); given && spec.ScheduleTimeout > 0 && timeout != fmt.Sprint(int64(spec.ScheduleTimeout/time.Second)) {
		warnings = append(warnings, podgroup.Warning{
			Reason: podgroup.WarningIgnored, Field: "scheduleTimeout", Message: "has no effect: the job's own " + parametersAnnotation + " has another",
		})
	}
	return append(warnings, checkPlaceholderNames(spec)...), contract.Name("queue", spec.Queue, validation.IsValidLabelValue)
}

// checkPlaceholderNames finds a name that the API server would refuse. YuniKorn then schedules
// the pods singly, whatever the gang's style.
func checkPlaceholderNames(spec *podgroup.Spec) []podgroup.Warning {
	id := spec.RunID
	if extension.Any[Application](spec.Extensions) {
		id = applicationOf(spec).ID
	}
	invalid := func(path, value string) []podgroup.Warning {
		return []podgroup.Warning{{
			Reason: podgroup.WarningInvalid, Field: path,
			Message: fmt.Sprintf("%.100q gives YuniKorn's placeholder pods an invalid name; use only lower-case letters, digits and hyphens", value),
		}}
	}
	fits := func(part string, length int) bool {
		return len(contract.IsName("tg-"+part[:min(len(part), length)]+"-x")) == 0
	}
	if !fits(id, 28) {
		return invalid("runID", id)
	}
	for i, role := range spec.Roles {
		if strings.Contains(role.Name, ".") && !fits(role.Name, 20) {
			return invalid(fmt.Sprintf("roles[%d].name", i), role.Name)
		}
	}
	return nil
}
