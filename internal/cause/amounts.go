package cause

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// dumpedQuantity is a resource.Quantity that was printed by value: {{unscaled scale} {big} cached format}.
var dumpedQuantity = regexp.MustCompile(`([^\s\[]+):\{\{(-?\d{1,18}) (-?\d{1,2})\} \{<nil>\} \S* (\w*)\}`)

// DumpedAmounts reads a ResourceList that was printed with %v, as coscheduling and Volcano
// print theirs. It leaves out an amount that is too large for an int64, which prints as an address.
func DumpedAmounts(dump string) corev1.ResourceList {
	amounts := corev1.ResourceList{}
	for _, match := range dumpedQuantity.FindAllStringSubmatch(dump, -1) {
		exact, err := resource.ParseQuantity(match[2] + "e" + match[3])
		if err != nil {
			continue
		}
		// Adding drops the cached text, so that the amount prints in its own format.
		exact.Add(resource.Quantity{})
		exact.Format = resource.Format(match[4])
		if exact.Format == "" {
			exact.Format = resource.DecimalSI
		}
		amounts[corev1.ResourceName(match[1])] = exact
	}
	return amounts
}
