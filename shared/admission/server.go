package admission

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/admitfn/admitfn/shared/caller"
	"github.com/admitfn/admitfn/shared/config"
)

// Options are a deployment's inputs to [NewServer].
type Options struct {
	// Settings is the function's part of the configuration, as JSON.
	Settings []byte
	// Callers is a [caller.Policy] as JSON. It is required unless NoAuth or Delivery is set.
	Callers string
	// NoAuth admits loopback callers with no credential, and serves the main route at "/" too.
	NoAuth bool
	// Delivery, if set, is the platform's own way to bring events. It closes every HTTP route.
	Delivery Delivery
	Env      Env
	// Log gets one record for each decision. Nil discards them.
	Log slog.Handler
}

// Server runs one function. It is an [http.Handler] and safe for concurrent use.
type Server struct {
	cfg       *config.Config
	behaviour Behaviour
	routes    []config.Route
	guard     caller.Guard
	delivery  Delivery
	log       slog.Handler
	bodies    *bodyReader
	warm      atomic.Bool
}

// NewServer checks the options and returns a server that is ready for requests.
func NewServer(fn Function, opts Options) (*Server, error) {
	cfg, behaviour, err := fn.build(opts.Settings, opts.Env)
	if err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg, behaviour: behaviour, routes: cfg.Routes(), delivery: opts.Delivery, log: slog.DiscardHandler, bodies: newBodyReader()}
	switch {
	case opts.Delivery != "":
		err = s.checkDelivery()
	case opts.NoAuth:
		s.guard = caller.Loopback()
	default:
		s.guard, err = caller.Parse(opts.Callers, s.routes)
	}
	if err != nil {
		return nil, err
	}
	if opts.Log != nil {
		s.log = opts.Log.WithAttrs([]slog.Attr{slog.String("function", fn.Name), slog.String("version", Version)})
	}
	if behaviour.Notice != "" {
		slog.New(s.log).Warn(behaviour.Notice)
	}
	return s, nil
}

// Config returns the checked settings.
func (s *Server) Config() *config.Config { return s.cfg }

// Review answers an AdmissionReview sent to a route. It checks no caller: it is
// the part of [Server.ServeHTTP] that a program with the review in hand needs.
func (s *Server) Review(ctx context.Context, route string, body []byte) ([]byte, error) {
	r := s.route(route)
	if r == nil || r.Type == config.Events {
		return nil, fmt.Errorf("%s has no webhook route %q", s.cfg.Function, route)
	}
	return s.review(ctx, r, body, time.Now())
}

func (s *Server) route(name string) *config.Route {
	for i := range s.routes {
		if s.routes[i].Name == name {
			return &s.routes[i]
		}
	}
	return nil
}

func (s *Server) review(ctx context.Context, route *config.Route, body []byte, start time.Time) ([]byte, error) {
	rv, err := guarded(func() (*review, error) { return s.behaviour.Routes[route.Name].decode(body) })
	if err != nil {
		return nil, badRequest(err)
	}
	var d Decision
	switch {
	case !rv.request.Matches(route.Rules):
		d = Allow("not-handled")
	case rv.unreadable != nil:
		return nil, badRequest(rv.unreadable)
	case rv.probe:
		d, err = guarded(func() (Decision, error) { return s.probe(ctx, route), nil })
	default:
		d, err = s.decide(ctx, rv.request, rv.decide)
	}
	if d.outcome == patched && route.Type != config.Mutating {
		err = errors.New("a validating route made a patch")
	}
	var out []byte
	if err == nil {
		out, err = rv.encode(s.cfg.Function, d)
	}
	s.logDecision(ctx, route.Name, rv.request, d, err, start)
	return out, err
}

// decide exempts, asks the behaviour, applies the mode and runs the side effect.
func (s *Server) decide(ctx context.Context, req *Request, ask func(context.Context) (Decision, error)) (Decision, error) {
	if s.cfg.Exempt(req.Namespace, req.User.Username, req.User.Groups) {
		return Allow("exempt"), nil
	}
	d, err := decided(ctx, ask)
	if err != nil {
		return Decision{}, err
	}
	if mode := s.cfg.Mode(req.Namespace); mode != config.Enforce {
		return d.under(mode), nil
	}
	if d.effect != nil && !req.DryRun {
		return decided(ctx, d.effect)
	}
	return d, nil
}

func decided(ctx context.Context, ask func(context.Context) (Decision, error)) (Decision, error) {
	d, err := guarded(func() (Decision, error) { return ask(ctx) })
	if err == nil && d.outcome == "" {
		err = errNoDecision
	}
	return d, err
}

// probe reports the route, the version and each check in one warning, such as
// "probe: route mint, version 0.1.0; cluster: ok; key: FAILED (cause)".
func (s *Server) probe(ctx context.Context, route *config.Route) Decision {
	parts := []string{"probe: route " + route.Name + ", version " + Version}
	for _, check := range s.behaviour.Checks {
		switch detail, err := check.Run(ctx); {
		case err != nil:
			parts = append(parts, check.Name+": FAILED ("+shorten(err.Error())+")")
		case detail != "":
			parts = append(parts, check.Name+": ok ("+detail+")")
		default:
			parts = append(parts, check.Name+": ok")
		}
	}
	if s.behaviour.Notice != "" {
		parts = append(parts, s.behaviour.Notice)
	}
	return Allow("probe").Warn(strings.Join(parts, "; "))
}

// panicError keeps a panic's stack and type, but not its value, which may quote the object.
type panicError struct{ kind, stack string }

func (e *panicError) Error() string { return "internal error: panic of type " + e.kind }

func guarded[T any](run func() (T, error)) (result T, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{kind: fmt.Sprintf("%T", value), stack: string(debug.Stack())}
		}
	}()
	return run()
}
