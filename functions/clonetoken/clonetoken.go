// Package clonetoken authorizes the clones of CDI DataVolumes and signs the token
// that CDI's controller asks for.
//
// Both routes match the CREATE and UPDATE of a DataVolume. The mint route asks the
// cluster whether the requester may read the source, and refuses or writes a token.
// The verify route signs nothing: it refuses a clone that is due a token and has no
// valid one, which is how an outage of the mint route fails closed.
//
// It reads namespaces and DataSources and posts access reviews. It never looks up
// a PVC or a snapshot, and writes nothing.
package clonetoken

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/cache"
	"github.com/admitfn/admitfn/shared/config"
)

//go:embed declaration.yaml
var declaration []byte

// maxLifetime bounds how long a token outlasts the right that it was given for.
const maxLifetime = 24 * time.Hour

// Function returns the clonetoken webhook.
func Function() admission.Function {
	return admission.Function{Name: "clonetoken", Declaration: declaration, New: newBehaviour}
}

// cluster is all that the function asks of the API server.
type cluster interface {
	Get(ctx context.Context, path string, into any) error
	Create(ctx context.Context, path string, object, into any) error
}

// notary serves both routes.
type notary struct {
	cluster  cluster
	keys     *cache.Value[keyring]
	now      func() time.Time
	lifetime time.Duration
}

func newBehaviour(cfg *config.Config, env admission.Env) (admission.Behaviour, error) {
	var settings struct {
		Lifetime string `json:"lifetime"`
	}
	if err := cfg.Decode(&settings); err != nil {
		return admission.Behaviour{}, err
	}
	lifetime, err := time.ParseDuration(settings.Lifetime)
	if err != nil || lifetime < time.Second || lifetime > maxLifetime {
		return admission.Behaviour{}, fmt.Errorf("%s.lifetime: %q is not a duration from 1s to 24h, such as 5m", cfg.Function, settings.Lifetime)
	}
	n := &notary{cluster: env.Cluster, keys: cacheKeys(env), now: env.Now, lifetime: lifetime}
	return admission.Behaviour{
		Routes: map[string]admission.Handler{"mint": admission.Handle(n.mint), "verify": admission.Handle(n.verify)},
		Checks: []admission.Check{{Name: "cluster", Run: n.checkCluster}, {Name: "key", Run: n.checkKey}},
	}, nil
}

// checkCluster uses each of the function's rights, as a missing one is the likeliest fault.
func (n *notary) checkCluster(ctx context.Context) (string, error) {
	probe := ref{Namespace: "default", Name: "admitfn-probe"}
	if _, err := n.authorize(ctx, admission.User{Username: "admitfn-probe"}, source{claim, probe}); err != nil {
		return "", err
	}
	_, err := n.resolve(ctx, source{dataSource, probe}, probe.Namespace)
	return "", err
}

// checkKey gives the signing key's kid. A key that only outlasts an outage is a failure here.
func (n *notary) checkKey(ctx context.Context) (string, error) {
	keys, err := n.keys.Get(ctx)
	if err != nil {
		return "", err
	}
	if keys.Stale != nil {
		return "", fmt.Errorf("the last good key serves for at most an hour: %w", keys.Stale)
	}
	return keys.Value.signer().id, nil
}
