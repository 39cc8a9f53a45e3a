package volumeguard

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// The pause before a retry is random, up to a limit that starts at firstPause and doubles a few times.
	firstPause = 10 * time.Millisecond
	doublings  = 5
)

func pause(ctx context.Context, attempt int) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(rand.N(firstPause << min(attempt, doublings))):
		return nil
	}
}
