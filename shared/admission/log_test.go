package admission_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
	"github.com/admitfn/admitfn/shared/admission/coretest"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/internal/arrival"
)

func (r *rig) wantLogged(t *testing.T, want map[string]any) {
	t.Helper()
	for key, value := range want {
		if got := admissiontest.Field(t, r.log.Bytes(), "/"+key); got != value {
			t.Errorf("%s = %v, want %v in %s", key, got, value, &r.log)
		}
	}
}

func TestTheLogNamesAnObjectThatHasNoNameYet(t *testing.T) {
	const owners = `"ownerReferences":[{"kind":"Team","name":"a"},{"kind":"ReplicaSet","name":"web-5d","controller":true}]`
	for _, c := range []struct {
		do, metadata string
		want         map[string]any
	}{
		{"allow", `"generateName":"web-5d-",` + owners, map[string]any{"name": "", "generateName": "web-5d-", "owner": "ReplicaSet/web-5d"}},
		{"fail", owners, map[string]any{"outcome": "failed", "owner": "ReplicaSet/web-5d"}},
		{"allow", `"name":"web-x"`, map[string]any{"name": "web-x", "generateName": nil, "owner": nil, "traceId": nil}},
		{"name", `"generateName":"copy-"`, map[string]any{"name": "copy-abcde", "generateName": "copy-"}},
	} {
		r := newRig(t, "")
		serve(r, request(t.Context(), coretest.Path, strings.NewReplacer(`"name":"web",`, "", `"do"`, `"metadata":{`+c.metadata+`},"do"`).Replace(coretest.Review(c.do))))
		r.wantLogged(t, c.want)
	}
}

func TestOnlyTheIDOfATraceparentIsLogged(t *testing.T) {
	const trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "-00f067aa0ba902b7"
	for header, want := range map[string]any{
		"00-" + trace + parent + "-01": trace, "01-" + trace + parent + "-00-more": trace,
		"00-" + strings.ToUpper(trace) + parent + "-01": nil, "00-" + trace + "0" + parent + "-01": nil, "00-" + strings.Repeat("x", 32): nil, "": nil,
	} {
		for _, path := range []string{coretest.Path, "/first/wrong"} {
			r, req := newRig(t, ""), request(t.Context(), path, coretest.Review("allow"))
			req.Header.Set("traceparent", header)
			serve(r, req)
			r.wantLogged(t, map[string]any{"traceId": want})
		}
	}
}

func TestAnAnswerThatTheCallerMissedIsLoggedAsAFailure(t *testing.T) {
	missed := map[string]any{"outcome": "failed", "reason": "caller-gone", "error": "the caller had gone, so the answer (denied: bad) was not applied"}
	heard := map[string]any{"outcome": "denied", "error": nil}
	synctest.Test(t, func(t *testing.T) {
		hungUp, cancel := context.WithCancel(t.Context())
		cancel()
		for _, c := range []struct {
			ctx       context.Context
			do, query string
			want      map[string]any
		}{
			{arrival.With(t.Context(), time.Now().Add(-6*time.Second)), "deny", "?timeout=5s", missed},
			{arrival.With(t.Context(), time.Now().Add(-4*time.Second)), "deny", "?timeout=5s", heard},
			{arrival.With(t.Context(), time.UnixMilli(0)), "deny", "?timeout=5s", heard},
			{hungUp, "deny", "", missed},
			{hungUp, "hang", "", map[string]any{"outcome": "failed", "reason": "caller-gone"}},
			{t.Context(), "deny late", "?timeout=2s", missed},
			{t.Context(), "deny late", "?timeout=4s", heard},
		} {
			r := newRig(t, "")
			serve(r, request(c.ctx, coretest.Path+c.query, coretest.Review(c.do)))
			r.wantLogged(t, c.want)
		}
	})
}

