// Package clonetoken authorizes the clones of CDI DataVolumes and signs the token
// that CDI's controller asks for.
//
// Both routes match the CREATE and UPDATE of a DataVolume. The mint route asks the
// cluster whether the requester may read the source, and refuses the clone or grants it.
// The verify route signs nothing: it refuses a clone that the mint route should have
// granted and did not, which is how an outage of the mint route fails closed.
//
// By default ("trust: cluster") the grant is only a marker. The API server stores a marker
// only if a ValidatingAdmissionPolicy finds that the real requester has the right, and the
// next UPDATE exchanges a stored marker for a token. So a review that did not come from the
// API server gets no token that the cluster has not authorized. Under "trust: caller" the
// function believes the user named in the review, and the grant is a token.
//
// It reads namespaces and DataSources, posts access reviews and, under "trust: cluster",
// reads DataVolumes and its policy. It never looks up a PVC or a snapshot, and writes nothing.
package clonetoken

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/cache"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

//go:embed declaration.yaml
var declaration []byte

// maxLifetime bounds how long a token or a marker outlasts the right that it was given for.
const maxLifetime = 24 * time.Hour

// Function returns the clonetoken webhook.
func Function() admission.Function {
	return admission.Function{Name: "clonetoken", Declaration: declaration, New: newBehaviour}
}

// webhook serves both routes.
type webhook struct {
	cluster  *kube.Client
	keys     *cache.Value[keyring]
	now      func() time.Time
	lifetime time.Duration
	// policy is the one that the function declares. It is nil under "trust: caller".
	policy *policy
}

func newBehaviour(cfg *config.Config, env admission.Env) (admission.Behaviour, error) {
	var settings struct {
		Lifetime string `json:"lifetime"`
		Trust    string `json:"trust"`
	}
	if err := cfg.Decode(&settings); err != nil {
		return admission.Behaviour{}, err
	}
	lifetime, err := time.ParseDuration(settings.Lifetime)
	if err != nil || lifetime < time.Second || lifetime > maxLifetime {
		return admission.Behaviour{}, config.Errorf("clonetoken.lifetime", "%q is not a duration from 1s to 24h, such as 5m", settings.Lifetime)
	}
	w := &webhook{cluster: env.Cluster, keys: cacheKeys(env), now: env.Now, lifetime: lifetime}
	checks := []admission.Check{{Name: "key", Run: w.checkKey}}
	if settings.Trust == "cluster" {
		w.policy = new(policy)
		for i := range w.policy {
			if err := json.Unmarshal(cfg.Declaration.Objects[i].Object, &w.policy[i]); err != nil {
				return admission.Behaviour{}, fmt.Errorf("read the declared admission policy: %w", err)
			}
		}
		checks = append(checks, admission.Check{Name: "policy", Run: w.checkPolicy})
	}
	return admission.Behaviour{
		Routes: map[string]admission.Handler{"mint": admission.Handle(w.mint), "verify": admission.Handle(w.verify)},
		Checks: checks,
	}, nil
}

func (w *webhook) trustsCaller() bool { return w.policy == nil }

func (w *webhook) checkPolicy(ctx context.Context) (string, error) {
	_, err := w.policyVersion(ctx)
	return "", err
}

// checkKey gives the signing key's kid. It fails if the secret store does, even while a cached key still serves.
func (w *webhook) checkKey(ctx context.Context) (string, error) {
	keys, err := w.keys.Get(ctx)
	if err != nil {
		return "", err
	}
	if keys.Stale != nil {
		return "", fmt.Errorf("the last good key serves for at most an hour: %w", keys.Stale)
	}
	return keys.Value.signer().id, nil
}
