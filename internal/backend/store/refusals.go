package store

import (
	"errors"
	"maps"
	"sync"
	"time"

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
	byQueue map[queueKey]refusal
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
	last, found := r.byQueue[key]
	if !found {
		return nil
	}
	now, queues := time.Now(), 0
	last.askedAt = now
	r.byQueue[key] = last
	for _, other := range r.byQueue {
		if now.Sub(other.askedAt) < time.Minute {
			queues++
		}
	}
	if now.Sub(last.at) < time.Duration(queues)*refusalTrust {
		return last.err
	}
	last.at = now
	r.byQueue[key] = last
	return nil
}

// note takes in the outcome of a create.
func (r *refusals) note(key queueKey, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.byQueue, func(other queueKey, last refusal) bool {
		opened := err == nil && other.queue == key.queue && (key.queue != "" || other == key)
		return opened || time.Since(last.askedAt) > refusalLifetime
	})
	if refused, ok := errors.AsType[*podgroup.RefusedError](err); ok {
		if r.byQueue == nil {
			r.byQueue = map[queueKey]refusal{}
		}
		r.byQueue[key] = refusal{refused, time.Now(), time.Now()}
	}
}
