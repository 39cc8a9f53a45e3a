// Command lambda is sidecar for AWS Lambda.
package main

import (
	"github.com/admitfn/admitfn/functions/sidecar"
	"github.com/admitfn/admitfn/shared/awslambda"
)

func main() { awslambda.Start(sidecar.Function(), nil) }
