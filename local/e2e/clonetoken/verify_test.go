package clonetoken

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/sandbox"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

const mutatingConfigurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/"

func newKey(t *testing.T) *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	e2etest.Must(t, err)
	return key
}

func ps256(key *rsa.PrivateKey) jose.SigningKey {
	return jose.SigningKey{Algorithm: jose.PS256, Key: key}
}

// post calls the function as the API server would.
func post(t *testing.T, url, bearer string, body []byte) (int, []byte) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	e2etest.Must(t, err)
	req.Header.Set("Content-Type", "application/json")
	if bearer != "" {
		req.Header.Set("Authorization", "Bearer "+bearer)
	}
	resp, err := (&http.Transport{TLSClientConfig: env.Certificate.Trust(), DisableKeepAlives: true}).RoundTrip(req)
	e2etest.Must(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	e2etest.Must(t, err)
	return resp.StatusCode, answer
}

// ownClone returns the review of a clone within a namespace, for which any caller of the mint route gets a token.
func ownClone(t *testing.T) []byte {
	c := admissiontest.Case{Object: admissiontest.JSON(t, volume("name: disk", "{source: {pvc: {name: img}}}"))}
	return admissiontest.Body(t, c.Request(t), c.Object, nil)
}

func TestVerifyRefusesAllButAValidToken(t *testing.T) {
	namespace := newNamespace(t)
	interceptMint(t, cut)
	ours, now, right := ps256(privateKey(t)), time.Now(), clone{claims, "images/img", namespace + "/disk"}
	valid := cdiToken(t, ours, "operation", now, right)
	public, err := os.ReadFile(filepath.Join(env.Dir, "clonetoken.pub"))
	e2etest.Must(t, err)
	hs256 := func(secret []byte) string {
		return cdiToken(t, jose.SigningKey{Algorithm: jose.HS256, Key: secret}, "operation", now, right)
	}
	for name, c := range map[string]struct{ token, want string }{
		"an empty token":            {"", "is missing"},
		"alg none":                  {base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(valid, ".")[1] + ".", "is not one of CDI's PS256"},
		"HS256 with the public PEM": {hs256(public), "is not one of CDI's PS256"},
		"HS256 with the public DER": {hs256(readPEM(t, "clonetoken.pub")), "is not one of CDI's PS256"},
		"another key":               {cdiToken(t, ps256(newKey(t)), "operation", now, right), "signed by another key"},
		"expired":                   {cdiToken(t, ours, "operation", now.Add(-315*time.Second), right), "has expired"},
		"another source":            {cdiToken(t, ours, "operation", now, clone{claims, "images/other", right.to}), "another source or target"},
		"another source namespace":  {cdiToken(t, ours, "operation", now, clone{claims, namespace + "/img", right.to}), "another source or target"},
		"another kind of source":    {cdiToken(t, ours, "operation", now, clone{snapshots, right.from, right.to}), "another source or target"},
		"another target":            {cdiToken(t, ours, "operation", now, clone{claims, right.from, namespace + "/other"}), "another source or target"},
		"another target namespace":  {cdiToken(t, ours, "operation", now, clone{claims, right.from, "default/disk"}), "another source or target"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, spec := range []string{fromClaim, fromDataSource("claim")} {
				reply := create(t, "nobody", namespace, fmt.Sprintf("name: disk, annotations: {%s: %q}", shortToken, c.token), spec)
				refused(t, reply, "verify", c.want)
				refused(t, reply, "verify", "Retry")
			}
		})
	}
	for _, spec := range []string{fromClaim, fromSnapshot, fromDataSource("chain"), "{source: {pvc: {name: img}}}"} {
		refused(t, create(t, "admin", namespace, "name: disk", spec), "verify", "is missing")
	}
	refused(t, create(t, "nobody", namespace, "name: disk", fromDataSource("absent")), "verify", "does not exist")
	refused(t, create(t, "nobody", namespace, fmt.Sprintf("name: disk, annotations: {%s: %s}", longToken, valid), fromClaim), "verify", "is missing")
	refused(t, create(t, "nobody", namespace, "name: disk, deletionTimestamp: '2026-01-01T00:00:00Z'", fromClaim), "verify", "is missing")

	admitted(t, create(t, "nobody", namespace, fmt.Sprintf("name: disk, annotations: {%s: %s}", shortToken, valid), fromClaim))
	refused(t, edit(t, "nobody", namespace, "{spec: {source: {pvc: {namespace: private}}}}"), "verify", "another source or target")
}

