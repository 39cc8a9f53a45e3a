package admission_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

// wrapped sends a Deployment to a handler that gives a fixed answer, and also returns what the handler got.
func wrapped(t *testing.T, settings string, status int, response string) (result admissiontest.Result, sent jsontext.Value, err error) {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /main", func(w http.ResponseWriter, r *http.Request) {
		sent, _ = io.ReadAll(r.Body)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"response":%s}`, response)
	})
	s := start(t, serving(anyWrite, admission.HandleHTTP(mux)), settings)
	result, err = admissiontest.Review(t, s, "", write(admission.Create), jsontext.Value(`{"apiVersion":"apps/v1","kind":"Deployment","a":1}`), nil)
	return result, sent, err
}

func allowWith(patch string) string {
	return `{"allowed":true,"warnings":["w"],"patch":"` + base64.StdEncoding.EncodeToString([]byte(patch)) + `"}`
}

func TestAWrappedHandlerGetsAWholeReviewAndWritesOnlyInEnforce(t *testing.T) {
	const patch = `[{"op":"move","from":"/a","path":"/b"},{"op":"add","path":"/c","value":null}]`
	got, sent, err := wrapped(t, "", http.StatusOK, allowWith(patch))
	if err != nil || !strings.HasSuffix(string(got.Object), `"b":1,"c":null}`) || !slices.Equal(got.Warnings, []string{"admitfn fn: w"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for pointer, want := range map[string]any{"kind/group": "apps", "requestKind/kind": "Deployment", "requestResource/resource": "pods", "uid": "u", "dryRun": false} {
		if have := admissiontest.Field(t, sent, "/request/"+pointer); have != want {
			t.Errorf("%s = %v, want %v", pointer, have, want)
		}
	}
	got, sent, err = wrapped(t, `{"mode":"warn"}`, http.StatusOK, allowWith(patch))
	if err != nil || got.Patch != nil || !slices.Contains(got.Warnings, "admitfn fn: would change /b, /c") || admissiontest.Field(t, sent, "/request/dryRun") != true {
		t.Errorf("in warn mode, got %+v, %v after %s", got, err, sent)
	}
}

func TestAWrappedHandlersDenialsAndFailures(t *testing.T) {
	for _, c := range []struct {
		status         int
		response, want string
	}{
		{200, `{"allowed":false,"status":{"code":422,"message":"no"}}`, "422 no <nil>"},
		{200, `{"allowed":false,"status":{"reason":"no"}}`, "400 no <nil>"},
		{200, allowWith("[]"), "0  <nil>"},
		{200, `{"allowed":false,"status":{"code":500,"message":"panic"}}`, "the handler failed: panic"},
		{502, `{"allowed":true}`, "the handler answered 502"},
		{200, `null`, "not an AdmissionReview with a response"},
		{200, allowWith("{}"), "not a JSON Patch"},
	} {
		got, _, err := wrapped(t, "", c.status, c.response)
		if text := fmt.Sprint(got.Code, " ", got.Message, " ", err); !strings.Contains(text, c.want) {
			t.Errorf("%s: got %q, want %q", c.response, text, c.want)
		}
	}
}

func TestAWrappedHandlersDenialKeepsItsCause(t *testing.T) {
	const status = `{"code":422,"message":"no","reason":"Invalid","details":{"causes":[{"field":"spec.size"}]}}`
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"response":{"allowed":false,"status":%s}}`, status)
	})
	req := write(admission.Create)
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://127.0.0.1/main", bytes.NewReader(req.Review([]byte("{}"), nil)))
	request.Header.Set("Content-Type", "application/json")
	request.RemoteAddr = "127.0.0.1:1"
	answer := httptest.NewRecorder()
	start(t, serving(anyWrite, admission.HandleHTTP(handler)), "").ServeHTTP(answer, request)
	for pointer, want := range map[string]string{"reason": "Invalid", "details/causes/0/field": "spec.size"} {
		if got := admissiontest.Field(t, answer.Body.Bytes(), "/response/status/"+pointer); got != want {
			t.Errorf("%s = %v in %s", pointer, got, answer.Body)
		}
	}
}

func TestARouteJudgesOnlyWhatItsObjectSelectorLetsThrough(t *testing.T) {
	declaration := strings.Replace(anyWrite, "rules:", "objectSelector: {matchLabels: {a: b}}, rules:", 1)
	deny := admission.Handle(func(context.Context, *admission.Request, *corev1.Pod, *corev1.Pod) (admission.Decision, error) {
		return admission.Deny("seen", "seen"), nil
	})
	labelled, plain := jsontext.Value(`{"metadata":{"labels":{"a":"b"}}}`), jsontext.Value(`{}`)
	for _, c := range []struct {
		object, old jsontext.Value
		want        string
	}{{labelled, plain, "seen"}, {plain, labelled, "seen"}, {plain, plain, "not-selected"}} {
		got, err := admissiontest.Review(t, start(t, serving(declaration, deny), ""), "", write(admission.Update), c.object, c.old)
		if err != nil || got.Reason != c.want {
			t.Errorf("from %s to %s: got %+v, %v", c.old, c.object, got, err)
		}
	}
}
