package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	kubectl "sigs.k8s.io/yaml"
)

const head = "apiVersion: v1\nkind: A\n"

func read(text string) *Set {
	s := &Set{}
	s.Read("f", strings.NewReader(text))
	return s
}

func canonical(t *testing.T, raw jsontext.Value) string {
	t.Helper()
	raw = raw.Clone()
	if err := raw.Canonicalize(jsontext.CanonicalizeRawInts(false)); err != nil {
		t.Fatalf("%s: %v", raw, err)
	}
	return string(raw)
}

func places(s *Set) string {
	var all []string
	for _, o := range s.Objects {
		all = append(all, fmt.Sprintf("%s@%d", o.Kind, o.Line))
	}
	return strings.Join(all, " ")
}

var likeKubectl = map[string]string{
	"booleans of YAML 1.1":      "a: [yes, No, on, OFF, y, n, true, 'yes', \"on\", !!str off, yEs]\non: 1",
	"numbers":                   "a: [1, -1, +1, 0x10, 0o17, 0644, 1_000, 1.0, 1.50, .5, 1e3, 9223372036854775807, 1:30, 500m, 089]",
	"nulls":                     "a:\nb: ~\nc: null\nd: 'null'",
	"dates stay text":           "a: 2024-01-02\nb: 2024-01-02T03:04:05Z",
	"block text keeps its end":  "a: |\n  x\n  --- y\n  # z\n\nb: >-\n  p\n  q\nc: |+\n  r\n\n",
	"the last equal key wins":   "a: {x: 1, b: 2, x: 3}",
	"keys that are not strings": "a: {1: x, true: z}",
	"aliases":                   "a: &v {x: [1]}\nb: *v\nc: &k key\nd: {*k : 1}",
	"a key after a merge wins":  "a: &v {x: 1, z: 2}\nb: {<<: *v, x: 3}",
	"a merge after a key wins":  "a: &v {x: 1}\nb: {x: 3, <<: *v}",
	"the first of a list wins":  "a: &v {x: 1}\nb: &w {x: 2, z: 2}\nc: {<<: [*v, *w]}",
	"merges nest":               "a: &v {x: 1}\nb: &w {<<: *v, z: 2}\nc: {<<: *w}\nd: {'<<': 1}",
	"tags":                      "a: !!binary aGk=\nb: !custom c\nc: !!int '3'\nd: !!float 1",
	"escapes":                   `a: "\u00e9\t\"<>"`,
}

