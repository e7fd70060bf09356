// Package names checks names against Kubernetes' rules, and makes those of a gang's further groups.
package names

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Problems returns what check finds in a name. An empty name has no problems. check must
// allow every DNS label.
func Problems(name string, check func(string) []string) []string {
	if name == "" || isDNSLabel(name) {
		return nil
	}
	return check(name)
}

// isDNSLabel spares nearly all names the slow patterns that say what is wrong. With them, an
// unchanged reconcile costs more than one that is written by hand.
func isDNSLabel(name string) bool {
	for i, c := range []byte(name) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && (c != '-' || i == 0 || i == len(name)-1) {
			return false
		}
	}
	return len(name) <= validation.DNS1123LabelMaxLength
}

// Option refuses the value of a backend's option, unless it is empty or an object's name.
func Option(option, value string) error {
	if problems := Problems(value, validation.IsDNS1123Subdomain); len(problems) > 0 {
		return fmt.Errorf("options.%s: %q: %s", option, value, strings.Join(problems, "; "))
	}
	return nil
}
