// Package cloudrun is volumeguard for Cloud Run functions, whose buildpack
// imports a package for what it registers.
package cloudrun

import (
	"github.com/admitfn/admitfn/functions/volumeguard"
	"github.com/admitfn/admitfn/shared/framework"
	"github.com/admitfn/admitfn/shared/gcpenv"
)

func init() { framework.Deploy(volumeguard.Function(), gcpenv.Load) }
