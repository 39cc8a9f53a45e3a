// Command lambda is volumeguard for AWS Lambda.
package main

import (
	"github.com/admitfn/admitfn/functions/volumeguard"
	"github.com/admitfn/admitfn/shared/awsenv"
	"github.com/admitfn/admitfn/shared/awslambda"
)

func main() { awslambda.Start(volumeguard.Function(), awsenv.Load) }
