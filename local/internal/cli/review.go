package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/local/internal/cli/bundled"
	"github.com/admitfn/admitfn/local/internal/cluster/api"

	"github.com/spf13/cobra"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/manifest"
	"github.com/admitfn/admitfn/local/internal/review/render"
	"github.com/admitfn/admitfn/local/internal/review/report"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/local/internal/terminal"
)

// reviewFlags binds each flag to the options of the step that it is for.
type reviewFlags struct {
	read                  render.Options
	judge                 simulate.Options
	config, kubeconfig    string
	state, values, failOn []string
	output                format
}

// failOnRules has the values of --fail-on.
var failOnRules = map[string]report.Rule{"denial": report.Denied, "missing-fact": report.MissingFact, "warning": report.Warning}

func reviewCommand(functions catalog.Catalog) *cobra.Command {
	var flags reviewFlags
	cmd := &cobra.Command{
		Use:   "review PATH...",
		Short: "Show what admission would do to manifests",
		Long: "Runs the functions on files, folders or standard input (-) as a cluster would, and for a workload on its\n" +
			"pods too. It renders kustomizations and charts, and follows Flux's and Argo CD's objects to what they deploy.\n" +
			"It needs no cluster, never writes to one and never signs.\n\n" +
			"Exit status: 0 allowed, 1 something is denied or lacks a fact, 2 something could not be evaluated.",
		Example: "  admitfn review deploy/\n" +
			"  admitfn review . --state cluster.yaml --exclude examples -o github\n" +
			"  admitfn review charts/shop --values prod.yaml --config admitfn.yaml -n shop\n" +
			"  admitfn review clone.yaml --kubeconfig ~/.kube/config --as alice",
		Args: func(_ *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New(`name a file, a folder or "-" for standard input, as in "admitfn review deploy/"`)
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(render.Extensions(), cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, paths []string) error {
			defer collectLess()()
			review, err := flags.review(cmd, functions, paths)
			if err == nil {
				err = writeReview(cmd, review, flags.output.name)
			}
			if err != nil {
				return err
			}
			return finish(cmd.ErrOrStderr(), review.Errors, review.Fails())
		},
	}
	flags.register(cmd)
	return cmd
}

func (flags *reviewFlags) register(cmd *cobra.Command) {
	configFlag(cmd, &flags.config)
	formatFlag(cmd, &flags.output, "diff", "yaml", "json", "sarif", "junit", "github")
	networkFlag(cmd, &flags.judge.Network)
	textFlag(cmd, &flags.judge.Namespace, "namespace", "n", "`NAMESPACE` of the objects that name none (default: that of --kubeconfig, or \"default\")")
	textFlag(cmd, &flags.read.Release, "release", "", "a chart's release `NAME` (default: what its HelmRelease or Application says, or the chart's own name)")
	textFlag(cmd, &flags.judge.User.Username, "as", "", "the `USER` who applies the manifests (default: that of --kubeconfig, or nobody in particular)")
	set := cmd.Flags()
	set.StringArrayVar(&flags.judge.User.Groups, "as-group", nil, "a `GROUP` of that user; repeat it for more")
	set.StringArrayVar(&flags.state, "state", nil, "`PATH` of manifests that the cluster holds already; repeat it for more")
	set.StringVar(&flags.kubeconfig, "kubeconfig", "", "kubeconfig `FILE` of a cluster to read the other facts from (default: no cluster; $KUBECONFIG is not read)")
	set.StringArrayVar(&flags.read.Exclude, "exclude", nil, "leave out the files and folders whose name or path matches this `GLOB`, in which ** spans folders; repeat it for more")
	set.StringArrayVar(&flags.values, "values", nil, "values `FILE` for the charts that no HelmRelease or Application deploys; repeat it for more")
	set.BoolVar(&flags.read.Fetch, "fetch", false, "download remote charts, dependencies, bases and Git sources; only for a branch that you trust")
	set.StringSliceVar(&flags.failOn, "fail-on", []string{"missing-fact"}, "the least `FINDING` for which to exit with 1: denial, missing-fact or warning")
	_ = cmd.RegisterFlagCompletionFunc("fail-on", cobra.FixedCompletions(slices.Sorted(maps.Keys(failOnRules)), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func networkFlag(cmd *cobra.Command, network *bool) {
	cmd.Flags().BoolVar(network, "network", false, "let the functions that need the network use it, as images does to ask registries")
}

func (flags *reviewFlags) review(cmd *cobra.Command, functions catalog.Catalog, paths []string) (review report.Review, _ error) {
	readers := slices.DeleteFunc(slices.Concat(paths, flags.state, flags.values), func(path string) bool { return path != "-" })
	if len(readers) > 1 {
		return review, errors.New("standard input can be only one of the input, --state and --values")
	}
	for _, name := range flags.failOn {
		if failOnRules[name] == "" {
			return review, fmt.Errorf("--fail-on %q: want denial, missing-fact or warning", name)
		}
		review.FailOn = append(review.FailOn, failOnRules[name])
	}
	if err := flags.configure(cmd.Context(), functions); err != nil {
		return review, err
	}
	progress := terminal.Progress(cmd.ErrOrStderr())
	flags.read.Stdin, flags.read.Progress, flags.judge.Progress = cmd.InOrStdin(), progress, progress
	defer progress("")

	input, err := flags.load(cmd.Context(), paths)
	if err != nil {
		return review, err
	}
	progress("")
	noteLeftOut(cmd.ErrOrStderr(), input.LeftOut)
	review.Report, err = simulate.Run(cmd.Context(), flags.judge, input.Groups...)
	review.Errors = append(input.Errors, review.Errors...)
	if len(review.Results)+len(review.Errors) == 0 {
		// Most often the command that feeds this one has failed, which must not pass for "allowed".
		review.Errors = append(review.Errors, &manifest.Error{File: strings.Join(paths, ", "), Cause: errors.New("there is no object to review")})
	}
	return review, err
}

// configure reads the configuration, and asks the cluster of --kubeconfig about itself.
func (flags *reviewFlags) configure(ctx context.Context, functions catalog.Catalog) (err error) {
	opts := &flags.judge
	opts.Traits = bundled.Traits()
	if flags.config == "" {
		opts.Unconfigured = functions.Names()
	}
	if opts.Functions, err = functions.Load(flags.config); err != nil || flags.kubeconfig == "" {
		return err
	}
	if opts.User.Username == "" && len(opts.User.Groups) > 0 {
		return errors.New("with --kubeconfig, --as-group needs --as")
	}
	client, namespace, err := api.Connect(flags.kubeconfig, false)
	if err != nil {
		return err
	}
	opts.Cluster, opts.Namespace = client.Transport, cmp.Or(opts.Namespace, namespace)

	// It is always asked who we are, so that one that is down or refuses us is reported once.
	self, err := client.WhoAmI(ctx)
	if err != nil {
		return err
	}
	if opts.User.Username == "" {
		opts.User = self
	}
	var version struct {
		GitVersion string `json:"gitVersion"`
	}
	if err := client.Kube().Get(ctx, "/version", &version); err != nil {
		return fmt.Errorf("read the cluster's version: %w", err)
	}
	opts.Version = version.GitVersion
	opts.Served, _ = client.Resources(ctx, func(string) bool { return true }) // the kinds of a group that does not answer are guessed
	return nil
}

// load reads the state and the input.
func (flags *reviewFlags) load(ctx context.Context, paths []string) (input render.Input, err error) {
	read, judge := &flags.read, &flags.judge
	read.Private, read.Other = flags.kubeconfig, slices.Concat([]string{flags.config, flags.kubeconfig}, flags.state, flags.values)
	read.Namespace, read.KubeVersion, read.Served = judge.Namespace, judge.Version, judge.Served
	for _, name := range flags.values { // each is read once, since a pipe cannot be read for every chart
		var text []byte
		if name == "-" {
			text, err = io.ReadAll(read.Stdin)
		} else {
			text, err = os.ReadFile(name)
		}
		if err != nil {
			return input, fmt.Errorf("--values: %w", err)
		}
		read.Values = append(read.Values, text)
	}
	input, err = render.Load(ctx, paths, flags.state, *read)
	judge.State = input.State
	return input, err
}

// collectLess trades memory for time until its result is called: most of what a review allocates is garbage at once.
func collectLess() (undo func()) {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	percent := debug.SetGCPercent(200)
	return func() { debug.SetGCPercent(percent) }
}

func noteLeftOut(stderr io.Writer, leftOut map[render.Reason][]string) {
	out := terminal.NewPrinter(stderr)
	for _, why := range slices.Sorted(maps.Keys(leftOut)) {
		paths := slices.Compact(slices.Sorted(slices.Values(leftOut[why])))
		if len(paths) > 0 {
			out.Linef(terminal.Plain, "admitfn: left out %s %s: %.2000s", terminal.Count(len(paths), "file"), why, strings.Join(paths, ", "))
		}
	}
	_ = out.Flush() // it is only a note
}

func writeReview(cmd *cobra.Command, review report.Review, format string) error {
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	switch format {
	case "json":
		return review.WriteJSON(stdout)
	case "github":
		return review.WriteGitHub(stdout)
	case "yaml":
		return errors.Join(review.WriteYAML(stdout), review.WriteFailures(stderr))
	case "sarif":
		return errors.Join(review.WriteSARIF(stdout), review.WriteFailures(stderr))
	case "junit":
		return errors.Join(review.WriteJUnit(stdout), review.WriteFailures(stderr))
	}
	return review.WriteDiff(stdout)
}
