package api

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAClientWritesOnlyIfItMay(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen", r.Header.Get("Authorization")+" "+r.URL.RequestURI())
	}))
	defer server.Close()
	dir := t.TempDir()
	const plugin = `#!/bin/sh
echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"from-plugin"}}'`
	kubeconfig := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: k, user: u, namespace: shop}}],
  clusters: [{name: k, cluster: {server: "%s/gateway/", certificate-authority: ca.pem}}],
  users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin, interactiveMode: Never}}}]}`, server.URL)
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600),
		os.WriteFile(filepath.Join(dir, "plugin"), []byte(plugin), 0o700),
		os.WriteFile(filepath.Join(dir, "config"), []byte("---\n"+kubeconfig), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "config"))
	reader, namespace, readerErr := Connect("", false)
	editor, _, err := Connect("", true)
	if err := errors.Join(readerErr, err); err != nil || namespace != "shop" {
		t.Fatal(namespace, err)
	}
	const hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/a"
	transports := map[string]http.RoundTripper{"reader": reader.Transport, "editor": editor.Transport}
	for call, senders := range map[string]string{
		"GET /api/v1/namespaces/a%20b?limit=1":                                      "reader",
		"POST /apis/authorization.k8s.io/v1/subjectaccessreviews":                   "reader",
		"POST /api/v1/namespaces/a/pods?dryRun=All":                                 "reader",
		"POST /api/v1/namespaces/a/pods":                                            "",
		"POST /apis/example.com/v1/subjectaccessreviews":                            "",
		"PUT /api/v1/namespaces/a":                                                  "",
		"PATCH /api/v1/namespaces/a":                                                "",
		"PATCH /api/v1/namespaces/a?dryRun=All":                                     "",
		"DELETE /api/v1/namespaces/a":                                               "",
		"DELETE /api/v1/namespaces/a?dryRun=All {}":                                 "",
		"PATCH " + hooks:                                                            "editor",
		"DELETE " + hooks:                                                           "",
		"PATCH /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/a": "editor",
	} {
		words := append(strings.Fields(call), "")
		for name, transport := range transports {
			req, _ := http.NewRequestWithContext(t.Context(), words[0], words[1], strings.NewReader(words[2]))
			resp, err := transport.RoundTrip(req)
			sent := senders == name || senders == "reader"
			if err != nil {
				if sent || !strings.HasPrefix(err.Error(), "this command ") {
					t.Errorf("%s, %s: %v", name, call, err)
				}
				continue
			}
			resp.Body.Close()
			if seen := resp.Header.Get("Seen"); !sent || seen != "Bearer from-plugin /gateway"+words[1] {
				t.Errorf("%s, %s: the server saw %q", name, call, seen)
			}
		}
	}
}
