package doctor

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/functions/gomaxprocs"
	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/cluster/registration"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
	"github.com/admitfn/admitfn/shared/config"
)

func TestAFunctionOfAnotherBuildIsToldApart(t *testing.T) {
	functions := catalog.Catalog{gomaxprocs.Function()}
	wanted, err := functions.Parse([]byte("gomaxprocs: {mode: audit}"))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ report, source, want string }{
		"the same source":       {`"version":"1.0","source":"abc"`, "abc", "mutate ok, settings not-checkable"},
		"other source":          {`"version":"1.0","source":"abc"`, "def", "mutate ok, build other-build, settings not-checkable"},
		"no source at hand":     {`"version":"1.0","source":"abc"`, "", "mutate ok, build not-checkable, settings not-checkable"},
		"this release, by hand": {`"version":"` + admission.Version + `","release":"` + admission.Version + `"`, "def", "mutate ok, settings drifted"},
	} {
		running := &cluster{
			hook:    `{"name":"mutate.gomaxprocs.admitfn","namespaceSelector":{"matchLabels":{"go":"yes"}}}`,
			replies: []reply{{http.StatusCreated, "", "admitfn gomaxprocs: probe data mutate 1: {" + c.report + "}"}},
		}
		report, err := Run(t.Context(), Options{
			Catalog: functions, Functions: wanted, Cluster: api.Client{Transport: running},
			SourceDigest: func(string) string { return c.source },
		})
		if err != nil {
			t.Fatal(err)
		}
		var statuses []string
		for _, check := range report.Checks {
			statuses = append(statuses, fmt.Sprint(check.Route, " ", check.Status))
		}
		if got := strings.Join(statuses, ", "); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestWhatAutopilotAddsToASelectorIsNoDrift(t *testing.T) {
	leavesOut := func(names ...string) config.Requirement {
		return config.Requirement{Key: config.NamespaceNameLabel, Operator: "NotIn", Values: names}
	}
	hook := func(requirements ...config.Requirement) *registration.Webhook {
		return &registration.Webhook{Webhook: catalog.Webhook{NamespaceSelector: config.Selector{MatchExpressions: requirements}}}
	}
	ours := leavesOut("kube-system", "admitfn-system")
	for live, drifted := range map[*registration.Webhook]bool{
		hook(ours, leavesOut("kube-system", "gke-gmp-system")):          false,
		hook(leavesOut("kube-system", "admitfn-system", "gke-managed")): false,
		hook(ours, leavesOut("gke-prod")):                               true,
		hook(ours, leavesOut("shop", "gke-gmp-system")):                 true,
		hook(leavesOut("kube-system", "gke-gmp-system")):                true,
	} {
		if got := webhookDifferences(hook(ours), live, registration.Webhooks{live}, true); (got != nil) != drifted {
			t.Errorf("%v: got %q", live.NamespaceSelector, got)
		}
	}
}

func TestDifferencesTellAChangeFromADefault(t *testing.T) {
	for name, c := range map[string]struct {
		declared, stored string
		want             string
	}{
		"a policy's defaults": {"{match: {rules: [{verbs: [a]}]}}", "{match: {matchPolicy: Equivalent, objectSelector: {}, rules: [{verbs: [a], scope: '*'}]}}", ""},
		"a binding narrowed":  {"{policy: p}", "{policy: p, match: {matchPolicy: Equivalent, objectSelector: {a: b}}}", `match is {"objectSelector":{"a":"b"}}, and should be unset`},
		"a changed value":     {"{spec: {port: 80}}", "{spec: {port: 81}}", "spec.port is 81, and should be 80"},
		"items by their name": {"{c: [{name: a, e: 1}, {name: b, e: 2}]}", "{c: [{name: b, e: 2}]}", `c[0] is unset, and should be a`},
		"the first rule gone": {"{rules: [{a: 1}, {a: 2}, {a: 3}]}", "{rules: [{a: 2, scope: '*'}, {a: 3}]}", `rules[0] is unset, and should be {"a":1}`},
		"a rule put in front": {"{rules: [{a: 1}, {a: 2}]}", "{rules: [{a: 0}, {a: 1}, {a: 2}]}", `rules[0] is {"a":0}, and should be unset`},
		"one rule changed":    {"{rules: [{a: 1}, {a: 2}]}", "{rules: [{a: 5}, {a: 2}]}", "rules[0].a is 5, and should be 1"},
		"an item more":        {"{rules: [{a: 1}]}", "{rules: [{a: 1}, {a: 2}]}", `rules[1] is {"a":2}, and should be unset`},
	} {
		value := func(text string) any { return admissiontest.Field(t, admissiontest.JSON(t, text), "") }
		if got := strings.Join(differences(value(c.declared), value(c.stored)), "; "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
