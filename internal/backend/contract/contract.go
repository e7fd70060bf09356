// Package contract holds the rules of [podgroup.Backend] that every backend follows alike.
package contract

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
)

// Accept returns why a backend must refuse to write a group, or nil.
func Accept(backend podgroup.Description, group *podgroup.PodGroup) error {
	switch {
	case group == nil:
		return Invalid(field.Required(field.NewPath("group"), ""))
	case group.Name == "":
		return Invalid(field.Required(field.NewPath("metadata", "name"), ""))
	case group.Spec.MinMember < 1:
		return Invalid(field.Invalid(field.NewPath("spec", "minMember"), group.Spec.MinMember, "must be at least 1"))
	}
	return backend.Supports(&group.Spec)
}

// Delays is a backend's DelayPodCreation.
func Delays(backend podgroup.Description, group *podgroup.PodGroup) bool {
	if group == nil {
		return true
	}
	admitted := group.Status.State == podgroup.StateAdmitted || group.Status.State == podgroup.StateScheduled
	return !admitted && backend.Has(podgroup.FeatureAdmission)
}

// KeepsListedRoles refuses an update after which a role's pods would name nothing.
func KeepsListedRoles(stored, next *podgroup.Spec) error {
	before := map[string]*podgroup.Subgroup{}
	for _, role := range stored.Roles {
		if len(role.SubgroupIndexes) > 0 {
			before[role.Name] = role.Subgroup
		}
	}
	for i, role := range next.Roles {
		was := before[role.Name]
		if was != nil && role.Replicas > 0 && (len(role.SubgroupIndexes) == 0 || role.Subgroup == nil || role.Subgroup.Name != was.Name || role.Subgroup.IndexLabel != was.IndexLabel) {
			return fmt.Errorf("%w: roles[%d].subgroup: a role that lists its replicas must go on doing so, with the same name and index label", podgroup.ErrImmutable, i)
		}
	}
	return nil
}

// Name refuses the name in the gang's field at path, unless it is empty or passes check.
func Name(path, name string, check func(string) []string) error {
	if problems := names.Problems(name, check); len(problems) > 0 {
		return Invalid(field.Invalid(field.NewPath(path), name, strings.Join(problems, "; ")))
	}
	return nil
}

// RolesAreDNSLabels is for schedulers that make object names from role names.
func RolesAreDNSLabels(roles []podgroup.RoleSpec) error {
	for i := range roles {
		if len(names.Problems(roles[i].Name, validation.IsDNS1123Label)) > 0 {
			return Name(fmt.Sprintf("roles[%d].name", i), roles[i].Name, validation.IsDNS1123Label)
		}
	}
	return nil
}

// Invalid wraps one field's error.
func Invalid(problem *field.Error) error {
	return &podgroup.InvalidError{Fields: field.ErrorList{problem}}
}

// Located gives each field of an invalid gang the path that locate returns. Any other error stays as it is.
func Located(err error, locate func(path string) string) error {
	invalid, ok := errors.AsType[*podgroup.InvalidError](err)
	if !ok {
		return err
	}
	located := &podgroup.InvalidError{}
	for _, problem := range invalid.Fields {
		moved := *problem
		moved.Field = locate(problem.Field)
		located.Fields = append(located.Fields, &moved)
	}
	return located
}

// WarnOfSharedClaims is for a scheduler that places a gang's pods one after another. The second
// pod finds a claim that the first is being given, and waits for it for ever.
func WarnOfSharedClaims(roles []podgroup.RoleSpec) (warnings []podgroup.Warning) {
	var users map[string]int32
	for i, role := range roles {
		if role.Template == nil || role.Late || role.MinMember == 0 {
			continue
		}
		for j, claim := range role.Template.Spec.ResourceClaims {
			if claim.ResourceClaimName == nil {
				continue
			}
			if users == nil {
				users = map[string]int32{}
			}
			if users[*claim.ResourceClaimName] += role.MinMember; users[*claim.ResourceClaimName] > 1 {
				warnings = append(warnings, podgroup.Warning{
					Reason: podgroup.WarningSchedulerLimit, Field: fmt.Sprintf("roles[%d].template.spec.resourceClaims[%d]", i, j),
					Message: "the scheduler never places a gang whose pods share a claim that is not allocated yet; use a claim template, or let a pod outside the gang use the claim first",
				})
			}
		}
	}
	return warnings
}
