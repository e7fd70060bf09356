package podgroup

import (
	"context"
	"time"

	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/internal/census"
)

const (
	// signPatience ends the wait for a sign that never comes. KAI's is an event, and those are rationed.
	signPatience = 10 * time.Second
	signInterval = 250 * time.Millisecond
)

// liftsGates waits for the whole minimum, since a scheduler may not try again the pods that it saw too early.
// err is why the group is not as the gang wants it.
func (m *Manager) liftsGates(e evidence, goAhead bool, err error) bool {
	pods := e.pods.All
	minimum := e.group.Spec.MinMember
	if err == nil {
		return goAhead && e.has(census.Live)
	}
	// As with a delay, a gang that has started gets the replacements that its stored minimum needs, and does not grow.
	hasStarted := pods.Live > pods.Held || e.group.Started
	needsHeldPods := m.counted(pods)-pods.Held < minimum
	return hasStarted && m.counted(pods) >= minimum && (goAhead || needsHeldPods)
}

// awaitsSign reports whether the scheduler may still go by an older minimum. It watches groups and
// pods separately, and would then bind only some of the pods that are let go.
func (m *Manager) awaitsSign(ctx context.Context, w *wanted, e evidence, operation Operation) bool {
	if e.pods.All.Held < 2 || e.has(census.Bound) {
		return false
	}
	acknowledger, ok := ability.Of[Acknowledger](m.backend)
	if !ok {
		return false
	}
	gang := w.inMemory(true)
	if operation == OperationUpdated {
		m.updated.Set(gang, e.now)
	}
	updated := m.updated.Get(gang.Key)
	if e.now.Sub(updated) > signPatience {
		return false
	}
	isSeen, err := acknowledger.Acknowledged(ctx, e.group, updated.Truncate(time.Second)) // as the API server does
	return !isSeen && err == nil
}
