package tour

import "context"

func showClonetoken(_ context.Context, s stop) error {
	s.say("", "not built yet")
	return nil
}
