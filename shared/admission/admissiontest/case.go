// Package admissiontest holds every behaviour to the same laws, and reads the
// golden cases that run both in memory and on a real API server.
package admissiontest

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// Case is one golden case: a write, and what admission must make of it.
type Case struct {
	// Name states the rule.
	Name string `json:"name"`
	// Config is the function's part of the configuration.
	Config jsontext.Value `json:"config"`
	// Route defaults to the main one.
	Route string `json:"route"`
	// State is what the cluster holds beforehand.
	State  []jsontext.Value `json:"state"`
	Object jsontext.Value   `json:"object"`
	// OldObject makes the write an UPDATE.
	OldObject jsontext.Value `json:"oldObject"`
	Want      Want           `json:"want"`
}

// Want is a case's right result. The zero value is "allowed, untouched and silent".
type Want struct {
	// Denied is a part of the denial's message.
	Denied string `json:"denied"`
	// Warnings has a part of each warning, in order.
	Warnings []string `json:"warnings"`
	// Fields maps JSON Pointers to their values after admission; null means absent.
	// With none, there must be no patch.
	Fields map[string]jsontext.Value `json:"fields"`
}

// Load reads the cases in DIR/cases*.yaml. Each file is a list.
func Load(t testing.TB, dir string) []Case {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, "cases*.yaml"))
	var all []Case
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var cases []Case
		if err := json.Unmarshal(JSON(t, string(text)), &cases, json.RejectUnknownMembers(true)); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		all = append(all, cases...)
	}
	if len(all) == 0 {
		t.Fatalf("no cases in %s", dir)
	}
	return all
}

// JSON converts YAML.
func JSON(t testing.TB, text string) jsontext.Value {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("bad YAML in a test: %v", err)
	}
	return raw
}

// Request returns what an API server would say about the case's write. An
// object with no namespace is in "default".
func (c Case) Request(t testing.TB) admission.Request {
	t.Helper()
	var head struct {
		admission.Object
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	if err := json.Unmarshal(c.Object, &head); err != nil {
		t.Fatal(err)
	}
	req := admission.Request{
		UID: "test-uid", Operation: admission.Create, Name: head.Meta().Name, Namespace: head.Meta().Namespace,
		Resource: admission.Resource{Version: head.APIVersion, Resource: kube.Plural(head.Kind)},
		User:     admission.User{Username: "tester", Groups: []string{"system:authenticated"}},
	}
	if group, version, ok := strings.Cut(head.APIVersion, "/"); ok {
		req.Resource.Group, req.Resource.Version = group, version
	}
	if req.Namespace == "" {
		req.Namespace = "default"
	}
	if c.OldObject != nil {
		req.Operation = admission.Update
	}
	return req
}

// Check compares a result with the wanted one. Objects may hold more keys than a
// field's value names only if loose is set, as an API server adds its defaults.
func (w Want) Check(t testing.TB, got Result, loose bool) {
	t.Helper()
	if got.Allowed != (w.Denied == "") || !strings.Contains(got.Message, w.Denied) {
		t.Errorf("allowed = %v with message %q; want denial %q", got.Allowed, got.Message, w.Denied)
	}
	if !slices.EqualFunc(got.Warnings, w.Warnings, strings.Contains) {
		t.Errorf("warnings = %q, want %q", got.Warnings, w.Warnings)
	}
	if len(w.Fields) == 0 && got.Patch != nil {
		t.Errorf("patch = %s, want none", got.Patch)
	}
	for pointer, raw := range w.Fields {
		have, want := Field(t, got.Object, pointer), Field(t, raw, "")
		if !reflect.DeepEqual(have, want) && (!loose || !within(want, have)) {
			text, _ := json.Marshal(have, json.Deterministic(true))
			t.Errorf("%s = %s\nwant %s", pointer, text, raw)
		}
	}
}

// Field returns the decoded value at a JSON Pointer, or nil if there is none.
func Field(t testing.TB, object jsontext.Value, pointer string) any {
	t.Helper()
	var value any
	if err := json.Unmarshal(object, &value); err != nil {
		t.Fatalf("read %s of %q: %v", pointer, object, err)
	}
	for token := range jsontext.Pointer(pointer).Tokens() {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[token]
		case []any:
			i, err := strconv.Atoi(token)
			if err != nil || i >= len(parent) {
				return nil
			}
			value = parent[i]
		default:
			return nil
		}
	}
	return value
}

func within(want, have any) bool {
	switch want := want.(type) {
	case map[string]any:
		have, ok := have.(map[string]any)
		for key, value := range want {
			ok = ok && within(value, have[key])
		}
		return ok
	case []any:
		have, ok := have.([]any)
		return ok && slices.EqualFunc(want, have, within)
	}
	return want == have
}
