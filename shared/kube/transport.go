package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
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
// It survives connections that died while idle, and never sends a write twice.
func (e Endpoint) Transport() (http.RoundTripper, error) {
	server, err := url.Parse(e.Server)
	if err != nil || server.Scheme != "https" || server.Host == "" {
		return nil, errors.New("the cluster's address is not an https URL") // not quoted: it may hold a password
	}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return &transport{server: server, token: e.Token, pool: pool{&http.Transport{
		TLSClientConfig: e.TLS,
		Protocols:       protocols,
		// net/http checks this against the wall clock, so it holds across a freeze.
		IdleConnTimeout:     30 * time.Second,
		MaxIdleConnsPerHost: 64,
		// The pool decides how long a write waits to be asked for; net/http must not send it unasked.
		ExpectContinueTimeout: time.Hour,
	}}}, nil
}

type transport struct {
	server *url.URL
	token  func(context.Context) (string, error)
	pool   pool
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	out := req.Clone(req.Context())
	out.URL.Scheme, out.URL.Host = t.server.Scheme, t.server.Host
	// A gateway such as Rancher's serves a cluster under a path.
	out.URL.Path = strings.TrimSuffix(t.server.Path, "/") + req.URL.Path
	out.URL.RawPath = strings.TrimSuffix(t.server.EscapedPath(), "/") + req.URL.EscapedPath()
	if t.token != nil {
		token, err := t.token(req.Context())
		if err != nil {
			return nil, fmt.Errorf("sign in to the cluster: %w", err)
		}
		out.Header.Set("Authorization", "Bearer "+token)
	}
	return t.pool.send(out)
}
