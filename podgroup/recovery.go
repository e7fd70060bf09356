package podgroup

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Recovery says how long a gang may be stalled before it gives way. A zero time means never.
//
// A gang is stalled when it holds nodes, quota or a reservation, lacks pods that it needs by now, and comes no
// further. One that only waits for room is not. Nor is one that has lost no pod since it was whole, as when it grows.
//
// Once the time is up, [Result.GiveWay] is true until the operator has deleted the gang's unfinished pods. Pod creation
// is then delayed for a back-off. That starts at the shortest of these times, but from 10 seconds to a minute, and
// doubles with each attempt up to 16 times as long. It lasts longer while an older gang of the namespace is stalled.
//
// The clock and the attempts are stored on the PodGroup, which costs a write when the gang becomes whole.
// Without [FeatureStorage], or with [CreateOnly], they are lost when the operator restarts.
// A gang that already has bound pods and no such record is taken to be whole as it is, since it may be growing.
// One whose edit is refused is not judged at all.
// With [CountsOf], only missing pods stall a gang, and unbound ones do not.
type Recovery struct {
	// Creation is for a gang that has no bound pod, and whose pods are not all created.
	Creation time.Duration
	// Start is for one that has bound pods, and has never been whole. Of several gangs that have never
	// been whole the oldest gives way last, at most two such times or two minutes later.
	Start time.Duration
	// Repair is for one that was whole, and has lost pods.
	Repair time.Duration
}

// DefaultRecovery returns the times of gangkit's controller. They are longer where more is lost.
func DefaultRecovery() Recovery {
	return Recovery{Creation: time.Minute, Start: 5 * time.Minute, Repair: 30 * time.Minute}
}

// RecoveryAfter returns one time for every stall.
func RecoveryAfter(timeout time.Duration) Recovery {
	return Recovery{Creation: timeout, Start: timeout, Repair: timeout}
}

// shortest is zero if recovery is off.
func (r Recovery) shortest() time.Duration { return sooner(r.Creation, sooner(r.Start, r.Repair)) }

func (v *validator) recovery(r Recovery) {
	check := func(name string, timeout time.Duration) {
		if timeout < 0 {
			v.add(field.Invalid(field.NewPath("recovery", name), timeout.String(), "must not be negative"))
		}
	}
	check("creation", r.Creation)
	check("start", r.Start)
	check("repair", r.Repair)
}
