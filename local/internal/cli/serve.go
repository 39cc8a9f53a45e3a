package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"
	"github.com/spf13/cobra"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/sandbox/process"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/caller"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/framework"
	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/kubeconfig"
)

type serveFlags struct {
	port               uint16
	config, kubeconfig string
	noAuth             bool
}

func serveCommand(functions catalog.Catalog) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve FUNCTION",
		Short: "Run one function under functions-framework on 127.0.0.1",
		Long: `Runs one function as Cloud Run would, each route at /ROUTE. It reads the variables that a deployed one does:
  ADMITFN_CALLERS                      the digests of its secrets, unless --no-auth
  ADMITFN_CONFIG, ADMITFN_CONFIG_FILE  its settings as JSON, unless --config
  ADMITFN_KEY                          the path of its key, if it needs one

With FUNCTION_TARGET set, admitfn alone does the same on PORT, and asks for a secret only if ADMITFN_CALLERS is set.`,
		Example: "  admitfn serve gomaxprocs --no-auth\n" +
			"  curl -H 'Content-Type: application/json' --data-binary @review.json http://127.0.0.1:8080/",
		Args:      cobra.ExactArgs(1),
		ValidArgs: functions.Names(),
		RunE:      func(cmd *cobra.Command, args []string) error { return serve(cmd, functions, args[0], flags) },
	}
	cmd.Flags().Uint16Var(&flags.port, "port", 8080, "port `N` on 127.0.0.1; 0 picks a free one")
	cmd.Flags().StringVar(&flags.kubeconfig, "kubeconfig", "", "kubeconfig `FILE`, for a function that calls the cluster; self-contained, with no exec plugin")
	cmd.Flags().BoolVar(&flags.noAuth, "no-auth", false, "ask for no secret, and serve the main route at /")
	configFlag(cmd, &flags.config)
	return cmd
}

// asFramework returns the arguments of "serve" if the command is started as functions-framework's
// own programs are: with FUNCTION_TARGET, perhaps with PORT, and with no subcommand.
func asFramework(root *cobra.Command, args []string) []string {
	target := os.Getenv("FUNCTION_TARGET")
	found, _, err := root.Find(args)
	hasSubcommand := found != root || err != nil || slices.Contains(args, "--version")
	if target == "" || hasSubcommand {
		return args
	}
	noAuth := os.Getenv(caller.Variable) == ""
	return append([]string{"serve", target, "--port=" + cmp.Or(os.Getenv("PORT"), "8080"), "--no-auth=" + strconv.FormatBool(noAuth)}, args...)
}

func serve(cmd *cobra.Command, functions catalog.Catalog, name string, flags serveFlags) error {
	fn, err := functions.Find(name)
	if err != nil {
		return err
	}
	opts := admission.OptionsFromEnvironment()
	if flags.config != "" {
		// Whatever the variables say of the settings, a fault included, no longer counts.
		opts = admission.Options{Callers: opts.Callers, Delivery: opts.Delivery}
		enabled, err := functions.Load(flags.config)
		if err != nil {
			return err
		}
		if opts.Settings = catalog.Lookup(enabled, name).Settings; opts.Settings == nil {
			return fmt.Errorf("%s does not turn %s on; add the line \"%[2]s: {}\"", flags.config, name)
		}
	}
	opts.NoAuth = flags.noAuth
	if !opts.NoAuth && opts.Callers == "" && opts.Delivery == "" {
		return fmt.Errorf("no credential is configured: set ADMITFN_CALLERS, or pass --no-auth to try %s locally", name)
	}
	if opts.Env, err = localEnv(fn, flags.kubeconfig); err != nil {
		return err
	}
	if err := framework.Register(fn, opts); err != nil {
		return err
	}
	return listen(cmd, name, int(flags.port))
}

func listen(cmd *cobra.Command, name string, port int) error {
	if port == 0 {
		ports, err := process.FreePorts(1)
		if err != nil {
			return err
		}
		port = ports[0]
	}
	if err := os.Setenv("FUNCTION_TARGET", name); err != nil {
		return err
	}
	slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)).Info("serving", "function", name, "url", "http://"+process.Address(port))
	return funcframework.StartHostPort("127.0.0.1", strconv.Itoa(port))
}

// localEnv gives a function its kubeconfig and its key from files, in place of a cloud's secret store.
// The function reads them again from time to time, so either file can be replaced while it runs.
func localEnv(fn admission.Function, kubeconfigPath string) (env admission.Env, _ error) {
	declaration, err := config.ReadDeclaration(fn.Name, fn.Declaration)
	if err != nil {
		return env, err
	}
	file := func(path string) func(context.Context) ([]byte, error) {
		return func(context.Context) ([]byte, error) { return os.ReadFile(path) }
	}
	if declaration.Need("cluster") {
		if kubeconfigPath == "" {
			return env, fmt.Errorf("%s calls the cluster: pass --kubeconfig", fn.Name)
		}
		text, readErr := os.ReadFile(kubeconfigPath)
		if _, err := kubeconfig.Parse(text); err != nil {
			return env, fmt.Errorf("--kubeconfig: %w", cmp.Or(readErr, err))
		}
		env.Cluster = kube.New(kubeconfig.Transport(file(kubeconfigPath)))
	}
	if declaration.Need("key") {
		path := os.Getenv("ADMITFN_KEY")
		isTheKey := strings.Contains(path, "\n") || strings.Contains(path, "-----") // a failure to open it would quote it
		if path == "" || isTheKey {
			return env, fmt.Errorf(`%s needs a key: set ADMITFN_KEY to the path of one, not the key itself, as from "openssl genrsa -out %[1]s.key 2048"`, fn.Name)
		}
		env.Key = file(path)
	}
	return env, nil
}
