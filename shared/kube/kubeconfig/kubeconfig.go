// Package kubeconfig signs in to a cluster with a self-contained kubeconfig.
package kubeconfig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/admitfn/admitfn/shared/kube"
)

type file struct {
	CurrentContext string `json:"current-context"`
	Contexts       []struct {
		Name    string
		Context struct{ Cluster, User string }
	}
	Clusters []struct {
		Name    string
		Cluster struct {
			Server string
			CA     []byte `json:"certificate-authority-data"`
		}
	}
	Users []struct {
		Name string
		User struct{ Token string }
	}
}

// Parse returns the endpoint of a kubeconfig's current context.
func Parse(text []byte) (kube.Endpoint, error) {
	var f file
	raw, err := yaml.YAMLToJSON(text)
	if err != nil || json.Unmarshal(raw, &f) != nil {
		return kube.Endpoint{}, errors.New("the kubeconfig is not valid YAML")
	}
	var e kube.Endpoint
	for _, c := range f.Contexts {
		if c.Name != f.CurrentContext {
			continue
		}
		for _, cluster := range f.Clusters {
			if cluster.Name == c.Context.Cluster {
				e.Server, e.TLS = cluster.Cluster.Server, &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
				e.TLS.RootCAs.AppendCertsFromPEM(cluster.Cluster.CA)
			}
		}
		for _, user := range f.Users {
			if user.Name == c.Context.User {
				e.Token = func(context.Context) (string, error) { return user.User.Token, nil }
			}
		}
		return e, nil
	}
	return e, fmt.Errorf("the kubeconfig has no context %q", f.CurrentContext)
}
