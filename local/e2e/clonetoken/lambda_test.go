package clonetoken

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/admitfn/admitfn/functions/clonetoken"
	"github.com/admitfn/admitfn/local/e2e/e2etest"
)

// One execution environment meets every fault in turn, so each step shows recovery from the last.
func TestTheLambdaBinaryWithMoto(t *testing.T) {
	namespace, f, moto := newNamespace(t), function(), e2etest.StartMoto(t)
	store := secretsmanager.New(secretsmanager.Options{Region: "us-east-1", BaseEndpoint: &moto, Credentials: aws.CredentialsProviderFunc(
		func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "testing", SecretAccessKey: "testing"}, nil
		})})
	newSecret := func(name string, value []byte) string {
		out, err := store.CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: &name, SecretBinary: value})
		e2etest.Must(t, err)
		return *out.ARN
	}
	keyARN, kubeconfigARN := newSecret("key", nil), newSecret("kubeconfig", env.KubeconfigFor(f.User(), env.URL))
	put := func(text []byte) {
		_, err := store.PutSecretValue(t.Context(), &secretsmanager.PutSecretValueInput{SecretId: &keyARN, SecretString: aws.String(string(text))})
		e2etest.Must(t, err)
	}

	var fault atomic.Pointer[http.HandlerFunc]
	var reads atomic.Int32
	upstream, err := url.Parse(moto)
	e2etest.Must(t, err)
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := fault.Load(); handler != nil {
			(*handler)(w, r)
			return
		}
		reads.Add(1)
		httputil.NewSingleHostReverseProxy(upstream).ServeHTTP(w, r)
	}))
	defer gate.Close()
	callers, err := f.Callers()
	e2etest.Must(t, err)
	lambda := e2etest.StartLambda(t, "clonetoken", "AWS_ENDPOINT_URL="+gate.URL, "ADMITFN_CALLERS="+callers, "ADMITFN_KEY="+keyARN,
		"ADMITFN_CONFIG="+string(f.Settings), fmt.Sprintf(`ADMITFN_CLUSTER={"type":"kubeconfig","secret":%q}`, kubeconfigARN))
	f.Front.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { lambda.ServeHTTP(w, r) })
	defer f.Front.Intercept(nil)

	fails := func(timeout string, status int, want string) {
		t.Helper()
		code, answer := post(t, f.URL("mint")+"?timeout="+timeout, "", ownClone(t))
		if code != status || !strings.Contains(string(answer), want) || regexp.MustCompile(`[\w+/]{40}|-----`).Match(answer) {
			t.Errorf("got %d %s; want %d %q", code, answer, status, want)
		}
	}
	good := encodeKeys(privateKey(t))
	curve, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	e2etest.Must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(curve)
	e2etest.Must(t, err)

	fails("30s", http.StatusInternalServerError, "fetch the signing key: read from Secrets Manager: ResourceNotFoundException")
	put(good[:len(good)/2])
	fails("30s", http.StatusInternalServerError, "the signing key is corrupt")
	put(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	fails("30s", http.StatusInternalServerError, "is not an RSA key")
	put(good)

	for _, c := range []struct {
		fault   http.HandlerFunc
		timeout string
		status  int
		want    string
	}{
		{hang, "1s", http.StatusGatewayTimeout, "fetch the signing key"},
		{cut, "30s", http.StatusInternalServerError, "fetch the signing key"},
		{awsError("AccessDeniedException"), "30s", http.StatusInternalServerError, "AccessDeniedException"},
		{awsError("ThrottlingException"), "30s", http.StatusInternalServerError, "ThrottlingException"},
	} {
		fault.Store(&c.fault)
		fails(c.timeout, c.status, c.want)
	}
	fault.Store(nil)
	reads.Store(0)

	for _, name := range []string{"first", "second"} {
		token := admitted(t, create(t, "sourcer", namespace, "name: "+name, fromDataSource("claim"))).Annotations[shortToken]
		accepted(t, token, clone{claims, "images/img", namespace + "/" + name})
	}
	refused(t, create(t, "reader", namespace, "name: third", fromClaim), "mint", "may not clone")
	report, _, err := env.Admin.Report(t.Context(), namespace, f.Name, f.Config.Routes()[0])
	want := "cluster: ok; key: ok (" + clonetoken.KeyID(publicKey(t)) + "); rights: ok"
	if err != nil || !strings.HasSuffix(fmt.Sprint(report), want) {
		t.Errorf("the probe gave %v, %v; want %q", report, err, want)
	}
	if local := e2etest.Decisions(t, f, namespace); reads.Load() != 2 || len(local) != 0 {
		t.Errorf("%d reads of the store, want the key's and the kubeconfig's; the local process answered %d calls", reads.Load(), len(local))
	}
}

func awsError(code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"__type":"`+code+`"}`)
	}
}
