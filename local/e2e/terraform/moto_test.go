package terraform_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/admitfn/admitfn/local/internal/e2etest"
)

// moto is the URL of a stand-in for AWS. It checks no signature.
type moto string

func startMoto(t *testing.T) moto {
	t.Helper()
	m := moto(e2etest.StartMoto(t))
	// It would run each invoked function in a container. Now it only answers.
	m.call(t, "", "/moto-api/config", "", map[string]any{"lambda": map[string]bool{"use_docker": false}}, nil)
	return m
}

// call posts a request, or gets the path if there is none.
func (m moto) call(t *testing.T, service, path, target string, request, response any) {
	t.Helper()
	method, body := http.MethodGet, []byte(nil)
	if request != nil {
		method, body = http.MethodPost, encode(t, request)
	}
	req, err := http.NewRequestWithContext(t.Context(), method, string(m)+path, bytes.NewReader(body))
	must(t, err)
	req.Header.Set("Content-Type", "application/json")
	if service != "" {
		req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/"+service+"/aws4_request, SignedHeaders=host, Signature=none")
	}
	if target != "" {
		req.Header.Set("X-Amz-Target", service+"."+target)
	}
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode > 299 {
		t.Fatalf("%s %s%s: %s %s, %v", service, path, target, resp.Status, text, err)
	}
	if response != nil {
		decode(t, text, response)
	}
}

func (m moto) lambda(t *testing.T, path string, response any) {
	t.Helper()
	m.call(t, "lambda", "/2015-03-31/functions"+path, "", nil, response)
}

// environment returns the variables of the version that a function's alias points at.
func (m moto) environment(t *testing.T, function string) map[string]string {
	t.Helper()
	var alias struct{ FunctionVersion string }
	m.lambda(t, "/admitfn-"+function+"/aliases/live", &alias)
	var configuration struct {
		Environment struct{ Variables map[string]string }
	}
	m.lambda(t, "/admitfn-"+function+"/configuration?Qualifier="+alias.FunctionVersion, &configuration)
	return configuration.Environment.Variables
}

func (m moto) createSecret(t *testing.T, name, value string) (arn string) {
	t.Helper()
	var created struct{ ARN string }
	m.call(t, "secretsmanager", "/", "CreateSecret", map[string]string{"Name": name, "SecretString": value}, &created)
	return created.ARN
}

func (m moto) secret(t *testing.T, arn string) string {
	t.Helper()
	var value struct{ SecretString string }
	m.call(t, "secretsmanager", "/", "GetSecretValue", map[string]string{"SecretId": arn}, &value)
	return value.SecretString
}