func TestVerifyAdmitsWhatIsDueNoToken(t *testing.T) {
	namespace := newNamespace(t)
	admitted(t, create(t, "sourcer", namespace, "name: disk", fromClaim))
	serveLater(t, time.Hour) // the token has lapsed
	interceptMint(t, cut)

	admitted(t, edit(t, "nobody", namespace, "{metadata: {labels: {a: b}}}"))
	admitted(t, edit(t, "nobody", namespace, "{spec: {source: {pvc: {future: 1}}}}")) // this passes the match conditions
	admitted(t, dryRun(t, "nobody", namespace, volume("name: dry", fromClaim)))
	admitted(t, create(t, "nobody", namespace, "name: restored, annotations: {"+prePopulated+": x}", fromClaim))
	admitted(t, create(t, "nobody", namespace, "name: static, annotations: {"+checkStaticVolume+": x}", fromClaim))
	admitted(t, create(t, "nobody", namespace, "name: early", fromDataSource("empty")))
}

func TestTheVerifySecretDoesNotOpenTheMintRoute(t *testing.T) {
	f := function()
	mint, verify := f.Secrets["mint"][0], f.Secrets["verify"][0]
	for _, c := range []struct {
		path, bearer string
		code         int
		signs        bool
	}{
		{"/mint/" + mint, "", http.StatusOK, true},
		{"/verify/" + verify, "", http.StatusOK, false},
		{"/mint/" + verify, "", http.StatusUnauthorized, false},
		{"/mint", verify, http.StatusUnauthorized, false},
		{"/mint", "", http.StatusUnauthorized, false},
	} {
		if code, answer := post(t, f.Front.URL+c.path, c.bearer, ownClone(t)); code != c.code || bytes.Contains(answer, []byte(`"patch"`)) != c.signs {
			t.Errorf("%.8s gave %d %.200s", c.path, code, answer)
		}
	}
}

// registerCDI registers a URL under the name of CDI's own webhook, for one namespace.
func registerCDI(t *testing.T, namespace, url, failurePolicy string) {
	env.Apply(t, "", fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: cdi-api-datavolume-mutate}
webhooks:
  - name: datavolume-mutate.cdi.kubevirt.io
    clientConfig: {url: %q, caBundle: %q}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
    failurePolicy: %s
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: None
    timeoutSeconds: 30
    rules: [{apiGroups: [cdi.kubevirt.io], apiVersions: [v1beta1], operations: [CREATE, UPDATE], resources: [datavolumes]}]`,
		url, base64.StdEncoding.EncodeToString(env.Certificate.PEM), namespace, failurePolicy))
}

// pointCDIAtUs returns a namespace in which each write comes to the mint route twice.
func pointCDIAtUs(t *testing.T) string {
	namespace := newNamespace(t)
	registerCDI(t, namespace, function().URL("mint"), "Ignore")
	e2etest.Eventually(t, func() error { // our own registration sends no import
		if dryRun(t, "nobody", namespace, volume("name: trial", imported)); e2etest.Decisions(t, function(), namespace) == nil {
			return errors.New("CDI's webhook is not called")
		}
		return nil
	})
	return namespace
}

func TestCDIsOwnWebhookMayPointAtUs(t *testing.T) {
	namespace := pointCDIAtUs(t)
	refused(t, create(t, "nobody", namespace, "name: disk", fromClaim), "mint", "may not clone")
	token := admitted(t, create(t, "sourcer", namespace, "name: disk", fromClaim)).Annotations[shortToken]
	accepted(t, token, clone{claims, "images/img", namespace + "/disk"})
	if got := admitted(t, edit(t, "nobody", namespace, "{metadata: {labels: {a: b}}}")).Annotations[shortToken]; got != token {
		t.Error("an edit changed the token")
	}
}

func TestCDIsOwnWebhookMayWriteOverOurToken(t *testing.T) {
	namespace := newNamespace(t)
	var current atomic.Pointer[func(string) string]
	cdi, err := sandbox.NewFront(env.Certificate)
	e2etest.Must(t, err)
	defer cdi.Close()
	cdi.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		var review struct {
			Request struct {
				UID    string           `json:"uid"`
				Object admission.Object `json:"object"`
			} `json:"request"`
		}
		_ = json.UnmarshalRead(r.Body, &review)
		// "replace" fails unless our token is there already.
		patch := fmt.Appendf(nil, `[{"op":"replace","path":%q,"value":%q}]`, admission.Path("/metadata/annotations").Field(shortToken), (*current.Load())(review.Request.Object.Meta().Name))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,"allowed":true,"patchType":"JSONPatch","patch":%q}}`,
			review.Request.UID, base64.StdEncoding.EncodeToString(patch))
	})
	var written atomic.Value
	signWith := func(key *rsa.PrivateKey, spelling string) {
		write := func(name string) string {
			token := cdiToken(t, ps256(key), spelling, time.Now(), clone{claims, "images/img", namespace + "/" + name})
			written.Store(token)
			return token
		}
		current.Store(&write)
	}
	signWith(newKey(t), "operation")
	registerCDI(t, namespace, cdi.URL, "Fail")
	var reply api.Reply
	e2etest.Eventually(t, func() error {
		if reply = create(t, "sourcer", namespace, "generateName: disk-", fromClaim); written.Load() == nil {
			return errors.New("CDI's webhook is not called")
		}
		return nil
	})
	refused(t, reply, "verify", "the two keys differ")

	for _, spelling := range []string{"operation", oldSpelling} {
		signWith(privateKey(t), spelling)
		if got := admitted(t, create(t, "sourcer", namespace, "generateName: disk-", fromClaim)).Annotations[shortToken]; got != written.Load() {
			t.Errorf("with %s, the stored token is not CDI's", spelling)
		}
	}
}

