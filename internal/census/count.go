package census

// A Count leaves out failed pods.
type Count struct {
	// Live are neither finished nor terminating, Ungated are those of them that the
	// scheduler may try, and Bound are those that have a node.
	Live, Ungated, Bound int32
	// Held are the live pods that have a scheduling gate now.
	Held      int32
	Succeeded int32
	// These are the parts of the above that are no members: they do not name the group, as after an opt-out.
	LiveOutside, BoundOutside, SucceededOutside int32
	// Terminating are unfinished members.
	Terminating int32
}

// Members is the number of live pods that name the group.
func (c Count) Members() int32 { return c.Live - c.LiveOutside }

// BoundMembers is the number of bound pods that name the group.
func (c Count) BoundMembers() int32 { return c.Bound - c.BoundOutside }

// SucceededMembers is the number of succeeded pods that name the group.
func (c Count) SucceededMembers() int32 { return c.Succeeded - c.SucceededOutside }

func (c *Count) add(more Count) {
	c.Live += more.Live
	c.Ungated += more.Ungated
	c.Held += more.Held
	c.Bound += more.Bound
	c.Succeeded += more.Succeeded
	c.LiveOutside += more.LiveOutside
	c.BoundOutside += more.BoundOutside
	c.SucceededOutside += more.SucceededOutside
	c.Terminating += more.Terminating
}

// outside returns the count of the same pods if they are no members.
func (c Count) outside() Count {
	c.LiveOutside = c.Live
	c.BoundOutside = c.Bound
	c.SucceededOutside = c.Succeeded
	c.Terminating = 0
	return c
}

// A Step picks the live pods that have come so far.
type Step func(Count) int32

// Live is the step of pods that exist.
func Live(c Count) int32 { return c.Live }

// Ungated is the step of pods that the scheduler may try.
func Ungated(c Count) int32 { return c.Ungated }

// Bound is the step of pods that have a node.
func Bound(c Count) int32 { return c.Bound }
