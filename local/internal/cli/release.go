package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cluster/registration"
	"github.com/admitfn/admitfn/local/internal/release/dist"
	"github.com/admitfn/admitfn/local/internal/release/scaffold"
	"github.com/admitfn/admitfn/local/internal/terminal"
)

func newCommand(functions catalog.Catalog) *cobra.Command {
	opts := scaffold.Options{Taken: functions.Names()}
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Start a function of your own",
		Long: "Writes functions/NAME with a working webhook and its tests. Outside a Go module it also writes go.mod\n" +
			"and a main.go that is this whole command with your function in it. It overwrites nothing.",
		Example: "  admitfn new hello --module example.com/acme\n  go run . new another",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New(`name one function, as in "admitfn new hello --module example.com/acme"`)
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Name = args[0]
			return scaffold.Write(opts, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&opts.Module, "module", "", "`PATH` of the new Go module, such as example.com/acme")
	cmd.Flags().StringVar(&opts.Replace, "replace", "", "build the new module against this `CHECKOUT` of admitfn")
	return cmd
}

func distCommand(functions catalog.Catalog) *cobra.Command {
	var opts dist.Options
	cmd := &cobra.Command{
		Use:   "dist [FUNCTION...]",
		Short: "Build a release for Terraform to deploy",
		Long: "Builds the zips of the named functions, or of all, for AWS and Google, and an archive that holds them with the\n" +
			"Terraform modules. Run it in your own module, which also has the built-in functions, or in admitfn's checkout.",
		Example:   "  go run . dist hello gomaxprocs --version 1.4.0",
		ValidArgs: functions.Names(),
		RunE: func(cmd *cobra.Command, names []string) error {
			for _, name := range names {
				if _, err := functions.Find(name); err != nil {
					return err
				}
			}
			source, err := dist.Find(cmd.Context(), ".")
			if err != nil {
				return err
			}
			if err := source.Check(functions); err != nil {
				return err
			}
			opts.Functions, opts.Progress = names, terminal.Progress(cmd.ErrOrStderr())
			// A team's command is its own main package, which it ships as it likes.
			if !source.Team && len(names) == 0 {
				opts.Commands = []dist.Platform{{OS: "linux", Arch: "amd64"}, {OS: "linux", Arch: "arm64"}, {OS: "darwin", Arch: "amd64"}, {OS: "darwin", Arch: "arm64"}}
			}
			archive, err := source.Build(cmd.Context(), opts)
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "wrote", terminal.Clean(archive))
			return nil
		},
	}
	cmd.Flags().StringVar(&opts.Out, "out", "dist", "`DIR` for the release; an earlier release there is replaced")
	textFlag(cmd, &opts.Version, "version", "", "`VERSION` for the archive's name, the log and doctor (default: from \"git describe\")")
	return cmd
}

func manifestsCommand(functions catalog.Catalog) *cobra.Command {
	var showSecrets bool
	cmd := &cobra.Command{
		Use:   "manifests FILE",
		Short: "Print the webhook configurations and RBAC of a deployment as YAML",
		Long: `Prints what Terraform's registration module would apply, for those who register by GitOps.

FILE, or - for standard input, is what "terraform output -json" prints. It must have the
cloud module's output "deployment" under that name, and for --show-secrets its "secrets" too.
Without that flag each URL ends in a placeholder, such as ${ADMITFN_CLONETOKEN_MINT}.
With bearer tokens the URLs hold no secret.`,
		Example: "  terraform output -json | admitfn manifests - > registration.yaml\n" +
			"  terraform output -json | admitfn manifests - --show-secrets | kubectl apply --server-side -f -",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one file of Terraform's outputs, or pipe them: terraform output -json | admitfn manifests -")
			}
			read := os.ReadFile
			if args[0] == "-" {
				read = func(string) ([]byte, error) { return io.ReadAll(cmd.InOrStdin()) }
			}
			outputs, err := read(args[0])
			if err != nil {
				return fmt.Errorf("read Terraform's outputs: %w", err)
			}
			// All is made before any is printed, as a part could be applied through a pipe.
			objects, err := registration.FromOutputs(functions, outputs, showSecrets)
			if err != nil {
				return err
			}
			var text []byte
			for _, object := range objects {
				document, _ := yaml.JSONToYAML(object) // JSON is YAML
				text = fmt.Appendf(text, "---\n%s", document)
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "put the real secrets in the URLs; keep the result out of Git")
	return cmd
}
