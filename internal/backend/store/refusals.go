package store

import (
	"errors"
	"sync"
	"time"

	"github.com/gangkit/gangkit/internal/expiring"
	"github.com/gangkit/gangkit/podgroup"
)

const (
	// refusalTrust is how long one refusal answers for every group of its queue. It is multiplied
	// by the number of queues, so that all together cost a request in two seconds and none starves.
	refusalTrust = 2 * time.Second
	// refusalLifetime ends the memory of a queue for which no job asks any more.
	refusalLifetime = 20 * time.Minute
)

// refusals bounds the creates of the jobs that wait for a queue which a webhook refuses.
// They have no group to watch, so each tries again and again.
type refusals struct {
	mu      sync.Mutex
	byQueue expiring.Map[queueKey, refusal]
}

// A queueKey has the namespace because a webhook may cover only some, or give each its own queue.
type queueKey struct{ namespace, queue string }

type refusal struct {
	err         *podgroup.RefusedError
	at, askedAt time.Time
}

// standing returns the last refusal, unless it is the caller's turn to try again.
func (r *refusals) standing(key queueKey) *podgroup.RefusedError {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, found := r.byQueue.Get(key)
	if !found {
		return nil
	}
	now := time.Now()
	last.askedAt = now
	r.byQueue.Set(key, last, refusalLifetime)
	if now.Sub(last.at) < time.Duration(r.activeQueues(now))*refusalTrust {
		return last.err
	}
	last.at = now
	r.byQueue.Set(key, last, refusalLifetime)
	return nil
}

func (r *refusals) activeQueues(now time.Time) (queues int) {
	for _, last := range r.byQueue.All() {
		if now.Sub(last.askedAt) < time.Minute {
			queues++
		}
	}
	return queues
}

// note takes in the outcome of a create.
func (r *refusals) note(key queueKey, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if refused, ok := errors.AsType[*podgroup.RefusedError](err); ok {
		r.byQueue.Set(key, refusal{refused, time.Now(), time.Now()}, refusalLifetime)
	}
	for other := range r.byQueue.All() {
		hasOpened := err == nil && other.queue == key.queue && (key.queue != "" || other == key)
		if hasOpened {
			r.byQueue.Delete(other)
		}
	}
}
