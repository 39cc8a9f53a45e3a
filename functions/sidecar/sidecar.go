// Package sidecar is not built yet: it declares no route, so it is never called.
package sidecar

import (
	_ "embed"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

//go:embed declaration.yaml
var declaration []byte

// Function returns the sidecar webhook.
func Function() admission.Function {
	return admission.Function{Name: "sidecar", Declaration: declaration, New: func(*config.Config, admission.Env) (admission.Behaviour, error) {
		return admission.Behaviour{}, nil
	}}
}
