// Command lambda is autonamespace for AWS Lambda.
package main

import (
	"github.com/admitfn/admitfn/functions/autonamespace"
	"github.com/admitfn/admitfn/shared/awsenv"
	"github.com/admitfn/admitfn/shared/awslambda"
)

func main() { awslambda.Start(autonamespace.Function(), awsenv.Load) }
