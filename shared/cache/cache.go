// Package cache keeps fetched values, such as keys or credentials, in a function that is
// frozen between requests: one in a [Value], or many by key in a [Map]. It fetches inside
// a request, once however many ask together, and expires by the wall clock.
package cache

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// defaultRefreshWait bounds the wait for a refresh while an older value could serve, for a caller with no deadline.
	defaultRefreshWait = 2 * time.Second
	// retryAfter is the pause after a failed refresh, so that a hanging store does not slow every request.
	retryAfter = 10 * time.Second
)

// Life says how long a value may be used, counted from the start of its fetch.
type Life struct {
	// Fresh is how long the value serves with no new fetch.
	Fresh time.Duration
	// Usable is how long it serves while fetches fail.
	Usable time.Duration
}

// Entry is a value that is fit for use.
type Entry[T any] struct {
	Value T
	// Stale is why the value could not be refreshed, or nil if it is fresh.
	Stale error
}

// Value is safe for concurrent use.
type Value[T any] struct {
	now   func() time.Time
	fetch func(context.Context) (T, Life, error)
	// fetching is a lock. It is a channel so that a waiter can give up at its deadline.
	fetching chan struct{}
	state    atomic.Pointer[state[T]]
}

// state is never changed once it is stored.
type state[T any] struct {
	value     T
	life      Life
	fetchedAt time.Time
	// fetches counts those that have ended; err is the failure of the last, if any.
	fetches  int
	err      error
	failedAt time.Time
}

// New returns a value that has not been fetched yet. fetch must end with its context.
func New[T any](now func() time.Time, fetch func(context.Context) (T, Life, error)) *Value[T] {
	v := &Value[T]{now: now, fetch: fetch, fetching: make(chan struct{}, 1)}
	v.state.Store(&state[T]{})
	return v
}

// Get returns the value, fetching it if it is no longer fresh. Those who arrive
// during a fetch wait for it and share its result.
func (v *Value[T]) Get(ctx context.Context) (Entry[T], error) {
	seen := v.state.Load()
	if v.within(seen.fetchedAt, seen.life.Fresh) {
		return Entry[T]{Value: seen.value}, nil
	}
	wait := ctx
	if v.within(seen.fetchedAt, seen.life.Usable) {
		if seen.err != nil && v.within(seen.failedAt, retryAfter) {
			return v.fallBack(seen, seen.err)
		}
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, refreshWait(ctx))
		defer cancel()
	}
	select {
	case v.fetching <- struct{}{}:
		defer func() { <-v.fetching }()
	case <-wait.Done():
		return v.fallBack(seen, wait.Err())
	}
	next := *v.state.Load()
	if next.fetches == seen.fetches {
		next = v.refresh(wait, next)
		// A caller that left or ran out of time says nothing about the store: the next tries for itself.
		if next.err == nil || ctx.Err() == nil {
			v.state.Store(&next)
		}
	}
	if next.err != nil {
		return v.fallBack(&next, next.err)
	}
	return Entry[T]{Value: next.value}, nil
}

// Expire makes the next Get fetch, if refused reports true for the value now held.
func (v *Value[T]) Expire(refused func(T) bool) {
	held := v.state.Load()
	if held.life.Fresh > 0 && refused(held.value) {
		expired := *held
		expired.life.Fresh = 0
		v.state.CompareAndSwap(held, &expired) // if this loses, another has expired or replaced it
	}
}

func (v *Value[T]) refresh(ctx context.Context, last state[T]) state[T] {
	start := v.now().Round(0)
	value, life, err := v.fetch(ctx)
	if err != nil {
		last.fetches++
		last.err, last.failedAt = err, v.now().Round(0)
		return last
	}
	return state[T]{value: value, life: life, fetchedAt: start, fetches: last.fetches + 1}
}

func (v *Value[T]) fallBack(s *state[T], cause error) (Entry[T], error) {
	if !v.within(s.fetchedAt, s.life.Usable) {
		return Entry[T]{}, cause
	}
	return Entry[T]{Value: s.value, Stale: cause}, nil
}

// within also treats a time far in the future as too old, so that setting the clock back cannot keep a value alive.
func (v *Value[T]) within(since time.Time, limit time.Duration) bool {
	return v.now().Sub(since).Abs() < limit
}

// refreshWait leaves half of a request's time for the work that needs the value.
func refreshWait(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline) / 2
	}
	return defaultRefreshWait
}
