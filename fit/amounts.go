package fit

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gangkit/gangkit/internal/podsize"
)

// amounts are counted as schedulers count them: CPU in thousandths, and all else in whole units.
// Sums stop at the largest int64, so that an absurd request cannot wrap around and fit.
type amounts map[corev1.ResourceName]int64

func amountsOf(list corev1.ResourceList) amounts {
	all := make(amounts, len(list))
	for name, quantity := range list {
		all[name] = amountOf(name, quantity)
	}
	return all
}

func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	switch {
	case quantity.Sign() <= 0:
		return 0
	case !podsize.InRange(name, quantity):
		return math.MaxInt64
	case name == corev1.ResourceCPU:
		return quantity.MilliValue()
	default:
		return quantity.Value()
	}
}

func quantityOf(name corev1.ResourceName, amount int64) resource.Quantity {
	inBytes := name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case inBytes && amount%(1<<10) == 0 && amount%1e9 != 0:
		return *resource.NewQuantity(amount, resource.BinarySI)
	default:
		return *resource.NewQuantity(amount, resource.DecimalSI)
	}
}

func format(name corev1.ResourceName, amount int64) string {
	return new(quantityOf(name, amount)).String()
}

func plus(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

func times(amount, count int64) int64 {
	if count > 0 && amount > math.MaxInt64/count {
		return math.MaxInt64
	}
	return amount * count
}
