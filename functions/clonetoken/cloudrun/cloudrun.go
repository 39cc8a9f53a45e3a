// Package cloudrun is clonetoken for Cloud Run functions, whose buildpack
// imports a package for what it registers.
package cloudrun

import (
	"github.com/admitfn/admitfn/functions/clonetoken"
	"github.com/admitfn/admitfn/shared/framework"
	"github.com/admitfn/admitfn/shared/gcpenv"
)

func init() { framework.Deploy(clonetoken.Function(), gcpenv.Load) }
