package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errDown = errors.New("the store is down")

// store gives the number of its fetch as the value. The tests run on synctest's clock.
type store struct {
	fetches atomic.Int32
	delay   time.Duration
	err     error
}

func (s *store) fetch(ctx context.Context) (int32, Life, error) {
	n := s.fetches.Add(1)
	select {
	case <-ctx.Done():
		return 0, Life{}, ctx.Err()
	case <-time.After(s.delay):
		return n, Life{Fresh: 5 * time.Minute, Usable: time.Hour}, s.err
	}
}

func run(t *testing.T, name string, test func(*testing.T, *store, *Value[int32])) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &store{delay: time.Millisecond}
			test(t, s, New(time.Now, s.fetch))
		})
	})
}

// expect makes a request with a time limit. want is 0 for a failure, and cause is then the error.
func expect(t *testing.T, v *Value[int32], limit time.Duration, want int32, cause error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	got, err := v.Get(ctx)
	if got.Value != want || (err != nil) != (want == 0) || !errors.Is(errors.Join(err, got.Stale), cause) {
		t.Errorf("got %+v, %v; want %d, %v", got, err, want, cause)
	}
}

func together(n int, request func()) {
	var all sync.WaitGroup
	for range n {
		all.Go(request)
	}
	all.Wait()
}

func TestExpiry(t *testing.T) {
	run(t, "a value is fresh for a time counted from the start of its fetch", func(t *testing.T, s *store, v *Value[int32]) {
		s.delay = time.Second
		expect(t, v, time.Minute, 1, nil)
		time.Sleep(5*time.Minute - time.Second - 1)
		expect(t, v, time.Minute, 1, nil)
		time.Sleep(time.Nanosecond)
		expect(t, v, time.Minute, 2, nil)
	})
	run(t, "the last good value outlasts an outage, but not for ever", func(t *testing.T, s *store, v *Value[int32]) {
		expect(t, v, time.Second, 1, nil)
		s.err = errDown
		time.Sleep(time.Hour - time.Second)
		expect(t, v, time.Second, 1, errDown)
		time.Sleep(time.Second)
		expect(t, v, time.Second, 0, errDown)
		s.err = nil
		expect(t, v, time.Second, 4, nil)
	})
	run(t, "a hanging store takes half of one request's time, then none for a while", func(t *testing.T, s *store, v *Value[int32]) {
		expect(t, v, time.Second, 1, nil)
		time.Sleep(5 * time.Minute)
		s.delay = time.Hour
		start := time.Now()
		expect(t, v, time.Second, 1, context.DeadlineExceeded)
		expect(t, v, time.Second, 1, context.DeadlineExceeded)
		if spent := time.Since(start); spent != time.Second/2 {
			t.Errorf("the two requests waited %v", spent)
		}
		s.delay = 0
		time.Sleep(retryAfter)
		expect(t, v, time.Second, 3, nil)
	})
	run(t, "a slow store is still heard, if it answers in that half", func(t *testing.T, s *store, v *Value[int32]) {
		s.delay = 4 * time.Second
		expect(t, v, 9*time.Second, 1, nil)
		time.Sleep(5 * time.Minute)
		expect(t, v, 9*time.Second, 2, nil)
	})
	run(t, "Expire drops only the value that was refused", func(t *testing.T, _ *store, v *Value[int32]) {
		for _, want := range []int32{1, 2, 2} {
			expect(t, v, time.Second, want, nil)
			v.Expire(func(held int32) bool { return held == 1 })
		}
	})
	run(t, "a clock that is set back keeps nothing alive", func(t *testing.T, s *store, _ *Value[int32]) {
		now := time.Now()
		v := New(func() time.Time { return now }, s.fetch)
		expect(t, v, time.Second, 1, nil)
		now = now.Add(-24 * time.Hour)
		expect(t, v, time.Second, 2, nil)
	})
}

func TestRequestsThatArriveTogether(t *testing.T) {
	run(t, "share one fetch, and none takes the old value while a new one comes", func(t *testing.T, _ *store, v *Value[int32]) {
		together(50, func() { expect(t, v, time.Second, 1, nil) })
		time.Sleep(5 * time.Minute)
		together(50, func() { expect(t, v, time.Second, 2, nil) })
	})
	run(t, "share one failure, which is not kept", func(t *testing.T, s *store, v *Value[int32]) {
		s.err = errDown
		together(50, func() { expect(t, v, time.Second, 0, errDown) })
		s.err = nil
		expect(t, v, time.Second, 2, nil)
	})
	for _, c := range []struct {
		name               string
		leader, follower   time.Duration
		first, second      int32
		firstErr, otherErr error
	}{
		{"do not fail because the first ran out of time", time.Second, time.Minute, 0, 2, context.DeadlineExceeded, nil},
		{"do not wait past their own deadline", time.Minute, time.Second, 1, 0, nil, context.DeadlineExceeded},
	} {
		run(t, c.name, func(t *testing.T, s *store, v *Value[int32]) {
			s.delay = 2 * time.Second
			var leader sync.WaitGroup
			leader.Go(func() { expect(t, v, c.leader, c.first, c.firstErr) })
			synctest.Wait()
			together(5, func() { expect(t, v, c.follower, c.second, c.otherErr) })
			leader.Wait()
		})
	}
}
