// Package stall follows a gang that holds room and is below its minimum: since when, when it gives
// way, and how long it then waits. It does no I/O and reads no clock.
package stall

import (
	"encoding/json"
	"time"
)

const (
	// Settling is how long a gang must come no further to count as stalled. Every start and every
	// replacement is below its minimum for a moment, and should cost no write and no event.
	Settling = 5 * time.Second
	// IdleReservation is how long room is kept for a gang whose pods cannot be created.
	IdleReservation = time.Minute

	shortestBackOff = 10 * time.Second
	firstBackOff    = time.Minute
	doublings       = 4
	// LongestBackOff is the ceiling.
	LongestBackOff = firstBackOff << doublings
)

// A Record is what a gang's pods cannot tell of its past. Clusters store it, so a field can only be added.
type Record struct {
	// Whole is the number of bound pods that last made the gang whole, or zero.
	Whole int32 `json:"whole,omitempty"`
	// Succeeded is the number that had succeeded by then. Those that succeed later are not lost.
	Succeeded int32 `json:"succeeded,omitempty"`
	// Since is when the gang fell short, or last came further. Progress is how far.
	Since    time.Time `json:"since,omitzero"`
	Progress int64     `json:"progress,omitempty"`
	// Attempts is how often it has given way since it was last whole.
	Attempts int32 `json:"attempts,omitempty"`
	// GaveWay is set until the back-off is over. Retry is the end of that, and is set once the pods are gone.
	GaveWay time.Time `json:"gaveWay,omitzero"`
	Retry   time.Time `json:"retry,omitzero"`
}

// Parse takes text that is no record for an empty one, which ends no pod.
func Parse(text string) Record {
	var r Record
	if json.Unmarshal([]byte(text), &r) != nil {
		return Record{}
	}
	return r
}

func (r Record) String() string {
	text, _ := json.Marshal(r) // it has only plain data
	return string(text)
}

// Facts are a gang as it is now.
type Facts struct {
	Now time.Time
	// IsScheduled is set if every pod that it needs by now is bound. AwaitsStage is set if it will need more.
	IsScheduled, AwaitsStage bool
	// LacksPods is set if some that it needs by now do not exist.
	LacksPods bool
	// Needed is the number of its pods that run together.
	Needed                 int32
	Live, Bound, Succeeded int32
	// ToEnd is the number of live pods from before it gave way.
	ToEnd int32
	// PodsAreLeaving is set while a terminating pod is within its grace period.
	PodsAreLeaving bool
	// Reserves is set if the scheduler has admitted it, and keeps room for what is admitted.
	Reserves bool
}

// Next returns the record for new facts. backOff is used if the pods of a gang that gave way have just gone.
func (r Record) Next(f Facts, backOff time.Duration) Record {
	switch {
	case r.HasGivenWay():
		return r.backingOff(f, backOff)
	case f.IsScheduled:
		return r.scheduled(f)
	default:
		return r.short(f)
	}
}

func (r Record) scheduled(f Facts) Record {
	if f.AwaitsStage || f.Bound+f.Succeeded < f.Needed { // late pods may be yet to come
		return Record{Whole: r.Whole, Succeeded: r.Succeeded, Attempts: r.Attempts}
	}
	return Record{Whole: min(f.Needed, f.Bound), Succeeded: f.Succeeded}
}

func (r Record) short(f Facts) Record {
	// One that has lost no pod is growing, or is between two waves.
	isIntact := r.Whole > 0 && f.Bound+max(f.Succeeded-r.Succeeded, 0) >= r.Whole
	isStalled := !isIntact
	if f.Bound == 0 {
		isStalled = f.LacksPods && !f.PodsAreLeaving && (f.Live > 0 || f.Reserves)
	}
	if f.Bound == 0 && !isIntact {
		r.Whole = 0
	}
	// Creating a pod, binding it and its success are a step each. A large gang takes minutes over them.
	progress := int64(f.Live) + int64(f.Bound) + 3*int64(f.Succeeded)
	switch {
	case !isStalled:
		r.Since = time.Time{}
		r.Progress = 0
	case r.Since.IsZero() || progress > r.Progress:
		r.Since = f.Now
		r.Progress = progress
	}
	return r
}

func (r Record) backingOff(f Facts, backOff time.Duration) Record {
	if r.Retry.IsZero() && f.ToEnd == 0 && !f.PodsAreLeaving {
		r.Retry = f.Now.Add(backOff)
	}
	if r.HoldsPods(f.Now) {
		return r
	}
	return Record{Attempts: r.Attempts}
}

// GiveWay begins the ending of a stalled gang. Nothing takes that back.
func (r Record) GiveWay(now time.Time) Record {
	return Record{Since: r.Since, Attempts: r.Attempts + 1, GaveWay: now}
}

// HasGivenWay is true from the ending until Next has seen the back-off pass.
func (r Record) HasGivenWay() bool { return !r.GaveWay.IsZero() }

// HoldsPods reports whether the gang must get no new pod.
func (r Record) HoldsPods(now time.Time) bool {
	return r.HasGivenWay() && (r.Retry.IsZero() || now.Before(r.Retry))
}

// Mark tells the pods that were created during this ending or back-off from those that must end.
func (r Record) Mark() string { return r.GaveWay.UTC().Format(time.RFC3339Nano) }

// IsShort is true of a stalled gang, and of one that may yet settle.
func (r Record) IsShort() bool { return !r.Since.IsZero() && !r.HasGivenWay() }

// StalledFor reports whether the gang has been short, and come no further, for so long.
func (r Record) StalledFor(duration time.Duration, now time.Time) bool {
	return r.IsShort() && now.Sub(r.Since) >= duration
}

// Lasting leaves out what changes with every pod of a healthy gang.
func (r Record) Lasting(now time.Time) Record {
	if r.HasGivenWay() || r.StalledFor(Settling, now) {
		return r
	}
	return Record{Whole: r.Whole, Attempts: r.Attempts}
}

// BackOff starts at the gang's timeout, within bounds, and doubles with each attempt. jitter is from 0 to 1.
func (r Record) BackOff(timeout time.Duration, jitter float64) time.Duration {
	if timeout == 0 {
		return 0
	}
	first := min(max(timeout, shortestBackOff), firstBackOff)
	longest := first << min(max(r.Attempts-1, 0), doublings)
	return longest - time.Duration(jitter*float64(longest/4))
}
