// Package admission is the core that every function shares: a review comes in
// and a decision goes out.
//
// For each request it checks the caller, caps and decodes the body, sets the
// deadline, matches, exempts, asks the behaviour, applies the mode, runs the
// side effect, answers and logs one line. A denial is a value, and an error or a
// panic is a failure: by default a validating route then refuses, and a mutating one is skipped.
package admission

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// Version is the release of admitfn.
const Version = "0.3.0"

// Function is one deployable webhook.
type Function struct {
	Name string
	// Declaration is the text of the function's declaration.yaml.
	Declaration []byte
	// New checks the function's own settings and builds its behaviour. It does no
	// I/O and accepts an Env that has only a clock and a log, so it also serves to check a file.
	New func(*config.Config, Env) (Behaviour, error)
}

// Env is what a platform lends to a behaviour.
type Env struct {
	// Cluster is set if the declaration needs "cluster".
	Cluster *kube.Client
	// Key fetches the signing key, if the declaration needs "key".
	Key func(context.Context) ([]byte, error)
	// HTTP is set if the declaration needs "network". Give each request the context of the review.
	HTTP *http.Client
	// Log writes lines in the function's own format.
	Log *slog.Logger
	// Now reads the wall clock. The monotonic one may stand still while a function is frozen.
	Now func() time.Time
}

// provides refuses an environment that lacks something the function declares it needs.
func (e Env) provides(cfg *config.Config) error {
	const how = "and give the entry point awsenv.Load or gcpenv.Load"
	switch {
	case cfg.Declaration.Need("cluster") && e.Cluster == nil:
		return fmt.Errorf("%s needs a cluster, but no cluster is configured: set ADMITFN_CLUSTER, %s", cfg.Function, how)
	case cfg.Declaration.Need("key") && e.Key == nil:
		return fmt.Errorf("%s needs a key, but no key is configured: set ADMITFN_KEY, %s", cfg.Function, how)
	case cfg.Declaration.Need("network") && e.HTTP == nil:
		return fmt.Errorf("%s needs the network, but Env.HTTP is nil", cfg.Function)
	}
	return nil
}

// Behaviour decides. It knows nothing of serving HTTP, clouds or modes.
type Behaviour struct {
	// Routes has a handler for each route that the settings turn on.
	Routes map[string]Handler
	// Checks are run for a probe. The core adds those for the cluster and the declared rights.
	Checks []Check
	// Notice, if any, is something the operator should know about these
	// settings. It is logged at start and shown in a probe's answer.
	Notice string
}

// Check reports whether something that a behaviour relies on can be reached.
// Any user can send a probe, so neither result may hold a secret.
type Check struct {
	Name string
	Run  func(context.Context) (detail string, err error)
}

// Validate checks all that is needed to register and deploy the function, whatever its settings.
func (f Function) Validate() error {
	if f.New == nil {
		return fmt.Errorf("%s has no New", f.Name)
	}
	return config.Validate(f.Name, f.Declaration)
}

// Configure checks the function's part of the configuration, given as JSON.
func (f Function) Configure(settings []byte) (*config.Config, error) {
	cfg, _, err := f.build(Options{Settings: settings})
	return cfg, err
}

func (f Function) build(opts Options) (_ *config.Config, _ Behaviour, err error) {
	cfg, env := opts.Config, opts.Env
	if cfg == nil {
		if cfg, err = config.Parse(f.Name, f.Declaration, opts.Settings); err != nil {
			return nil, Behaviour{}, err
		}
	}
	if env.Now == nil {
		env.Now = func() time.Time { return time.Now().Round(0) }
	}
	if env.Log == nil {
		env.Log = slog.New(slog.DiscardHandler)
	}
	behaviour, err := f.New(cfg, env)
	if err != nil {
		return nil, Behaviour{}, err
	}
	for _, route := range cfg.Routes() {
		h := behaviour.Routes[route.Name]
		served := h.decode != nil
		if route.Type == config.Events {
			served = h.read != nil
		}
		if !served {
			return nil, Behaviour{}, fmt.Errorf("%s declares the %s route %q but has no such handler", f.Name, route.Type, route.Name)
		}
	}
	return cfg, behaviour, nil
}
