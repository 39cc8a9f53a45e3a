package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/kubeconfig"
)

// localEnv lends a function what it needs from files, in place of a cloud's stores.
func localEnv(cfg *config.Config, kubeconfigPath string) (admission.Env, error) {
	var env admission.Env
	if cfg.Declaration.Need("key") {
		env.Key = func(context.Context) ([]byte, error) { return os.ReadFile(os.Getenv("ADMITFN_KEY")) }
	}
	if !cfg.Declaration.Need("cluster") {
		return env, nil
	}
	if kubeconfigPath == "" {
		return env, fmt.Errorf("%s calls the cluster: pass --kubeconfig", cfg.Function)
	}
	text, err := os.ReadFile(kubeconfigPath)
	if err != nil {
		return env, err
	}
	endpoint, err := kubeconfig.Parse(text)
	if err != nil {
		return env, err
	}
	transport, err := endpoint.Transport()
	env.Cluster = kube.New(transport)
	return env, err
}
