package schedulerplugins

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

const (
	// minNudgeInterval is the scheduler's longest back-off for a pod.
	minNudgeInterval = 10 * time.Second
	// nudgeIntervalPerPod keeps the scheduler idle for most of the time. After a nudge it tries
	// every refused pod, and a new gang has to wait behind them.
	nudgeIntervalPerPod = 75 * time.Millisecond
	// maxNudgeInterval is as good as never: the scheduler retries by itself after five minutes.
	maxNudgeInterval = 10 * time.Minute
	// longestSilence is a little more than the time between two reconciles of a waiting job.
	longestSilence = 150 * time.Second
)

// A pacer spaces the nudges of all gangs. The plugin tries all of its refused pods again
// when any group is created or updated, so one write serves them all.
type pacer struct {
	mu       sync.Mutex
	lastWake time.Time
	waiting  map[types.NamespacedName]waiter
	pods     int64
	prunedAt time.Time
	// seesCapacity is set while all new capacity leads to a nudge.
	seesCapacity bool
	// backlog is signalled while the timer is too slow, and capacity when a nudge could place pods.
	backlog, capacity signal
}

func newPacer() *pacer { return &pacer{backlog: make(signal, 1), capacity: make(signal, 1)} }

// A signal holds one pending notice.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

type waiter struct {
	uid     types.UID
	pods    int32
	askedAt time.Time
}

// takeTurn counts a gang as waiting, and returns the time until the next nudge. If one is due
// now, it is the caller's to make.
func (p *pacer) takeTurn(group *podgroup.PodGroup) (next time.Duration, due bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	// The plugin does not wake the siblings of a running gang's new pods.
	if _, isKnown := p.waiting[group.Key()]; !isKnown && group.Started {
		p.capacity.send()
	}
	p.remove(group.Key())
	if p.waiting == nil {
		p.waiting = map[types.NamespacedName]waiter{}
	}
	p.waiting[group.Key()] = waiter{group.UID, group.Spec.MinMember, now}
	p.pods += int64(group.Spec.MinMember)
	if p.hasBacklog() {
		p.backlog.send()
	}
	if now.Sub(p.prunedAt) >= minNudgeInterval {
		p.prunedAt = now
		p.prune(now.Add(-longestSilence))
	}
	if left := p.interval() - now.Sub(p.lastWake); left > 0 {
		return left, false
	}
	p.prune(p.lastWake)
	p.lastWake = now
	return p.interval(), true
}

// prune drops the gangs that have stopped asking, and so no longer wait.
func (p *pacer) prune(askedBefore time.Time) {
	for key, w := range p.waiting {
		if w.askedAt.Before(askedBefore) {
			p.remove(key)
		}
	}
}

func (p *pacer) hasBacklog() bool { return p.pods > int64(minNudgeInterval/nudgeIntervalPerPod) }

func (p *pacer) interval() time.Duration {
	if p.seesCapacity && p.hasBacklog() {
		return maxNudgeInterval
	}
	return max(minNudgeInterval, time.Duration(min(p.pods, int64(maxNudgeInterval/nudgeIntervalPerPod)))*nudgeIntervalPerPod)
}

func (p *pacer) remove(key types.NamespacedName) {
	p.pods -= int64(p.waiting[key].pods)
	if delete(p.waiting, key); len(p.waiting) == 0 {
		p.waiting = nil // a map keeps its peak size
	}
}

func (p *pacer) forget(key types.NamespacedName, _ types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(key)
}

// wrote counts any write of a group as a nudge.
func (p *pacer) wrote(result podgroup.WriteResult, err error) (podgroup.WriteResult, error) {
	if result.Changed {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.lastWake = time.Now()
	}
	return result, err
}

func (b *backend) Create(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	return b.pacer.wrote(b.Store.Create(ctx, group))
}

func (b *backend) Update(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	return b.pacer.wrote(b.Store.Update(ctx, group))
}

// Nudge rewrites an annotation, which holds the time so that the rate stays bounded across restarts.
func (b *backend) Nudge(ctx context.Context, group *podgroup.PodGroup) (time.Duration, error) {
	next, due := b.pacer.takeTurn(group)
	if !due {
		return next, nil
	}
	err := b.Annotate(ctx, group, keys.NudgedAt, func(held string) string {
		last, err := time.Parse(time.RFC3339Nano, held)
		if err != nil {
			last = group.CreationTimestamp.Time
		}
		// A time far ahead is another clock's, and must not stop the nudges.
		if time.Since(last).Abs() < minNudgeInterval/2 {
			return held
		}
		return time.Now().UTC().Format(time.RFC3339Nano)
	})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return next, nil // someone else has written the group, or its owner is about to
	}
	return next, err
}
