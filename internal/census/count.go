package census

// A Count leaves out failed pods.
type Count struct {
	// Live are neither finished nor terminating, Ungated are those of them that the
	// scheduler may try, and Bound are those that have a node.
	Live, Ungated, Bound int32
	// Ready are the bound pods that have that condition.
	Ready int32
	// Held are the live pods that have a scheduling gate now.
	Held      int32
	Succeeded int32
	// These are the parts of the above that are no members: they do not name the group, as after an opt-out.
	LiveOutside, BoundOutside, SucceededOutside int32
	// Terminating are unfinished pods that name the group, whoever's they are. Leaving are those of them that have a node.
	Terminating, Leaving int32
	// Foreign name the group and are bound, but are not the run's. ForeignSucceeded are the same once they have succeeded.
	Foreign, ForeignSucceeded int32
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
	c.Ready += more.Ready
	c.Succeeded += more.Succeeded
	c.LiveOutside += more.LiveOutside
	c.BoundOutside += more.BoundOutside
	c.SucceededOutside += more.SucceededOutside
	c.Terminating += more.Terminating
	c.Leaving += more.Leaving
	c.Foreign += more.Foreign
	c.ForeignSucceeded += more.ForeignSucceeded
}

// outside returns the count of the same pods if they are no members.
func (c Count) outside() Count {
	c.LiveOutside = c.Live
	c.BoundOutside = c.Bound
	c.SucceededOutside = c.Succeeded
	c.Terminating = 0
	c.Leaving = 0
	c.Foreign = 0
	c.ForeignSucceeded = 0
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

// Ready is the step of pods that serve.
func Ready(c Count) int32 { return c.Ready }

// Complete is the step that no live pod has reached.
func Complete(Count) int32 { return 0 }
