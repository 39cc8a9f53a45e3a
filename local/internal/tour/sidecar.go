package tour

import "context"

func showSidecar(_ context.Context, s stop) error {
	s.say("", "not built yet")
	return nil
}
