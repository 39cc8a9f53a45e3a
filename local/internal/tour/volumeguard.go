package tour

import "context"

func showVolumeguard(_ context.Context, s stop) error {
	s.say("", "not built yet")
	return nil
}
