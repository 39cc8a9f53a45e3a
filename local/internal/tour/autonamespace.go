package tour

import "context"

func showAutonamespace(_ context.Context, s stop) error {
	s.say("", "not built yet")
	return nil
}