func TestTheDetailIsTheDenialOrTheSummary(t *testing.T) {
	for _, c := range []struct {
		settings, path, do string
		want               any
	}{
		{"", coretest.Path, "deny", "spec.x: is bad; remove it"},
		{`{"mode":"audit"}`, coretest.Path, "deny", "spec.x: is bad; remove it"},
		{`{"mode":"audit"}`, coretest.Path, "patch", "mark it"},
		{"", coretest.Path, "allow", nil},
		{"", coretest.Path, "fail", "the request was let through"},
		{"", validating, "fail", "the request was refused"},
	} {
		r := newRig(t, c.settings)
		serve(r, request(t.Context(), c.path, coretest.Review(c.do)))
		r.wantLogged(t, map[string]any{"detail": c.want})
	}
}

func TestTheDetailHoldsNoValueOfAVariableASecretOrAToken(t *testing.T) {
	const pod = `{"spec":{"containers":[{"name":"shop","env":[{"name":"A","value":"hunter2"},{"name":"B","value":"two\nlines"},{"name":"C","value":"shop"},{"name":"D","value":"you&me"}]}]}}`
	for _, c := range []struct{ resource, message, want string }{
		{"pods", `container shop: "hunter2" and "two\nlines" are plain, as is two` + "\nlines", `container shop: "***" and "***" are plain, as is ***`},
		{"pods", `as JSON: "you\u0026me"`, `as JSON: "***"`},
		{"pods", `set TZ=Europe/Paris, and MODE="a b"`, `set TZ=***, and MODE=***`},
		{"pods", "the token eyJhbGc.eyJzdWI.c2ln has lapsed", "the token *** has lapsed"},
		{"pods", strings.Repeat("é", 300), strings.Repeat("é", 200) + "..."},
		{"secrets", "data.password: hunter3 is weak", "(not logged, as it may quote the Secret)"},
	} {
		r := &rig{}
		fn := function(anyWrite, func(_, _ *admission.Object) admission.Decision { return admission.Deny("bad", c.message) })
		s, err := admission.NewServer(fn, admission.Options{NoAuth: true, Log: slog.NewJSONHandler(&r.log, nil)})
		if err != nil {
			t.Fatal(err)
		}
		req := write(admission.Create)
		req.Resource.Resource = c.resource
		if got, err := admissiontest.Review(t, s, "", req, []byte(pod), nil); err != nil || got.Message != c.message {
			t.Errorf("the user got %+v, %v", got, err)
		}
		r.wantLogged(t, map[string]any{"detail": c.want})
	}
}

func TestARejectionSaysWhetherAnAPIServerSentIt(t *testing.T) {
	for _, c := range []struct {
		agent, path string
		want        bool
	}{
		{"kube-apiserver-admission", "/first/wrong", true}, {"kube-apiserver-admission", "/gone", true},
		{"Go-http-client/2.0", "/first/wrong", true}, {"Go-http-client/2.0", "/wp-admin", false}, {"curl/8", "/first/wrong", false},
	} {
		r, req := newRig(t, ""), request(t.Context(), c.path, "")
		req.Header.Set("User-Agent", c.agent)
		serve(r, req)
		r.wantLogged(t, map[string]any{"msg": "rejected", "fromAPIServer": c.want})
	}
}

func TestABehavioursOwnLinesAreInTheFunctionsFormat(t *testing.T) {
	r := &rig{}
	fn := function(anyWrite, nil)
	build := fn.New
	fn.New = func(cfg *config.Config, env admission.Env) (admission.Behaviour, error) {
		env.Log.Warn("stale", "age", 3)
		return build(cfg, env)
	}
	if _, err := admission.NewServer(fn, admission.Options{NoAuth: true, Log: slog.NewJSONHandler(&r.log, nil)}); err != nil {
		t.Fatal(err)
	}
	r.wantLogged(t, map[string]any{"msg": "stale", "function": "fn", "version": admission.Version, "age": 3.0})
}
