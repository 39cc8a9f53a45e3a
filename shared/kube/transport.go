package kube

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// Endpoint is an API server and the way to sign in to it.
type Endpoint struct {
	Server string
	// TLS may be nil, for the system's roots.
	TLS *tls.Config
	// Token, if set, gives the bearer token for a request.
	Token func(context.Context) (string, error)
}

// Transport returns a transport for [New] that calls the endpoint over HTTP/1.1.
func (e Endpoint) Transport() (http.RoundTripper, error) {
	server, err := url.Parse(e.Server)
	if err != nil || server.Scheme != "https" || server.Host == "" {
		return nil, fmt.Errorf("the cluster's address %q is not an https URL", e.Server)
	}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return &transport{server: server, token: e.Token, pool: &http.Transport{
		TLSClientConfig: e.TLS,
		Protocols:       protocols,
		// net/http checks this against the wall clock, so it holds across a freeze.
		IdleConnTimeout:     30 * time.Second,
		MaxIdleConnsPerHost: 64,
	}}, nil
}

type transport struct {
	server *url.URL
	token  func(context.Context) (string, error)
	pool   *http.Transport
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	out := req.Clone(req.Context())
	out.URL.Scheme, out.URL.Host = t.server.Scheme, t.server.Host
	if t.token != nil {
		token, err := t.token(req.Context())
		if err != nil {
			return nil, fmt.Errorf("sign in to the cluster: %w", err)
		}
		out.Header.Set("Authorization", "Bearer "+token)
	}
	return t.pool.RoundTrip(out)
}