func TestValuesAreThoseThatKubectlReads(t *testing.T) {
	for name, text := range likeKubectl {
		t.Run(name, func(t *testing.T) {
			want, err := kubectl.YAMLToJSON([]byte(head + text))
			s := read(head + text)
			if err != nil || len(s.Objects) != 1 {
				t.Fatal(err, s.Errors)
			}
			if got, want := canonical(t, s.Objects[0].JSON), canonical(t, want); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

var streams = []struct{ name, text, want string }{
	{"empty documents", "---\n---\n# c\n---\n" + head + "---\nnull\n---\n{}\n...\n", "A@5"},
	{"markers with more on their line", "--- # one\n" + head + "--- {apiVersion: v1, kind: B}\n", "A@2 B@4"},
	{"a directive", "%YAML 1.2\n---\n" + head + "...\n%YAML 1.1\n---\n" + head, "A@3 A@8"},
	{"carriage returns alone", strings.ReplaceAll(head+"---\n"+head, "\n", "\r"), "A@1 A@4"},
	{"joined files with byte order marks", "\uFEFF" + head + "\uFEFF---\n" + head, "A@1 A@4"},
	{"another encoding in a comment", head + "# caf\xe9\n", "A@1"},
	{"a List", "kind: List\nitems:\n\n- apiVersion: v1\n  kind: A\n-\n- {kind: List, items: [{apiVersion: v1, kind: B}]}\n", "A@4 B@7"},
	{"an empty List", "kind: List\nitems: []\n---\nkind: List\nitems:\n", ""},
	{"a typed list names its items", `{"apiVersion":"v1","kind":"PodList","items":[` + "\n" + `{"metadata":{}}]}`, "Pod@2"},
	{"a kind that only ends in List", "apiVersion: a/v1\nkind: AllowList\nspec: {}", "AllowList@1"},
	{"a long text of many commas", head + "csv: " + strings.Repeat("1,", 250_000), "A@1"},
	{"JSON lines", `{"apiVersion":"v1","kind":"A"}{"apiVersion":"v1","kind":"B"}` + "\n\n" + `{"apiVersion":"v1","kind":"C"}`, "A@1 B@1 C@3"},
	{"a JSON array with tabs and escapes", "[\n\t{\"apiVersion\":\"a\\/v1\",\"kind\":\"A\",\"x\":\"\\ud83d\\ude00\"}\n]", "A@1"},
	{"JSON with a trailing comma", `{"apiVersion":"v1","kind":"A",}`, "A@1"},
	{"nesting up to the limit", head + "a: " + nested(maxDepth-1), "A@1"},
	{"JSON nesting up to the limit", `{"apiVersion":"v1","kind":"A","a":` + nested(maxDepth-1) + "}", "A@1"},
}

func nested(n int) string { return strings.Repeat("[", n) + "1" + strings.Repeat("]", n) }

func TestStreams(t *testing.T) {
	for _, c := range streams {
		t.Run(c.name, func(t *testing.T) {
			s := &Set{}
			s.Read("f", iotest.OneByteReader(strings.NewReader(c.text)))
			if got := places(s); got != c.want || s.Errors != nil {
				t.Errorf("got %q with %v, want %q", got, s.Errors, c.want)
			}
		})
	}
}

func bomb(link string) string {
	text := "a0: &a0 {x: 1}\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d "+link+"\n", i, fmt.Sprintf("*a%d, *a%[1]d, *a%[1]d", i-1))
	}
	return text
}

// Each is put after an object and a marker, so that its own first line is line 4.
var broken = []struct{ name, text, want string }{
	{"a key indented too little", head + "spec:\n    a: 1\n    b: 2\n  c: 3\n", "f:9: not valid YAML: did not find expected key"},
	{"a key indented too much", head + "a: 1\n  b: 2\n", "f:7: not valid YAML: mapping values are not allowed"},
	{"a fault on the first line", "a: b: c\n", "f:4: not valid YAML: mapping values"},
	{"a tab", head + "spec:\n\ta: 1\n", "f:7: not valid YAML: found character that cannot start any token"},
	{"a tab after a value", head + "spec:\n  a: 1\n\tb: 1\n", "f:8: not valid YAML: found a tab character"},
	{"a Markdown fence", "```yaml\n" + head, "f:4: not valid YAML: found character that cannot start any token"},
	{"a no-break space", "apiVersion:\u00a0v1\nkind: A", "f:5: not valid YAML: mapping values are not allowed in this context"},
	{"an open quote", head + "a: \"x\nb: 1\nc: 2\n", "f:8: not valid YAML: found unexpected end of stream"},
	{"a missing colon", head + "a\nb: 1\n", "f:7: not valid YAML: could not find expected ':'"},
	{"an open bracket", head + "a: [1, 2\n", "f:6: not valid YAML: did not find expected ',' or ']'"},
	{"text after the end", "{apiVersion: v1, kind: A}\n\n]\n", "f:6: not valid YAML: did not find expected <document start>"},
	{"a key left of the first", "  apiVersion: v1\n  kind: A\nspec: {}\n", "f:6: not valid YAML: did not find expected <document start>"},
	{"an unknown anchor", head + "a: 1\nb: *gone\n", "f:4: not valid YAML: unknown anchor 'gone'"},
	{"a control character", head + "a: \x01\n", "f:4: not valid YAML: control characters"},
	{"another encoding", head + "a: caf\xe9\n", "f:6: the text is not UTF-8"},
	{"UTF-16 with no byte order mark", "k\x00i\x00n\x00d\x00:\x00", "f:4: the text is not UTF-8"},
	{"an unrendered template", head + "a: {{ .Values.a }}\n", "f:6: not valid YAML: a key is a mapping, as in a template's {{ }}; render it first"},
	{"a missing marker", head + head, `f:7: the key "kind" is given twice`},
	{"infinity", head + "a: .inf\n", "f:4: not valid YAML: json: unsupported value: +Inf"},
	{"a merge of text", head + "<<: a\n", "f:4: not valid YAML: map merge requires map"},
	{"broken JSON", "{\n\"a\": 1\n\"b\": 2\n}\n", "f:6: not valid YAML: did not find expected ',' or '}'"},
	{"JSON cut short", "{\n\"a\": [1,\n", "f:5: not valid YAML: did not find expected node content"},
	{"plain text", "hello\n", `f:4: want a Kubernetes object, got "hello"`},
	{"no kind", "# c\nreplicas: 1\n", "f:5: not a Kubernetes object: it has no kind"},
	{"no apiVersion", "kind: Pod\n", "f:4: the Pod has no apiVersion"},
	{"a kind that is a number", "apiVersion: v1\nkind: 3\n", "f:5: kind: want a string"},
	{"a broken item", "kind: List\nitems:\n- a: 1\n", "f:6: not a Kubernetes object"},
	{"items that are no list", "kind: List\nitems: 3\n", "f:5: items: want a list"},
	{"nesting past the limit", head + "a: " + nested(maxDepth), "f:4: the document is nested more than 200"},
	{"JSON nesting past the limit", `{"a":` + nested(maxDepth) + "}", "f:4: the document is nested more than 200"},
	{"nesting past the parser's limit", `{"a":` + nested(20000) + "}", "f:4: not valid YAML: exceeded max depth"},
	{"an alias inside its anchor", head + "a: &a [*a]\n", "f:6: aliases add more"},
	{"a merge inside its anchor", head + "a: &a {<<: *a}\n", "f:6: aliases add more"},
	{"aliases that multiply", bomb("[%[2]s]"), "f:13: aliases add more"},
	{"merges that multiply", bomb("{<<: [%[2]s]}"), "f:13: aliases add more"},
	{"a long text aliased often", "a: &a " + strings.Repeat("x", 50<<10) + "\nb: [" + strings.Repeat("*a,", 40) + "]", "f:5: aliases add more"},
}

func TestABrokenDocumentIsNamedAndItsNeighboursAreRead(t *testing.T) {
	for _, c := range broken {
		t.Run(c.name, func(t *testing.T) {
			s := read(head + "---\n" + strings.TrimSuffix(c.text, "\n") + "\n---\n" + head)
			if len(s.Errors) != 1 || !strings.HasPrefix(s.Errors[0].Error(), c.want) || len(s.Objects) != 2 {
				t.Errorf("got %s with %v, want two objects and %q", places(s), s.Errors, c.want)
			}
		})
	}
}

// endless repeats a text for ever, and counts what is taken.
type endless struct {
	text  string
	taken int
}

func (e *endless) Read(p []byte) (int, error) {
	for n := 0; n < len(p); {
		copied := copy(p[n:], e.text[e.taken%len(e.text):])
		n, e.taken = n+copied, e.taken+copied
	}
	return len(p), nil
}

func TestAnEndlessStreamIsRefusedAtTheLimit(t *testing.T) {
	s, in := &Set{}, &endless{text: strings.Repeat("x", 4000)}
	if s.Read("f", in); len(s.Errors) != 1 || !errors.Is(s.Errors[0], ErrTooLarge) || in.taken > MaxFile+1 {
		t.Errorf("got %v after %d bytes", s.Errors, in.taken)
	}
}

func TestADocumentOverALimitIsRefusedAndTheNextIsRead(t *testing.T) {
	const inList = "kind: List\nitems:\n"
	for name, c := range map[string]struct{ text, want string }{
		"size":                     {head + "a: " + strings.Repeat("x", maxDocument), "f:1: the document is over 16 MiB"},
		"aliases in a list's item": {inList + "- " + strings.ReplaceAll(bomb("[%[2]s]"), "\n", "\n  "), "f:12: aliases add more"},
	} {
		s := read(c.text + "\n---\n" + head)
		if len(s.Errors) != 1 || !strings.HasPrefix(s.Errors[0].Error(), c.want) || len(s.Objects) != 1 {
			t.Errorf("%s: got %s with %.200v", name, places(s), fmt.Sprint(s.Errors))
		}
	}
}

func TestReadingStopsAfterManyErrors(t *testing.T) {
	if s := read(strings.Repeat("---\na\n", 5*maxErrors)); len(s.Errors) > maxErrors+1 || !strings.Contains(fmt.Sprint(s.Errors), "too many errors") {
		t.Errorf("got %d errors", len(s.Errors))
	}
}

func TestSmallAliasBombsShareOneAllowance(t *testing.T) {
	small := head + "a: &a " + strings.Repeat("x", 1000) + "\nb: [" + strings.Repeat("*a,", 200) + "]\n"
	var s Set
	for range 20 {
		s.Read("f", strings.NewReader(small))
	}
	added := 0
	for _, o := range s.Objects {
		added += len(o.JSON)
	}
	if len(s.Objects) < 5 || added > freeAliased+(aliasFactor+1)*20*len(small) || !strings.Contains(fmt.Sprint(s.Errors), "aliases add more") {
		t.Errorf("%d objects hold %d bytes, with %v", len(s.Objects), added, s.Errors)
	}
}

func TestAListsItemsKeepTheirValuesAndLines(t *testing.T) {
	const item = "apiVersion: v1\n  kind: A\n  a: "
	for name, c := range map[string]struct{ text, places string }{
		"as kubectl prints it":    {"apiVersion: v1\nitems:\n- " + item + "1\n- " + item + "2\nkind: List\n", "A@3 A@6"},
		"indented, with comments": {"kind: List\nitems: # all\n\n  # one\n  - {apiVersion: v1, kind: A}\n# two\n  -\n    {apiVersion: v1, kind: A}\n", "A@5 A@8"},
		"block text with a dash":  {"kind: List\nitems:\n- " + item + "|\n    - x\n\n    # y\n- " + item + "2\n", "A@3 A@9"},
		"a quote across a dash":   {"kind: List\nitems:\n- " + item + "'x\n- y'\n", "A@3"},
		"an alias across items":   {"kind: List\nitems:\n- " + item + "&a [1]\n- " + item + "*a\n", "A@3 A@6"},
		"items within a quote":    {"kind: List\nb: 'x\nitems:\n- 1\nc'\nitems: [{apiVersion: v1, kind: A}]\n", "A@6"},
		"items given twice":       {"kind: List\nitems:\n- " + item + "1\nitems: []\n", ""},
	} {
		var whole struct{ Items []jsontext.Value }
		text, err := kubectl.YAMLToJSON([]byte(c.text))
		if err := errors.Join(err, json.Unmarshal(text, &whole, json.MatchCaseInsensitiveNames(true))); err != nil {
			t.Fatal(name, err)
		}
		s := read(c.text)
		if places(s) != c.places || s.Errors != nil {
			t.Errorf("%s: got %s with %v", name, places(s), s.Errors)
			continue
		}
		for i, o := range s.Objects {
			if canonical(t, o.JSON) != canonical(t, whole.Items[i]) {
				t.Errorf("%s: got %s, want %s", name, o.JSON, whole.Items[i])
			}
		}
	}
}

func TestRenderedDocumentsTakeTheirPlaceFromHelmsComment(t *testing.T) {
	var s Set
	text := "---\n# Source: c/empty.yaml\n---\n# Source: c/a.yaml\n# Source: the template's own\n" + head + "---\n" + head + "---\n# Source: c/b.yaml\na: 1\n  b: 2\n"
	s.ReadRendered("f", strings.NewReader(text), func(source string) string { return source })
	got := fmt.Sprint(s.Objects[0].Fault("/kind", io.EOF), " ", s.Objects[1].Fault("/kind", io.EOF), " ", s.Errors)
	if want := "c/a.yaml:1: EOF f:10: EOF [c/b.yaml:1: not valid YAML"; !strings.HasPrefix(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestAReadErrorIsNotTakenForTheEnd(t *testing.T) {
	failure := errors.New("the disk failed")
	for _, before := range []string{"", head} {
		s := &Set{}
		s.Read("f", io.MultiReader(strings.NewReader(before), iotest.ErrReader(failure)))
		if len(s.Objects) != 0 || len(s.Errors) != 1 || !errors.Is(s.Errors[0], failure) {
			t.Errorf("after %q: got %s with %v", before, places(s), s.Errors)
		}
	}
}

func TestFaultFindsTheLine(t *testing.T) {
	o := read("# c\n" + head + "base: &b\n  x: 1\nspec:\n  text: |\n    a\n    b\n  list:\n  - p: 1\n\n  - q: 2\n    a/b: 3\n  copy: *b\n").Objects[0]
	for pointer, want := range map[jsontext.Pointer]int{
		"": 2, "/kind": 3, "/spec": 6, "/spec/list/1": 13, "/spec/list/1/a~1b": 14, "/spec/list/0/absent": 11, "/spec/copy/x": 15, "/absent": 2,
	} {
		if got := o.Fault(pointer, nil).Line; got != want {
			t.Errorf("%q is on line %d, want %d", pointer, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range likeKubectl {
		f.Add([]byte(head + text))
	}
	for _, c := range slices.Concat(streams, broken) {
		if len(c.text) < 4<<10 {
			f.Add([]byte(c.text))
		}
	}
	f.Add([]byte("\xFF\xFEa\x00:\x00 \x001\x00"))
	f.Fuzz(func(t *testing.T, text []byte) {
		s := &Set{}
		s.Read("f", bytes.NewReader(text))
		for _, err := range s.Errors {
			if err.File != "f" || err.Line < 0 || err.Cause == nil {
				t.Errorf("the error %#v has no place or no cause", err)
			}
		}
		for _, o := range s.Objects {
			again := read(string(o.JSON))
			if !o.JSON.IsValid() || o.Line < 1 || o.Kind == "" || (len(again.Objects) == 1 && canonical(t, again.Objects[0].JSON) != canonical(t, o.JSON)) {
				t.Errorf("the object %+v does not read back", o)
			}
		}
	})
}
