package kubeconfig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/admitfn/admitfn/shared/kube"
)

// text returns a kubeconfig whose current context is not its first.
func text(cluster, user string) []byte {
	return fmt.Appendf(nil, `
current-context: b
contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b, user: b}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}, {name: b, cluster: {%s}}]
users: [{name: a, user: {exec: {command: elsewhere}}}, {name: b, user: {%s}}]`, cluster, user)
}

func inline(kind string, der []byte) string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// serve returns the server, and the fields of a cluster entry that trusts it.
func serve(t *testing.T, handler http.HandlerFunc) (*httptest.Server, string) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, fmt.Sprintf("server: %q, certificate-authority-data: %s", server.URL, inline("CERTIFICATE", server.Certificate().Raw))
}

func TestSignIn(t *testing.T) {
	server, cluster := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `"%d certificates, token %s"`, len(r.TLS.PeerCertificates), r.Header.Get("Authorization"))
	})
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	pair := "client-certificate-data: " + inline("CERTIFICATE", server.Certificate().Raw) + ", client-key-data: " + inline("PRIVATE KEY", key)
	for _, c := range []struct{ name, cluster, user, want string }{
		{"a token", cluster, `token: "abc\n"`, "0 certificates, token Bearer abc"},
		{"a client certificate", cluster, pair, "1 certificates, token "},
		{"fields that are empty or harmless", cluster + ", insecure-skip-tls-verify: false, extensions: [{name: x}]", "token: abc, exec: null", "Bearer abc"},
		{"a server name that the certificate lacks", cluster + ", tls-server-name: other.test", "token: abc", "not other.test"},
		{"no authority means the system's, which do not know this server", fmt.Sprintf("server: %q", server.URL), "token: abc", "failed to verify certificate"},
	} {
		var got string
		read := func(context.Context) ([]byte, error) { return text(c.cluster, c.user), nil }
		if err := kube.New(Transport(read)).Get(t.Context(), "/api", &got); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
	if e, err := Parse(text(`server: "https://127.0.0.1:1"`, "token: abc")); err != nil || e.TLS.RootCAs != nil {
		t.Errorf("with no authority: got %v, and roots other than the system's", err)
	}
}

func TestRefusalsNameTheCauseAndQuoteNoCredential(t *testing.T) {
	const server, token = `server: "https://127.0.0.1:1"`, "token: hunter2"
	for want, config := range map[string][]byte{
		"uses exec":                       text(server, token+", exec: {command: hunter2}"),
		"uses auth-provider":              text(server, "auth-provider: {name: oidc, config: {id-token: hunter2}}"),
		"uses tokenFile":                  text(server, "tokenFile: /hunter2"),
		"uses client-certificate,":        text(server, "client-certificate: a.crt"),
		"uses client-key,":                text(server, "client-key: a.key"),
		"uses certificate-authority,":     text(server+", certificate-authority: ca.crt", token),
		"uses insecure-skip-tls-verify":   text(server+", insecure-skip-tls-verify: true", token),
		"uses proxy-url":                  text(server+`, proxy-url: "http://u:hunter2@127.0.0.1:1"`, token),
		"uses password":                   text(server, "password: hunter2"),
		"uses as,":                        text(server, token+", as: admin"),
		"neither a token nor":             text(server, ""),
		"holds no PEM certificate":        text(server+", certificate-authority-data: aHVudGVyMg==", token),
		"not a certificate and its key":   text(server, "client-key-data: aHVudGVyMg=="),
		`"/users/1/user/client-key-data"`: text(server, "client-key-data: hunter2!"),
		"not valid YAML":                  []byte("token: [hunter2"),
		"unexpected value":                []byte("hunter2"),
		"no current-context":              nil,
		`no context "c"`:                  []byte("current-context: c"),
		`no cluster "x"`:                  []byte("{current-context: c, contexts: [{name: c, context: {cluster: x}}]}"),
		`no user "u"`:                     []byte("{current-context: c, contexts: [{name: c, context: {user: u}}]}"),
	} {
		if _, err := Parse(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestA401ReloadsTheKubeconfigOnce(t *testing.T) {
	var accepted, stored atomic.Value
	var reads, calls atomic.Int32
	_, cluster := serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer ", accepted.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	client := kube.New(Transport(func(context.Context) ([]byte, error) {
		reads.Add(1)
		if stored.Load() == "" {
			return nil, errors.New("the store is down")
		}
		return text(cluster, fmt.Sprint("token: ", stored.Load())), nil
	}))
	for _, step := range []struct {
		name, accepted, stored string
		together               int
		reads, maxCalls        int32
		want                   string
	}{
		{"the store is down at first", "a", "", 1, 1, 0, "fetch the kubeconfig: the store is down"},
		{"the first call reads it", "a", "a", 1, 1, 1, "sent"},
		{"later ones do not", "a", "a", 1, 0, 1, "sent"},
		{"a replaced token is picked up with one read", "b", "b", 20, 1, 60, "sent"},
		{"the same token is not tried twice", "c", "b", 1, 1, 1, "401"},
		{"another bad token is tried once", "c", "d", 1, 1, 2, "401"},
		{"with the store down the refusal stands", "c", "", 1, 1, 1, "401"},
	} {
		accepted.Store(step.accepted)
		stored.Store(step.stored)
		var all sync.WaitGroup
		for range step.together {
			all.Go(func() {
				var got string
				if err := client.Create(t.Context(), "/x", "sent", &got); !strings.Contains(fmt.Sprint(got, err), step.want) {
					t.Errorf("%s: got %q, %v", step.name, got, err)
				}
			})
		}
		all.Wait()
		if r, c := reads.Swap(0), calls.Swap(0); r != step.reads || c > step.maxCalls {
			t.Errorf("%s: %d reads and %d calls", step.name, r, c)
		}
	}
}
