package volumeguard

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/admitfn/admitfn/shared/kube"
)

const (
	// The pause before a retry is random, up to a limit that starts at firstPause and doubles a few times.
	firstPause = 10 * time.Millisecond
	doublings  = 5
	// maxThrottled makes the pauses add up to about 3 s, most of the default timeout.
	maxThrottled = 22
)

func pause(ctx context.Context, attempt int) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(rand.N(firstPause << min(attempt, doublings))):
		return nil
	}
}

// patiently repeats a call that the API server turned away with 429, and so did not
// run. A burst of admissions overflows the one queue that the function's reads share.
func patiently(ctx context.Context, call func() error) error {
	for attempt := 0; ; attempt++ {
		err := call()
		if !kube.IsStatus(err, http.StatusTooManyRequests) || attempt == maxThrottled {
			return err
		}
		if late := pause(ctx, attempt); late != nil {
			return errors.Join(err, late)
		}
	}
}
