package stall

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A Rival is a gang that has never been whole, and is stalled or has given way.
type Rival struct {
	Namespace, Name string
	Created         time.Time
	// Due is when its timeout ends. It is zero for one that has given way.
	Due time.Time
}

// Rivals decide who gives way first. If all did so together, they could deadlock again.
type Rivals struct {
	own    Rival
	others []Rival
	// turn is the time that the others get to leave.
	turn time.Duration
}

// Among leaves out those that are not due within a turn, so that no tenant's long timeout changes the order of others.
func (r Rival) Among(all []Rival, timeout time.Duration, now time.Time) Rivals {
	turn := max(timeout, time.Minute) // their pods need their grace period
	isRemote := func(other Rival) bool { return other.Due.After(now.Add(turn)) }
	return Rivals{own: r, others: slices.DeleteFunc(all, isRemote), turn: turn}
}

// Overtime is how long after its timeout a gang gives way. The oldest goes last, in each namespace, whose
// gangs share a quota, and in the cluster. That is bounded, since the oldest may never fit.
func (r Rivals) Overtime() (overtime time.Duration) {
	for _, competes := range []func(Rival) bool{r.isNeighbour, func(Rival) bool { return true }} {
		if r.hasYounger(competes) && !r.hasStalledElder(competes) {
			overtime += r.turn
		}
	}
	return overtime
}

// LongerBackOff keeps a gang away while an older one of its namespace may need the room of several. They
// leave at different times, and the first would else be back before the last has gone.
func (r Rivals) LongerBackOff() time.Duration {
	if r.hasStalledElder(r.isNeighbour) {
		return r.turn
	}
	return 0
}

func (r Rivals) isNeighbour(other Rival) bool { return other.Namespace == r.own.Namespace }

func (r Rivals) hasYounger(competes func(Rival) bool) bool {
	return slices.ContainsFunc(r.others, func(other Rival) bool { return competes(other) && r.own.isOlderThan(other) })
}

func (r Rivals) hasStalledElder(competes func(Rival) bool) bool {
	return slices.ContainsFunc(r.others, func(other Rival) bool { return competes(other) && other.isOlderThan(r.own) && !other.Due.IsZero() })
}

func (r Rival) isOlderThan(other Rival) bool {
	return cmp.Or(r.Created.Compare(other.Created), strings.Compare(r.Namespace, other.Namespace), strings.Compare(r.Name, other.Name)) < 0
}
