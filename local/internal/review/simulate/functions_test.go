package simulate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube/snapshot"
)

// onPods is a function with one route for new pods. route has that route's further keys, and needs the function's.
func onPods(name, route, needs, settings string, handler func(admission.Env) admission.Handler) catalog.Enabled {
	return catalog.Enabled{Settings: []byte(settings), Function: admission.Function{
		Name:        name,
		Declaration: fmt.Appendf(nil, `{needs: [%s], routes: [{name: r, sideEffects: None, %s, %s}]}`, needs, route, rule("", "pods", "*")),
		New: func(_ *config.Config, env admission.Env) (admission.Behaviour, error) {
			return admission.Behaviour{Routes: map[string]admission.Handler{"r": handler(env)}}, nil
		},
	}}
}

func deciding(decide func(context.Context, admission.Env) (admission.Decision, error)) func(admission.Env) admission.Handler {
	return func(env admission.Env) admission.Handler {
		return admission.Handle(func(ctx context.Context, _ *admission.Request, _, _ *admission.Object) (admission.Decision, error) {
			return decide(ctx, env)
		})
	}
}

var refusing = deciding(func(context.Context, admission.Env) (admission.Decision, error) {
	return admission.Deny("no", "refused"), nil
})

// explained asks about a stored pod, with each function's route registered under a policy. It returns the calls for its creation.
func explained(t *testing.T, setup simulate.Setup, routeType, policy string) []*simulate.Call {
	t.Helper()
	setup.Cluster = &snapshot.Snapshot{}
	q := simulate.Question{Setup: setup, Resource: storedPods, Object: []byte(storedPod)}
	for _, fn := range setup.Functions {
		rules := []config.Rule{{APIGroups: []string{""}, APIVersions: []string{"v1"}, Operations: []string{admission.Create}, Resources: []string{"pods"}}}
		q.Webhooks = append(q.Webhooks, catalog.Webhook{Function: fn.Name, Route: "r", Type: routeType, Rules: rules, FailurePolicy: policy})
	}
	calls, err := simulate.Explain(t.Context(), q)
	if err != nil {
		t.Fatal(err)
	}
	return calls[:len(q.Webhooks)]
}

func inspected(t *testing.T, setup simulate.Setup) (found simulate.Stored) {
	t.Helper()
	cluster := &snapshot.Snapshot{}
	setup.Cluster = cluster
	inspector, err := simulate.NewInspector(setup)
	if err == nil {
		err = errors.Join(cluster.Add([]byte(storedPod)), inspector.Inspect(t.Context(), &admission.Meta{Name: "a"}, []simulate.Resource{storedPods}, func(s simulate.Stored) { found = s }))
	}
	if err != nil {
		t.Fatal(err)
	}
	return found
}

const storedPod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p","namespace":"a","annotations":{"admitfn/probe":"report"}},"spec":{"containers":[{"name":"c","image":"i"}]}}`

var storedPods = simulate.Resource{APIVersion: "v1", Kind: "Pod", Name: "pods", Namespaced: true}

func TestAFunctionThatFailsRefusesOrIsSkippedAsInACluster(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		routeType, route, settings string
		err                        error
		refused                    bool
	}{
		"mutating":                       {config.Mutating, "", `{}`, broken, false},
		"mutating under Fail":            {config.Mutating, "", `{"failurePolicy":"Fail"}`, broken, true},
		"validating":                     {config.Validating, "", `{}`, broken, true},
		"a panic":                        {config.Validating, "", `{}`, nil, true},
		"privileged":                     {config.Validating, ", privileged: true", `{}`, broken, true},
		"with kubeSystem":                {config.Validating, "", `{"kubeSystem":true}`, broken, true},
		"under Ignore":                   {config.Validating, "", `{"failurePolicy":"Ignore"}`, broken, false},
		"outside enforce":                {config.Validating, "", `{"failurePolicy":"Fail","mode":"warn"}`, broken, false},
		"before it knows it is at stake": {config.Validating, "", `{}`, admission.FailOpen(broken), false},
	} {
		opts := running(onPods("f", "type: "+c.routeType+c.route, "", c.settings, deciding(func(context.Context, admission.Env) (admission.Decision, error) {
			if c.err == nil {
				panic("broken")
			}
			return admission.Decision{}, c.err
		})))
		r := results(t, "", opts, pod)[0]
		if said := fmt.Sprint(r.Denials, r.MissingFacts); r.Denied() != c.refused || r.LacksFacts() == c.refused || !strings.Contains(said, "could not decide") {
			t.Errorf("%s: review said %s", name, said)
		}
		if a := explained(t, opts.Setup, c.routeType, config.Ignore)[0].Answers[0]; a.Failure == nil || a.Denied != c.refused {
			t.Errorf("%s: explain got %+v", name, a)
		}
		if err := inspected(t, opts.Setup).Err; !strings.Contains(fmt.Sprint(err), "f could not decide") {
			t.Errorf("%s: scan got %v", name, err)
		}
	}
}