// setMintTimeout returns once the API server calls the mint route with that timeout.
func setMintTimeout(t *testing.T, seconds int) {
	reply, err := env.Admin.Do(t.Context(), http.MethodPatch, mutatingConfigurations+"admitfn-clonetoken", "application/json-patch+json",
		fmt.Appendf(nil, `[{"op":"replace","path":"/webhooks/0/timeoutSeconds","value":%d}]`, seconds))
	e2etest.Must(t, errors.Join(err, reply.Err()))
	var seen atomic.Bool
	interceptMint(t, func(_ http.ResponseWriter, r *http.Request) {
		seen.Store(r.URL.Query().Get("timeout") == fmt.Sprint(seconds, "s"))
	})
	e2etest.Eventually(t, func() error {
		if dryRun(t, "admin", "default", volume("name: trial", fromClaim)); !seen.Load() {
			return errors.New("the old timeout is in force")
		}
		return nil
	})
}

func shows(reply api.Reply, route string) bool {
	return strings.Contains(fmt.Sprint(string(reply.Body), reply.Warnings), function().Secrets[route][0])
}

func TestAnOutageOfTheMintRouteFailsClosedAndShowsNoSecret(t *testing.T) {
	namespace := newNamespace(t)
	setMintTimeout(t, 1)
	defer setMintTimeout(t, 30)
	for name, fault := range map[string]http.HandlerFunc{
		"stopped": cut,
		"hanging": hang,
		"behind an error page that repeats the path": func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.Path, http.StatusForbidden) },
	} {
		interceptMint(t, fault)
		reply := create(t, "nobody", namespace, "name: disk", fromClaim)
		if refused(t, reply, "verify", "is missing"); shows(reply, "mint") {
			t.Errorf("%s: the user is shown the mint secret", name)
		}
	}
}

func TestWithTheWholeFunctionDownOnlyNewClonesAreRefused(t *testing.T) {
	namespace, f := newNamespace(t), function()
	admitted(t, create(t, "sourcer", namespace, "name: disk, finalizers: [example.com/hold]", fromClaim))
	e2etest.Must(t, f.Run(t.Context(), 0))
	f.Front.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { cut(w, r) })
	defer func() {
		f.Front.Intercept(nil)
		e2etest.Must(t, f.Run(context.Background(), 1))
		admitted(t, create(t, "sourcer", namespace, "name: later", fromClaim))
	}()

	for _, reply := range []api.Reply{create(t, "nobody", namespace, "name: new", fromClaim), edit(t, "nobody", namespace, "{spec: "+fromNowhere+"}")} {
		// The verify secret does show, which is why that route can sign nothing.
		if reply.Err() == nil || shows(reply, "mint") || !shows(reply, "verify") {
			t.Errorf("a clone gave %d; mint secret shown: %v, verify secret shown: %v", reply.Code, shows(reply, "mint"), shows(reply, "verify"))
		}
	}
	// The odd ones show that no match condition raises an error, which Fail would turn into a refusal.
	for _, spec := range []string{
		imported, "{source: {blank: {}}}", "{source: {upload: {}}, sourceRef: {kind: DataSource, name: x}}", "{storage: {dataSource: {name: x}}}",
		"{}", "null", "text", "[]", "{source: null}", "{source: text}", "{source: []}", "{source: 1}", "{source: {pvc: null}}",
		"{sourceRef: null}", "{sourceRef: text}", "{sourceRef: []}", "{sourceRef: {kind: 1}}", "{sourceRef: {kind: Other}}",
	} {
		if err := create(t, "nobody", namespace, "generateName: plain-", spec).Err(); err != nil {
			t.Errorf("the spec %s gave %v", spec, err)
		}
	}
	admitted(t, create(t, "nobody", namespace, "name: restored, annotations: {"+prePopulated+": x}", fromClaim))
	for _, patch := range []string{"{metadata: {labels: {a: b}}}", "{status: {phase: Succeeded}}", "", "{metadata: {finalizers: null}}"} {
		admitted(t, edit(t, "nobody", namespace, patch))
	}
	if reply := edit(t, "nobody", namespace, "{}"); reply.Code != http.StatusNotFound {
		t.Errorf("the DataVolume is still there: %d", reply.Code)
	}
}
