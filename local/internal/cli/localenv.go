package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/kubeconfig"
)

// localEnv lends a function what it needs from files, in place of a cloud's stores.
// They are read again as a store's secrets are, so either can be replaced while it runs.
func localEnv(cfg *config.Config, kubeconfigPath string) (admission.Env, error) {
	var env admission.Env
	if cfg.Declaration.Need("cluster") {
		if kubeconfigPath == "" {
			return env, fmt.Errorf("%s calls the cluster: pass --kubeconfig", cfg.Function)
		}
		if err := checkKubeconfig(kubeconfigPath); err != nil {
			return env, fmt.Errorf("--kubeconfig: %w", err)
		}
		env.Cluster = kube.New(kubeconfig.Transport(fileSecret(kubeconfigPath)))
	}
	if cfg.Declaration.Need("key") {
		path := os.Getenv("ADMITFN_KEY")
		if path == "" {
			return env, fmt.Errorf("%s signs: set ADMITFN_KEY to the path of an RSA private key", cfg.Function)
		}
		if strings.Contains(path, "\n") || strings.Contains(path, "-----") { // a failure to open it would quote it
			return env, errors.New("ADMITFN_KEY: want the path of a key file, not the key itself")
		}
		env.Key = fileSecret(path)
	}
	return env, nil
}

func fileSecret(path string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return os.ReadFile(path) }
}

func checkKubeconfig(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	endpoint, err := kubeconfig.Parse(text)
	if err == nil {
		_, err = endpoint.Transport()
	}
	return err
}
