// Package cloudrun is autonamespace for Cloud Run functions, whose buildpack
// imports a package for what it registers.
package cloudrun

import (
	"github.com/admitfn/admitfn/functions/autonamespace"
	"github.com/admitfn/admitfn/shared/framework"
	"github.com/admitfn/admitfn/shared/gcpenv"
)

func init() { framework.Deploy(autonamespace.Function(), gcpenv.Load) }
