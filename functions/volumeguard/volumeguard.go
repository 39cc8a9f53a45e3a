// Package volumeguard is not built yet: it declares no route, so it is never called.
package volumeguard

import (
	_ "embed"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

//go:embed declaration.yaml
var declaration []byte

// Function returns the volumeguard webhook.
func Function() admission.Function {
	return admission.Function{Name: "volumeguard", Declaration: declaration, New: func(*config.Config, admission.Env) (admission.Behaviour, error) {
		return admission.Behaviour{}, nil
	}}
}
