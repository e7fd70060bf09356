// Package names checks names against Kubernetes' rules, and makes those of spare replicas' groups.
package names

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Problems returns what check finds in a name. An empty name has no problems.
func Problems(name string, check func(string) []string) []string {
	if name == "" {
		return nil
	}
	return check(name)
}

// Option refuses the value of a backend's option, unless it is empty or an object's name.
func Option(option, value string) error {
	if problems := Problems(value, validation.IsDNS1123Subdomain); len(problems) > 0 {
		return fmt.Errorf("options.%s: %q: %s", option, value, strings.Join(problems, "; "))
	}
	return nil
}
