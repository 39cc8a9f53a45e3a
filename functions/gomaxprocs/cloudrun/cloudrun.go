// Package cloudrun is gomaxprocs for Cloud Run functions, whose buildpack
// imports a package for what it registers.
package cloudrun

import (
	"github.com/admitfn/admitfn/functions/gomaxprocs"
	"github.com/admitfn/admitfn/shared/framework"
)

func init() { framework.Deploy(gomaxprocs.Function(), nil) }
