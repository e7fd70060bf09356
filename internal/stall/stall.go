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
	// Done is the number that have succeeded since, and so are not lost. Succeeded is the number last seen.
	Done      int32 `json:"done,omitempty"`
	Succeeded int32 `json:"succeeded,omitempty"`
	// Since is when the gang fell short, or last came further. Progress is how far.
	Since    time.Time `json:"since,omitzero"`
	Progress int64     `json:"progress,omitempty"`
	// IsIntact is set if it is short and has lost no pod: it grows, or is between two waves.
	IsIntact bool `json:"intact,omitempty"`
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

// Next is for a gang that has not given way.
func (r Record) Next(f Facts) Record {
	// Successes are counted as they come, since their pods can be deleted.
	r.Done += max(f.Succeeded-r.Succeeded, 0)
	r.Succeeded = f.Succeeded
	hasLostPods := f.Bound+r.Done < r.Whole
	switch {
	// A stage is awaited again once what it waits for is no longer Ready.
	case !f.IsScheduled || (f.AwaitsStage && hasLostPods):
		return r.short(f, hasLostPods)
	case f.AwaitsStage || f.Bound+f.Succeeded < f.Needed: // late pods may be yet to come
		return r.withoutClock()
	default:
		return Record{Whole: min(f.Needed, f.Bound), Succeeded: f.Succeeded}
	}
}

func (r Record) short(f Facts, hasLostPods bool) Record {
	if f.Bound == 0 && hasLostPods {
		r.Whole = 0
	}
	holdsRoom := f.Bound > 0 || (f.LacksPods && !f.PodsAreLeaving && (f.Live > 0 || f.Reserves))
	if !holdsRoom {
		return r.withoutClock()
	}
	isIntact := f.Bound > 0 && r.Whole > 0 && !hasLostPods
	// Creating a pod, binding it and its success are a step each. A large gang takes minutes over them.
	progress := int64(f.Live) + int64(f.Bound) + 3*int64(r.Done)
	if r.Since.IsZero() || progress > r.Progress || isIntact != r.IsIntact {
		r.Since = f.Now
		r.Progress = progress
		r.IsIntact = isIntact
	}
	return r
}

func (r Record) withoutClock() Record {
	return Record{Whole: r.Whole, Done: r.Done, Succeeded: r.Succeeded, Attempts: r.Attempts}
}

// GiveWay begins the ending of a stalled gang.
func (r Record) GiveWay(now time.Time) Record {
	return Record{Since: r.Since, Attempts: r.Attempts + 1, GaveWay: now}
}

// BackingOff is Next for a gang that has given way. backOff is used if its pods have just gone.
// It lasts longer by overtime.
func (r Record) BackingOff(f Facts, backOff, overtime time.Duration) Record {
	if r.IsEnding() && f.ToEnd == 0 && !f.PodsAreLeaving {
		r.Retry = f.Now.Add(backOff)
	}
	// Its pods cannot be ended, or are of a later life. Either way they must get their replacements.
	isAbandoned := r.IsEnding() && f.ToEnd > 0 && f.Now.Sub(r.GaveWay) >= LongestBackOff
	if isAbandoned || (!r.IsEnding() && !f.Now.Before(r.Retry.Add(overtime))) {
		return Record{Attempts: r.Attempts}.Next(f)
	}
	return r
}

// HasGivenWay is true from the ending until the back-off is over. The gang must get no new pod meanwhile.
func (r Record) HasGivenWay() bool { return !r.GaveWay.IsZero() }

// IsEnding is true until the pods of a gang that has given way are gone.
func (r Record) IsEnding() bool { return r.HasGivenWay() && r.Retry.IsZero() }

// Mark tells the pods that were created during this ending or back-off from those that must end.
func (r Record) Mark() string { return r.GaveWay.UTC().Format(time.RFC3339Nano) }

// IsShort is true of a stalled gang, and of one that may yet settle.
func (r Record) IsShort() bool { return !r.Since.IsZero() && !r.IsIntact && !r.HasGivenWay() }

// StalledFor reports whether the gang has been short, and come no further, for so long.
func (r Record) StalledFor(duration time.Duration, now time.Time) bool {
	return r.IsShort() && now.Sub(r.Since) >= duration
}

// IsLasting reports whether the gang has been below its minimum for more than a moment.
func (r Record) IsLasting(now time.Time) bool {
	return r.HasGivenWay() || (!r.Since.IsZero() && now.Sub(r.Since) >= Settling)
}

// ToStore leaves out what changes with every pod of a healthy gang. A restart then takes every succeeded pod for done.
func (r Record) ToStore(now time.Time) Record {
	if r.IsLasting(now) {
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
