// Package cloudrun is sidecar for Cloud Run functions, whose buildpack
// imports a package for what it registers.
package cloudrun

import (
	"github.com/admitfn/admitfn/functions/sidecar"
	"github.com/admitfn/admitfn/shared/framework"
)

func init() { framework.Deploy(sidecar.Function(), nil) }
