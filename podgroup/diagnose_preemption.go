package podgroup

import (
	"slices"
	"strings"
)

// obstacleToPreemption returns a warning for a gang with a priority class that waits for room.
// The class's value is not known: reading it would need another RBAC permission.
func obstacleToPreemption(backend Description, spec *Spec, status Status) (_ Warning, found bool) {
	hasClass := spec.PriorityClassName != "" || slices.ContainsFunc(spec.Roles, func(role RoleSpec) bool {
		return role.Template != nil && role.Template.Spec.PriorityClassName != ""
	})
	if !hasClass || !slices.Contains([]Reason{ReasonOverCapacity, ReasonAwaitingAdmission, ReasonUnschedulable}, status.Reason) {
		return Warning{}, false
	}
	var needs []string
	// A scheduler with admission checks the total only then.
	if len(spec.MinResources) > 0 && (status.State == StatePending || !backend.Has(FeatureAdmission)) {
		needs = append(needs, "omitResources must be set, since the scheduler preempts nothing when minResources does not fit")
	}
	if backend.PreemptionNeeds != "" {
		needs = append(needs, backend.PreemptionNeeds)
	}
	return Warning{
		Reason: WarningNoPreemption, Field: "priorityClassName", Message: "to preempt other pods, " + strings.Join(needs, ", and "),
	}, len(needs) > 0
}
