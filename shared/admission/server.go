package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/admitfn/admitfn/shared/caller"
	"github.com/admitfn/admitfn/shared/config"
)

// Options are a deployment's inputs to [NewServer].
type Options struct {
	// Settings is the function's part of the configuration, as JSON.
	Settings []byte
	// Config, if set, is what [Function.Configure] has made of them already.
	Config *config.Config
	// Callers is a [caller.Policy] as JSON. It is required unless NoAuth or Delivery is set.
	Callers string
	// NoAuth admits loopback callers with no credential, and serves the main route at "/" too.
	NoAuth bool
	// Delivery, if set, is the platform's own way to bring events. It closes every HTTP route.
	Delivery Delivery
	Env      Env
	// Log gets one record for each decision, and those of [Env.Log]. Nil discards them.
	Log slog.Handler

	// settingsFile is where Settings came from, and fault why the environment could not be read.
	settingsFile string
	fault        error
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
	// warm is set once the first decision has been logged.
	warm atomic.Bool
}

// NewServer checks the options and returns a server that is ready for requests.
func NewServer(fn Function, opts Options) (*Server, error) {
	if opts.fault != nil {
		return nil, opts.fault
	}
	log := cmp.Or(opts.Log, slog.DiscardHandler).WithAttrs([]slog.Attr{slog.String("function", fn.Name), slog.String("version", buildVersion)})
	opts.Env.Log = cmp.Or(opts.Env.Log, slog.New(log))
	cfg, behaviour, err := fn.build(opts)
	if err != nil && opts.settingsFile != "" {
		return nil, fmt.Errorf("%w (with the settings in %s)", err, opts.settingsFile)
	} else if err != nil {
		return nil, err
	}
	if err := opts.Env.provides(cfg); err != nil {
		return nil, err
	}
	if cfg.Declaration.Need("cluster") {
		behaviour.Checks = clusterChecks(cfg, opts.Env.Cluster, behaviour.Checks)
	}
	s := &Server{cfg: cfg, behaviour: behaviour, routes: cfg.Routes(), delivery: opts.Delivery, log: log, bodies: newBodyReader()}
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
	if behaviour.Notice != "" {
		slog.New(s.log).Warn(behaviour.Notice)
	}
	return s, nil
}

// Config returns the checked settings.
func (s *Server) Config() *config.Config { return s.cfg }

// Review judges an AdmissionReview sent to a route. It is the part of [Server.ServeHTTP] that a program with the
// review in hand needs: it checks no caller, takes no object for a probe, and returns every failure as an error.
func (s *Server) Review(ctx context.Context, route string, body []byte) ([]byte, error) {
	r := s.route(route)
	if r == nil || r.Type == config.Events {
		return nil, fmt.Errorf("%s has no webhook route %q", s.cfg.Function, route)
	}
	c := call{start: time.Now()}
	rv, err := s.decode(r, body)
	if err != nil {
		return nil, err
	}
	rv.isProbe = false
	return s.review(ctx, c, r, rv)
}

func (s *Server) route(name string) *config.Route {
	for i := range s.routes {
		if s.routes[i].Name == name {
			return &s.routes[i]
		}
	}
	return nil
}

func (s *Server) decode(route *config.Route, body []byte) (*review, error) {
	if err := checkListed(body); err != nil {
		return unreadable(body, err)
	}
	rv, err := guarded(func() (*review, error) { return s.behaviour.Routes[route.Name].decode(body) })
	if err != nil {
		return unreadable(body, badRequest(err))
	}
	return rv, nil
}

// review decides, logs and encodes the answer.
func (s *Server) review(ctx context.Context, c call, route *config.Route, rv *review) (out []byte, err error) {
	var d Decision
	switch {
	case !rv.request.Matches(route.Rules):
		d = Allow("not-handled")
	case rv.isProbe:
		d, err = guarded(func() (Decision, error) { return s.probe(ctx, route, rv) })
	case !rv.selectedBy(route.ObjectSelector):
		d = Allow("not-selected")
	default:
		d, err = s.decide(ctx, route, rv)
	}
	if err == nil {
		out, err = rv.encode(s.cfg.Function, d)
	}
	s.logDecision(ctx, c, route, rv, d, err)
	return out, err
}

// decide exempts, asks the behaviour, applies the mode and runs the side effects.
func (s *Server) decide(ctx context.Context, route *config.Route, rv *review) (Decision, error) {
	req := rv.request
	if s.cfg.Exempt(req.Namespace, req.User.Username, req.User.Groups) {
		return Allow("exempt"), nil
	}
	mode := s.cfg.Mode(req.Namespace)
	run := decider.run
	if route.Type == config.Validating || mode != config.Enforce {
		run = decider.runInTime
	}
	d, err := run(func(ctx context.Context) (Decision, error) { return rv.decide(ctx, route.Name, mode == config.Enforce) }, ctx)
	for err == nil {
		// A patch that cannot be sent is found out before any side effect runs.
		var final Decision
		if final, err = withResolvedPatch(d, route, req, rv.body); err != nil {
			break
		}
		if mode != config.Enforce {
			return final.inMode(mode), nil
		}
		if len(d.effects) == 0 || req.DryRun {
			return final, nil
		}
		var next Decision
		next, err = run(d.effects[0], ctx)
		d = d.followedBy(next)
	}
	return Decision{}, err
}

// withResolvedPatch returns the decision with its patch as the API server will get it.
func withResolvedPatch(d Decision, route *config.Route, req *Request, body []byte) (_ Decision, err error) {
	switch {
	case d.outcome != patched:
		return d, nil
	case route.Type != config.Mutating:
		return d, fmt.Errorf("a %s route made a patch", route.Type)
	case req.Operation == Delete:
		return d, errors.New("the behaviour made a patch for a DELETE, which has no object to change")
	}
	if d.patch, err = resolve(d.patch, body); err == nil && len(d.patch) == 0 {
		d.outcome, d.message = allowed, ""
	}
	return d, err
}
