package simulate

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

func TestMatchNamesTheFirstStepThatDropsARequest(t *testing.T) {
	const (
		pods       = `rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}], `
		fails      = `{name: fails, expression: "object.absent"}`
		isFalse    = `{name: is-false, expression: "oldObject.metadata.labels.age == 'new'"}`
		serverOnly = `{name: server-only, expression: "quantity('1').isInteger()"}`
	)
	for name, c := range map[string]struct{ webhook, want string }{
		"no rule":                         {`rules: [], matchConditions: [` + isFalse + `]`, "rule"},
		"a pause before a selector":       {pods + `namespaceSelector: {matchLabels: {a: b}}, matchConditions: [{name: admitfn-paused, expression: "false"}]`, "paused"},
		"the requirement that is not met": {pods + `namespaceSelector: {matchLabels: {team: a}, matchExpressions: [{key: z, operator: Exists}]}`, "namespace-selector z"},
		"the old object's labels count":   {pods + `objectSelector: {matchLabels: {age: old}}`, "sent"},
		"neither object's labels fit":     {pods + `objectSelector: {matchLabels: {age: none}}`, "object-selector age=none"},
		"false wins over a failure":       {pods + `matchConditions: [` + fails + `,` + serverOnly + `,` + isFalse + `]`, "match-condition is-false"},
		"a failure wins over the unknown": {pods + `matchConditions: [` + serverOnly + `,` + fails + `]`, "match-condition fails: no such key: absent"},
		"Kubernetes' own library":         {pods + `matchConditions: [` + serverOnly + `]`, "the match condition server-only cannot be evaluated outside an API server: "},
	} {
		var h hook
		if err := json.Unmarshal(admissiontest.JSON(t, "{"+c.webhook+"}"), &h.Webhook, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
		skip, err := h.match(&write{
			request: admission.Request{Resource: admission.Resource{Version: "v1", Resource: "pods"}, Namespace: "a", Operation: admission.Update},
			kind:    podKind, namespace: &namespace{labels: map[string]string{"team": "a"}},
			draft: draft{raw: []byte(`{"metadata":{"labels":{"age":"new"}}}`)}, old: []byte(`{"metadata":{"labels":{"age":"old"}}}`),
		})
		got := "sent"
		switch {
		case err != nil:
			got = err.Error()
		case skip == nil:
		case skip.Failure != nil:
			got = fmt.Sprint(skip.Step, " ", skip.Name, ": ", skip.Failure)
		default:
			got = fmt.Sprint(skip.Step, " ", cmp.Or(skip.Name, skip.Test))
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