func TestAValidatorRefusesWhatASkippedMutatorLeftOut(t *testing.T) {
	failing := deciding(func(context.Context, admission.Env) (admission.Decision, error) { return admission.Decision{}, io.EOF })
	r := results(t, "", running(onPods("a", "type: mutating", "", "{}", failing), onPods("b", "type: validating", "", "{}", refusing)), pod)[0]
	if !r.Denied() || !r.LacksFacts() {
		t.Errorf("got %+v", r)
	}
}

func TestAProbesAnnotationExcusesNothing(t *testing.T) {
	opts := running(onPods("f", "type: validating", "", "{}", refusing))
	if !results(t, "", opts, storedPod)[0].Denied() || !explained(t, opts.Setup, config.Validating, config.Fail)[0].Answers[0].Denied || !inspected(t, opts.Setup).Answers[0].Denied {
		t.Error("one of review, explain and scan allowed the pod")
	}
}

func TestTheRegistrationDecidesWhichPodsAreSent(t *testing.T) {
	with := func(metadata string) string { return strings.Replace(pod, "generateName: p-", "name: p, "+metadata, 1) }
	const selects = ", objectSelector: {matchLabels: {a: b}}"
	for name, c := range map[string]struct {
		route, settings, pod string
		denied               bool
	}{
		"kube-system is left out":      {"", `{}`, with("namespace: kube-system"), false},
		"unless it is asked for":       {"", `{"kubeSystem":true}`, with("namespace: kube-system"), true},
		"a label that is selected":     {selects, `{}`, with("labels: {a: b}"), true},
		"one that is not":              {selects, `{}`, with("labels: {a: c}"), false},
		"a condition fails under Fail": {", matchConditions: [{name: c, expression: object.absent}]", `{}`, pod, true},
	} {
		if r := results(t, "", running(onPods("f", "type: validating"+c.route, "", c.settings, refusing)), c.pod)[0]; r.Denied() != c.denied {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestMutatorsRunInTheirOrderAndThenByName(t *testing.T) {
	var calls string
	a, b, c := labeller("a", "Never", true, &calls), labeller("b", "Never", true, &calls), labeller("c", "Never", true, &calls)
	a.Settings, b.Settings = []byte(`{"order":10}`), []byte(`{"order":2}`)
	results(t, "", running(a, b, c), pod)
	if calls != "cba" {
		t.Errorf("got the calls %s", calls)
	}
}

func TestAWrappedHandlerGetsAWholeReview(t *testing.T) {
	var body []byte
	wrapped := admission.HandleHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ = io.ReadAll(r.Body)
		fmt.Fprint(w, `{"response":{"allowed":true}}`)
	}))
	results(t, "", running(onPods("f", "type: validating", "", "{}", func(admission.Env) admission.Handler { return wrapped })), deployment("a", 1))
	for _, want := range []string{`"kind":{"group":"","version":"v1","kind":"Pod"}`, `"dryRun":true`, `"imagePullPolicy":"Always"`, `"serviceAccountName":"default"`} {
		if !strings.Contains(string(body), want) {
			t.Errorf("want %s in %s", want, body)
		}
	}
}

func TestTheNetworkIsLentOnlyOnRequest(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer server.Close()
	opts := running(onPods("f", "type: validating", "network", "{}", deciding(func(ctx context.Context, env admission.Env) (admission.Decision, error) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		if response, err := env.HTTP.Do(req); err == nil {
			response.Body.Close()
		}
		return admission.Deny("no", "whatever it heard"), nil
	})))

	r := results(t, "", opts, pod)[0]
	said := fmt.Sprint(r.MissingFacts, explained(t, opts.Setup, config.Validating, config.Fail)[0].Err, inspected(t, opts.Setup).Unknown)
	if r.Denied() || strings.Count(said, "pass --network") != 3 || calls.Load() != 0 {
		t.Errorf("without it: %d calls, and %s", calls.Load(), said)
	}
	opts.Network = true
	if r := results(t, "", opts, pod)[0]; !r.Denied() || r.LacksFacts() || calls.Load() != 1 {
		t.Errorf("with it: %d calls, and %+v", calls.Load(), r)
	}
}
