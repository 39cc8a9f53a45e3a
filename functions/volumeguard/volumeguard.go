// Package volumeguard refuses workloads that would fight over a PersistentVolumeClaim.
//
// It matches workloads, their scale subresources, autoscalers and new claims. It
// reads the claims, what is behind them, and the namespace's workloads and pods,
// and changes none of them. Its only writes are short reservations, in Leases of
// its own, which cover the gap between its answer and the object being stored.
package volumeguard

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

//go:embed declaration.yaml
var declaration []byte

// Function returns the volumeguard webhook.
func Function() admission.Function { return function(func(*guard) {}) }

func function(adapt func(*guard)) admission.Function {
	return admission.Function{Name: "volumeguard", Declaration: declaration, New: func(cfg *config.Config, env admission.Env) (admission.Behaviour, error) {
		g := &guard{client: env.Cluster, source: live{env.Cluster}, now: env.Now}
		if err := cfg.Decode(&g.settings); err != nil {
			return admission.Behaviour{}, err
		}
		adapt(g)
		return admission.Behaviour{
			Routes: map[string]admission.Handler{"validate": admission.Handle(g.admit)},
			Checks: []admission.Check{{Name: "cluster", Run: g.check}},
		}, nil
	}}
}

type settings struct {
	Strict       bool `json:"strict"`
	Reservations bool `json:"reservations"`
}

type guard struct {
	settings
	client *kube.Client
	source source
	now    func() time.Time
	// observe is nil unless this is a survey.
	observe func(*admission.Request, Facts)
}

var errNoCluster = errors.New("no cluster is configured")

// check makes reads that need the function's rights, which signing in alone does not prove.
func (g *guard) check(ctx context.Context) (string, error) {
	if g.client == nil {
		return "", errNoCluster
	}
	_, err := g.source.get(ctx, kube.Path("v1", "persistentvolumes", "", "admitfn-probe"), &struct{}{})
	if err == nil && g.Reservations {
		_, err = g.source.get(ctx, kube.Path(leaseAPI, "leases", leaseNamespace, leaseName("", "")), &struct{}{})
	}
	return "", err
}

func (g *guard) admit(ctx context.Context, req *admission.Request, o, old *object) (admission.Decision, error) {
	switch {
	case g.client == nil:
		return admission.Decision{}, errNoCluster
	case o.Meta().Annotations[skipAnnotation] == "skip":
		return admission.Allow("opted-out"), nil
	case o.Meta().DeletionTimestamp != "":
		return admission.Allow("being-deleted"), nil
	}
	h := &hearing{guard: g, namespace: req.Namespace}
	d, err := h.dispatch(ctx, req, o, old)
	if err == nil && g.observe != nil {
		g.observe(req, h.facts())
	}
	return d, err
}

func (h *hearing) dispatch(ctx context.Context, req *admission.Request, o, old *object) (admission.Decision, error) {
	switch req.Resource.Resource {
	case "persistentvolumeclaims":
		return h.admitClaim(ctx, o)
	case "horizontalpodautoscalers":
		return h.admitAutoscaler(ctx, o, old)
	}
	k, ok := findKind(func(k kind) bool { return k.resource == req.Resource.Resource })
	switch {
	case !ok:
		return admission.Decision{}, fmt.Errorf("the declared resource %s is not a known kind", req.Resource.Resource)
	case req.SubResource == "scale":
		return h.admitScale(ctx, k, req.Name, o, old)
	}
	h.subject = newWorkload(k.name, h.namespace, o)
	h.notes = annotationWarnings(o, h.subject)
	if old != nil {
		h.old = newWorkload(k.name, h.namespace, old)
	}
	return h.admitWorkload(ctx)
}
