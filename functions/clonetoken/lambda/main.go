// Command lambda is clonetoken for AWS Lambda.
package main

import (
	"github.com/admitfn/admitfn/functions/clonetoken"
	"github.com/admitfn/admitfn/shared/awsenv"
	"github.com/admitfn/admitfn/shared/awslambda"
)

func main() { awslambda.Start(clonetoken.Function(), awsenv.Load) }
