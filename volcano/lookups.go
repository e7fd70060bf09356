package volcano

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/expiring"
	"github.com/gangkit/gangkit/podgroup"
)

const (
	// readsPerSecond leaves room, under two requests a second, for the creates that a webhook refuses.
	readsPerSecond = 1.4
	// patience is how long a caller waits for a read that it has started.
	patience    = 100 * time.Millisecond
	readTimeout = time.Minute
	// restFactor spaces the reads of a topic by so many times their duration. The API server
	// goes through all of a namespace's events for each list.
	restFactor = 20
	// maxRest is also the time between reads that RBAC forbids.
	maxRest = 2 * time.Minute
	// topicLifetime ends a topic that no gang asks about.
	topicLifetime = 10 * time.Minute
)

var errNotReadYet = errors.New("it has not been read yet")

// A topic is one request that answers for many gangs. It has one of its fields set.
type topic struct{ queue, childrenOf, eventsIn string }

// findings are a topic's answers by the group's UID, or under "" for every group.
type findings map[types.UID]finding

type finding struct {
	reason  podgroup.Reason
	message string
}

func (f findings) about(uid types.UID) finding {
	if own, found := f[uid]; found {
		return own
	}
	return f[""]
}

// lookups makes the reads that explain waiting gangs: one at a time, in the background, and
// within a budget. A gang gets the last answer at once, and is woken if the next one differs.
type lookups struct {
	read   func(context.Context, topic) (findings, error)
	wake   func(types.NamespacedName)
	budget *rate.Limiter

	mu       sync.Mutex
	readings expiring.Map[topic, *reading]
	// due are the topics to read. A goroutine runs for as long as there are any.
	due []topic
}

type reading struct {
	findings findings
	err      error
	at       time.Time
	took     time.Duration
	// done is set while the topic is due, and is closed when it has been read.
	done chan struct{}
	// waiters have asked since it became due.
	waiters map[types.NamespacedName]types.UID
}

// A question is one gang's interest in a topic.
type question struct {
	topic
	group *podgroup.PodGroup
	// maxAge says how old an answer may be.
	maxAge func(finding) time.Duration
}

// ask answers from the last reading. If that is too old, a read is made that ends with background.
func (l *lookups) ask(ctx, background context.Context, q question) (finding, error) {
	if started, quick := l.refresh(background, q); started != nil && (quick || background == ctx) {
		timeout := time.NewTimer(patience)
		if background == ctx { // there is no watch, so the read may end with this call
			timeout.Stop()
		}
		defer timeout.Stop()
		select {
		case <-started:
		case <-timeout.C:
		case <-ctx.Done():
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	r, found := l.readings.Get(q.topic)
	if !found {
		return finding{}, errNotReadYet
	}
	if r.done != nil {
		r.waiters[q.group.Key()] = q.group.UID
	}
	if known := r.findings.about(q.group.UID); known != (finding{}) {
		return known, nil
	}
	return finding{}, r.err
}

// refresh returns a channel to wait for, if it has started a read.
func (l *lookups) refresh(background context.Context, q question) (started <-chan struct{}, quick bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, found := l.readings.Get(q.topic)
	if !found {
		r = &reading{err: errNotReadYet}
	}
	known := r.findings.about(q.group.UID)
	rest := max(q.maxAge(known), min(restFactor*r.took, maxRest))
	if apierrors.IsForbidden(r.err) {
		rest = maxRest
	}
	if r.done != nil || time.Since(r.at) < rest {
		return nil, false
	}
	r.done = make(chan struct{})
	r.waiters = map[types.NamespacedName]types.UID{}
	l.readings.Set(q.topic, r, expiring.Forever) // until it has been read
	if len(l.due) > 0 {
		place := len(l.due)
		if known == (finding{}) && time.Since(q.group.CreationTimestamp.Time) < time.Minute {
			place = 1 // someone is watching a new job; the first is being read
		}
		l.due = slices.Insert(l.due, place, q.topic)
		return nil, false
	}
	l.due = []topic{q.topic}
	affordable := l.budget.Tokens() >= 1
	go l.work(background, q.topic)
	if !affordable {
		return nil, false
	}
	return r.done, r.took <= patience
}

func (l *lookups) work(ctx context.Context, next topic) {
	for more := true; more; {
		var found findings
		err := l.budget.Wait(ctx)
		start := time.Now()
		if err == nil {
			bounded, cancel := context.WithTimeout(ctx, readTimeout)
			found, err = l.read(bounded, next)
			cancel()
		}
		var changed []types.NamespacedName
		changed, next, more = l.finish(found, err, time.Since(start), ctx.Err() != nil)
		for _, key := range changed {
			l.wake(key)
		}
	}
}

// finish records the reading of the first topic that is due. It returns the groups whose answer
// has changed, and the next topic.
func (l *lookups) finish(found findings, err error, took time.Duration, abandoned bool) (changed []types.NamespacedName, next topic, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, _ := l.readings.Get(l.due[0])
	l.readings.Set(l.due[0], r, topicLifetime)
	if !abandoned {
		for key, uid := range r.waiters {
			if err == nil && found.about(uid).reason != r.findings.about(uid).reason {
				changed = append(changed, key)
			}
		}
		if r.err, r.at, r.took = err, time.Now(), took; err == nil || apierrors.IsForbidden(err) {
			r.findings = found
		}
	}
	close(r.done)
	r.done, r.waiters = nil, nil
	if l.due = l.due[1:]; len(l.due) == 0 {
		return changed, topic{}, false
	}
	return changed, l.due[0], true
}

func (l *lookups) forget(key types.NamespacedName, uid types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r, found := l.readings.Get(topic{eventsIn: key.Namespace}); found {
		if delete(r.findings, uid); len(r.findings) == 0 {
			r.findings = nil // a map keeps its peak size
		}
	}
}
