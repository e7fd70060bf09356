package podsize

import (
	"fmt"
	"math"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Limit is the amount at which schedulers overflow. They count in an int64:
// memory in bytes, everything else in thousandths.
func Limit(name corev1.ResourceName) float64 {
	if name == corev1.ResourceMemory {
		return math.MaxInt64
	}
	return math.MaxInt64 / 1000
}

// InRange reports whether an amount is at least zero and below [Limit]. It uses a
// float because an exact comparison with 1e999999999 would take hours.
func InRange(name corev1.ResourceName, amount resource.Quantity) bool {
	return amount.IsZero() || (amount.Sign() > 0 && amount.AsApproximateFloat64() < Limit(name))
}

const maxQuantityLength = 64

var longExponent = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)

// CheckText refuses an amount such as 1e-999999999, which would take hours to parse.
func CheckText(amount string) error {
	if len(amount) > maxQuantityLength || longExponent.MatchString(amount) {
		return fmt.Errorf("a quantity is limited to %d characters and an exponent of two digits", maxQuantityLength)
	}
	return nil
}

// Parse reads an amount that passes [CheckText].
func Parse(amount string) (resource.Quantity, error) {
	if err := CheckText(amount); err != nil {
		return resource.Quantity{}, err
	}
	return resource.ParseQuantity(amount)
}

// Rounded returns a copy of amount, rounded up to thousandths as the API server does.
func Rounded(amount resource.Quantity) resource.Quantity {
	if amount.IsZero() {
		// A zero can carry any exponent, and adding rescales to it.
		return resource.Quantity{Format: resource.DecimalSI}
	}
	amount = amount.DeepCopy()
	amount.RoundUp(resource.Milli)
	return amount
}

// AddTimes adds count times each amount of pod to total.
func AddTimes(total, pod corev1.ResourceList, count int32) {
	if count == 0 {
		return
	}
	for name, amount := range pod {
		amount = amount.DeepCopy()
		amount.Mul(int64(count)) // moves to arbitrary precision if an int64 is too small
		sum := total[name]
		sum.Add(amount)
		total[name] = sum
	}
}
