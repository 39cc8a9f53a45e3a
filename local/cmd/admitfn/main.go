// Command admitfn runs, tries and checks admitfn's functions on this machine.
package main

import (
	"context"
	"os"

	"github.com/admitfn/admitfn/local/internal/cli"
)

func main() { os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
