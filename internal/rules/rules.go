// Package rules checks names and values against the limits that schedulers share.
package rules

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/podgroup"
)

// Text refuses a value of the gang's field at path, unless it is empty or passes check.
func Text(path, value string, check func(string) []string) error {
	if value == "" {
		return nil
	}
	if problems := check(value); len(problems) > 0 {
		return Invalid(field.Invalid(field.NewPath(path), value, strings.Join(problems, "; ")))
	}
	return nil
}

// RolesAreDNSLabels is for schedulers that make object names from role names.
func RolesAreDNSLabels(roles []podgroup.RoleSpec) error {
	for i := range roles {
		if len(validation.IsDNS1123Label(roles[i].Name)) > 0 {
			return Text(fmt.Sprintf("roles[%d].name", i), roles[i].Name, validation.IsDNS1123Label)
		}
	}
	return nil
}

// Invalid wraps one field's error.
func Invalid(problem *field.Error) error {
	return &podgroup.InvalidError{Fields: field.ErrorList{problem}}
}

// NameOption refuses the value of a backend's option, unless it is empty or an object's name.
func NameOption(option, value string) error {
	if problems := validation.IsDNS1123Subdomain(value); value != "" && len(problems) > 0 {
		return fmt.Errorf("options.%s: %q: %s", option, value, strings.Join(problems, "; "))
	}
	return nil
}

// SchedulerName returns the name that a backend's options ask for, or else standard.
func SchedulerName(option, standard string) (string, error) {
	return cmp.Or(option, standard), NameOption("SchedulerName", option)
}
