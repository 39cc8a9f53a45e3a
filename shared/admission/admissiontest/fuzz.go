package admissiontest

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission"
)

// Fuzz feeds the review decoder and the behaviour with mutations of the cases in
// testdata, each under its own settings. Nothing may panic, and every patch must apply.
func (s Suite) Fuzz(f *testing.F) {
	cases := Load(f, "testdata")
	servers := make([]*admission.Server, len(cases))
	for i, c := range cases {
		servers[i] = s.server(f, c, s.cluster(f, c))
		f.Add(uint(i), Body(f, c.Request(f), c.Object, c.OldObject))
	}
	f.Fuzz(func(t *testing.T, n uint, body []byte) {
		n %= uint(len(cases))
		route := cases[n].Route
		if route == "" {
			route = servers[n].Config().Routes()[0].Name
		}
		answer, err := servers[n].Review(t.Context(), route, body)
		if err != nil {
			if strings.Contains(err.Error(), "internal error: panic") {
				t.Fatal(err)
			}
			return
		}
		var review struct {
			Request struct {
				Object jsontext.Value `json:"object"`
			} `json:"request"`
		}
		// This fails on a repeated key, which leaves open what the object is.
		if json.Unmarshal(body, &review) == nil {
			Apply(t, answer, review.Request.Object)
		}
	})
}
