// Package autonamespace creates a missing namespace on first use, with the labels
// and the objects that the operator chose.
//
// A stock API server refuses a write to a missing namespace before it calls any
// webhook, so there are two triggers: the audit event of such a refusal, and a
// webhook for API servers that run without NamespaceLifecycle. It reads namespaces,
// changes none but its own, deletes nothing, and neither patches nor refuses a request.
//
// A namespace is half-made until its objects are there. Meanwhile a declared admission
// policy refuses new workloads in it, and either trigger takes such an attempt to finish it.
package autonamespace

import (
	_ "embed"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

//go:embed declaration.yaml
var declaration []byte

//go:embed audit-policy.yaml
var auditPolicy string

// AuditPolicy returns, as YAML, an audit policy that records what the audit trigger needs and little else.
func AuditPolicy() string { return auditPolicy }

// Function returns the autonamespace function.
func Function() admission.Function {
	return admission.Function{Name: "autonamespace", Declaration: declaration, New: newBehaviour}
}

func newBehaviour(cfg *config.Config, env admission.Env) (admission.Behaviour, error) {
	s, err := readSettings(cfg)
	if err != nil {
		return admission.Behaviour{}, err
	}
	p := &provisioner{settings: s, cluster: env.Cluster}
	return admission.Behaviour{Routes: map[string]admission.Handler{
		"audit":     admission.HandleEvents((&auditTrigger{p, env.Now}).readBatch),
		"provision": admission.Handle(newWebhookTrigger(p, env.Now).admit),
	}}, nil
}
