package admission

import (
	"maps"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestAnnotations(t *testing.T) {
	const applied = "kubectl.kubernetes.io/last-applied-configuration"
	for text, want := range map[string]Annotations{
		`null`:                       nil,
		`{"a\/b":"x\n","null":null}`: {"a/b": "x\n", "null": ""},
		`{"` + applied + `":"{}"}`:   {applied: ""},
	} {
		var got Annotations
		if err := json.Unmarshal([]byte(text), &got); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{`[]`, `"a"`, `{"a":1}`, `{"a":{}}`, `{"a":"b"`, `{"a"}`} {
		if json.Unmarshal([]byte(text), new(Annotations)) == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
