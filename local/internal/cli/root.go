// Package cli is the admitfn command. Results go to standard output and
// diagnostics to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/terminal"
	"github.com/admitfn/admitfn/shared/admission"
)

// exitStatus ends a command that has already said all there is to say.
type exitStatus int

const (
	exitDenied         exitStatus = 1 // something is denied or unhealthy
	exitCannotEvaluate exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Run runs the command for a list of functions, and returns its exit status.
func Run(ctx context.Context, functions catalog.Catalog, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	version, _ := admission.Build()
	root := &cobra.Command{
		Use:   "admitfn",
		Short: "Kubernetes admission webhooks that run as serverless functions",
		Long: "Kubernetes admission webhooks that run as serverless functions.\n" +
			"Results go to standard output, in colour on a terminal unless NO_COLOR is set.",
		Example:       "  admitfn up\n  admitfn review deploy/",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		upCommand(functions), serveCommand(functions), reviewCommand(functions), manifestsCommand(functions),
		doctorCommand(functions), explainCommand(functions), scanCommand(functions),
		pauseCommand(functions, "pause", "Stop the API server's calls to a function, or to all"),
		pauseCommand(functions, "resume", "Restart the API server's calls to a paused function, or to all"),
		newCommand(functions), distCommand(functions),
	)
	root.SetArgs(asFramework(root, args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	printError(stderr, err)
	return int(exitCannotEvaluate)
}

func configFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "config", "", "configuration `FILE`, YAML or JSON (default: every function on, with its defaults)")
}

// format is the value of -o. Its first choice is the default.
type format struct {
	name    string
	choices []string
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(name string) error {
	if !slices.Contains(f.choices, name) {
		return fmt.Errorf("want one of %s", strings.Join(f.choices, ", "))
	}
	f.name = name
	return nil
}

func formatFlag(cmd *cobra.Command, f *format, choices ...string) {
	*f = format{choices[0], choices}
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(choices, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// textFlag adds a flag for which a shell offers no file names.
func textFlag(cmd *cobra.Command, value *string, name, short, usage string) {
	cmd.Flags().StringVarP(value, name, short, "", usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions) // the flag exists
}

// printError keeps a user's text in an error from acting on a terminal or a CI system.
// Further lines, such as a program's output, are marked as a part of it.
func printError(stderr io.Writer, err error) {
	prefix := "admitfn: "
	var text strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(err.Error(), "\n"), "\n") {
		text.WriteString(terminal.Clean(prefix+line) + "\n")
		prefix = "  | "
	}
	fmt.Fprint(stderr, text.String())
}

// finish prints what could not be evaluated, and returns the exit status.
func finish[E error](stderr io.Writer, failures []E, denied bool) error {
	out := terminal.NewPrinter(stderr)
	for _, err := range failures {
		out.Linef(terminal.Red, "admitfn: %v", err)
	}
	_ = out.Flush() // the status says it too
	switch {
	case len(failures) > 0:
		return exitCannotEvaluate
	case denied:
		return exitDenied
	}
	return nil
}
