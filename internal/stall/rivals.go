package stall

import (
	"cmp"
	"strings"
	"time"
)

// A Rival is a gang that has never been whole, and is stalled or has given way.
type Rival struct {
	Namespace, Name string
	Created         time.Time
	HasGivenWay     bool
}

func (r Rival) compareAge(other Rival) int {
	return cmp.Or(r.Created.Compare(other.Created), strings.Compare(r.Namespace, other.Namespace), strings.Compare(r.Name, other.Name))
}

// Overtime is how long after its timeout a gang gives way. If all gave way together, they could
// deadlock again, so the oldest goes last. That holds in each namespace, whose gangs share
// a quota, and in the cluster. It is bounded, since the oldest may never fit.
func (r Rival) Overtime(timeout time.Duration, all []Rival) (overtime time.Duration) {
	turn := max(timeout, time.Minute) // the others' pods need their grace period
	if r.isOldest(all, func(other Rival) bool { return other.Namespace == r.Namespace }) {
		overtime += turn
	}
	if r.isOldest(all, func(Rival) bool { return true }) {
		overtime += turn
	}
	return overtime
}

// isOldest is false for a gang that is alone.
func (r Rival) isOldest(all []Rival, competes func(Rival) bool) (hasYounger bool) {
	for _, other := range all {
		switch order := r.compareAge(other); {
		case order > 0 && competes(other) && !other.HasGivenWay:
			return false
		case order < 0 && competes(other):
			hasYounger = true
		}
	}
	return hasYounger
}
