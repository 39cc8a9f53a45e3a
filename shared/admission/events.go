package admission

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/admitfn/admitfn/shared/config"
)

// Delivery is the way in which a batch of events arrives.
type Delivery string

// The deliveries. Only AuditWebhook comes over an HTTP route.
const (
	AuditWebhook   Delivery = "audit-webhook" // an audit.k8s.io EventList
	CloudWatchLogs Delivery = "cloudwatch"    // the whole Lambda event of a log subscription
	PubSub         Delivery = "pubsub"        // the data of a messagePublished CloudEvent
)

// Event is a past request that a behaviour may act on. It gets the same
// exemptions, mode, side effect and log line as a review.
type Event struct {
	Request Request
	Decide  func(context.Context) (Decision, error)
}

// HandleEvents makes a handler for a route of type "events". An error from read
// refuses the whole batch; read leaves out an event that it cannot use.
func HandleEvents(read func(via Delivery, batch []byte) ([]Event, error)) Handler {
	return Handler{read: read}
}

// Deliver handles a batch that the platform itself has authenticated. An error
// asks the platform to deliver it again.
func (s *Server) Deliver(ctx context.Context, via Delivery, batch []byte) error {
	if via == "" || via != s.delivery {
		return fmt.Errorf("%s is not set up for %s delivery", s.cfg.Function, via)
	}
	ctx, cancel := context.WithDeadline(ctx, withinPlatform(ctx, time.Now().Add(maxTimeout)))
	defer cancel()
	err := s.events(ctx, &s.routes[0], via, batch)
	if rejected, ok := errors.AsType[*rejection](err); ok {
		s.logRejection(ctx, rejected)
	}
	return err
}

func (s *Server) checkDelivery() error {
	if s.delivery != CloudWatchLogs && s.delivery != PubSub {
		return fmt.Errorf("unknown delivery %q: want %s or %s", s.delivery, CloudWatchLogs, PubSub)
	}
	if len(s.routes) != 1 || s.routes[0].Type != config.Events {
		return fmt.Errorf("%s takes no events with these settings, so it cannot use %s delivery", s.cfg.Function, s.delivery)
	}
	return nil
}

// events decides every event of a batch, whatever becomes of the others.
func (s *Server) events(ctx context.Context, route *config.Route, via Delivery, batch []byte) error {
	events, err := guarded(func() ([]Event, error) { return s.behaviour.Routes[route.Name].read(via, batch) })
	if err != nil {
		return badRequest(err)
	}
	var failures []error
	for _, event := range events {
		start := time.Now()
		d, err := s.decide(ctx, &event.Request, event.Decide)
		s.logDecision(ctx, route.Name, &event.Request, d, err, start)
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
