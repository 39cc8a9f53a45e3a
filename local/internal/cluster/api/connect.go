package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// timeout is for one call, and just past the API server's own limit.
const timeout = 70 * time.Second

// Connect reaches the current context of a kubeconfig as kubectl does, and returns its namespace too. With no
// path it takes $KUBECONFIG, then ~/.kube/config. The client sends only reads, access reviews and dry runs.
// With mayPause it also patches webhook configurations and admission policies.
func Connect(path string, mayPause bool) (_ Client, namespace string, _ error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = path, nil // migration would write to the home folder
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	cfg, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return Client{}, "", errors.New("no cluster is configured: pass --kubeconfig or set KUBECONFIG, with a current context")
	}
	if err != nil {
		return Client{}, "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	namespace, _, namespaceErr := loader.Namespace()
	server, _, serverErr := rest.DefaultServerUrlFor(cfg)
	next, err := rest.TransportFor(cfg)
	if err := cmp.Or(namespaceErr, serverErr, err); err != nil {
		return Client{}, "", fmt.Errorf("use the kubeconfig: %w", err)
	}
	client := &http.Client{Transport: next, Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return Client{connection{server, client, mayPause}}, namespace, nil
}

type connection struct {
	server   *url.URL
	client   *http.Client
	mayPause bool
}

func (c connection) RoundTrip(req *http.Request) (*http.Response, error) {
	pauses := c.mayPause && req.Method == http.MethodPatch && strings.HasPrefix(req.URL.Path, "/apis/admissionregistration.k8s.io/")
	if !pauses && !onlyReads(req) {
		return nil, errors.New("this command never sends such a write")
	}
	out := req.Clone(req.Context())
	out.URL.Scheme, out.URL.Host = c.server.Scheme, c.server.Host
	// Rancher and other gateways serve a cluster under a path.
	out.URL.Path = strings.TrimSuffix(c.server.Path, "/") + req.URL.Path
	out.URL.RawPath = strings.TrimSuffix(c.server.EscapedPath(), "/") + req.URL.EscapedPath()
	resp, err := c.client.Do(out)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // the caller names the request
	}
	return resp, err
}

var accessReview = regexp.MustCompile(`^/apis/(authorization|authentication)\.k8s\.io/v1/(self)?subject(access)?reviews$`)

func onlyReads(req *http.Request) bool {
	storesNothing := req.URL.RawQuery == "dryRun=All" || accessReview.MatchString(req.URL.Path)
	return req.Method == http.MethodGet || (req.Method == http.MethodPost && storesNothing)
}
