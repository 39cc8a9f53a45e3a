// Command lambda is gomaxprocs for AWS Lambda.
package main

import (
	"github.com/admitfn/admitfn/functions/gomaxprocs"
	"github.com/admitfn/admitfn/shared/awslambda"
)

func main() { awslambda.Start(gomaxprocs.Function(), nil) }
