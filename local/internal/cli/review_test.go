package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/admitfn/admitfn/local/internal/cli/bundled"
	"github.com/admitfn/admitfn/shared/admission"
)

const samples = "testdata/review/"

type ran struct {
	status         int
	stdout, stderr string
}

func command(t testing.TB, stdin string, args ...string) ran {
	t.Helper()
	var stdout, stderr bytes.Buffer
	status := Run(t.Context(), bundled.Catalog(), args, strings.NewReader(stdin), &stdout, &stderr)
	return ran{status, stdout.String(), stderr.String()}
}

func reviewOf(t testing.TB, stdin string, args ...string) ran {
	t.Helper()
	return command(t, stdin, append([]string{"review", "--config", samples + "admitfn.yaml", "-"}, args...)...)
}

func sample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(samples + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheDefaultOutputIsAShortDiff(t *testing.T) {
	if got, want := reviewOf(t, sample(t, "shop.yaml")), (ran{1, sample(t, "shop.diff"), ""}); got != want {
		t.Errorf("got %d, %s%s\nwant %s", got.status, got.stderr, got.stdout, want.stdout)
	}
}

func TestJSONHasTheDesignedShape(t *testing.T) {
	var report struct {
		Results []map[string]jsontext.Value `json:"results"`
	}
	if err := json.Unmarshal([]byte(reviewOf(t, sample(t, "shop.yaml"), "-o", "json").stdout), &report); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range report.Results {
		got = append(got, fmt.Sprintf("%s %s %s %s %c %c %c %t", r["kind"], r["namespace"], r["name"], r["allowed"],
			r["denials"].Kind(), r["warnings"].Kind(), r["object"].Kind(), r["pod"] != nil))
	}
	const want = `"Deployment" "default" "web" true [ [ { true
"StatefulSet" "default" "db" false [ [ { false
"PersistentVolumeClaim" "default" "data" true [ [ { false
"Widget" "" "unknown" true [ [ { false`
	if strings.Join(got, "\n") != want || !bytes.Contains(report.Results[3]["object"], []byte("9007199254740993")) {
		t.Errorf("got %s\nand %s", strings.Join(got, "\n"), report.Results[3]["object"])
	}
}

func TestYAMLIsTheAdmittedObjects(t *testing.T) {
	first := reviewOf(t, sample(t, "shop.yaml")+"---\n"+limitedPod, "-o", "yaml")
	if first.status != 1 || !strings.Contains(first.stderr, "StatefulSet default/db: admission webhook") || !strings.Contains(first.stdout, `answer: "yes"`) {
		t.Errorf("got %+v", first)
	}
	// The StatefulSet is gone and the pod has its variable, so only the Deployment's pods change.
	if again := reviewOf(t, first.stdout); again.status != 0 || !strings.HasSuffix(again.stdout, "4 objects: 1 changed, 0 denied, 1 with warnings\n") {
		t.Errorf("its own output gave %+v", again)
	}
}

func TestManifestsAsPeopleHaveThemGiveTheSameResult(t *testing.T) {
	clean := sample(t, "shop.yaml")
	var objects, items []string
	for doc := range strings.SplitSeq(clean, "---\n") {
		object, err := yaml.YAMLToJSON([]byte(doc))
		if err != nil {
			t.Fatal(err)
		}
		objects, items = append(objects, string(object)), append(items, "- "+strings.ReplaceAll(strings.TrimSpace(doc), "\n", "\n  ")+"\n")
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	encoded := func(e encoding.Encoding, text string) string {
		text, err := e.NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	list := `{"apiVersion":"v1","kind":"List","items":[` + strings.Join(objects, ",") + "]}"
	places := regexp.MustCompile(`(?m)^ {6}"(file|line)": .*\n`)
	withoutPlaces := func(text string) ran {
		got := reviewOf(t, text, "-o", "json")
		got.stdout = places.ReplaceAllString(got.stdout, "")
		return got
	}
	want := withoutPlaces(clean)
	if want.status != 1 || !strings.Contains(want.stdout, "GOMAXPROCS") {
		t.Fatalf("the clean file gave %+v", want)
	}
	for name, text := range map[string]string{
		"empty and comment-only documents": "---\n" + strings.ReplaceAll(clean, "---\n", "---\n---\n# none\n\n---\n") + "---",
		"helm output with anchors":         sample(t, "helm.yaml"),
		"a List":                           "apiVersion: v1\nitems:\n" + strings.Join(items, "") + "kind: List\n",
		"a List in JSON":                   list,
		"JSON lines":                       strings.Join(objects, "\n"),
		"JSON documents":                   strings.Join(objects, "\n---\n"),
		"CRLF":                             crlf,
		"a BOM":                            "\uFEFF" + crlf,
		"JSON with a BOM":                  "\uFEFF" + list,
		"UTF-16 from PowerShell":           encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"JSON in UTF-16":                   encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), list),
		"quantities as numbers":            strings.NewReplacer("2500m", "2.5", `"1048576"`, "1048576").Replace(clean),
		"whole numbers with a point":       strings.Replace(list, `"replicas":2`, `"replicas":2.0`, 1),
		"no namespace":                     strings.ReplaceAll(clean, "  namespace: default\n", ""),
		"no last line break":               strings.TrimSpace(clean),
	} {
		if got := withoutPlaces(text); got != want {
			t.Errorf("%s: got %d, %s%s", name, got.status, got.stderr, got.stdout)
		}
	}
}

const limitedPod = `apiVersion: v1
kind: Pod
metadata:
  name: good
spec:
  containers:
    - name: app
      image: i
      resources: {limits: {cpu: 2}}
`

func TestBrokenInputIsNamedAndTheRestIsReported(t *testing.T) {
	edited := func(old, replacement string) string { return strings.Replace(limitedPod, old, replacement, 1) }
	broken := []struct{ text, want string }{
		{edited("      image", "     image"), "8: not valid YAML: did not find expected '-' indicator; if this file is another tool's, leave it out with --exclude"},
		{edited("cpu: 2", "cpu: two"), `9: Pod default/good: spec.containers[0].resources.limits.cpu: not a quantity, such as 2, 500m or 1Gi`},
		{edited("cpu: 2", "cpu: '1e-999999999'"), `9: Pod default/good: spec.containers[0].resources.limits.cpu: not a quantity, such as 2, 500m or 1Gi`},
		{edited("image: i", "env: [{name: A, value: 80}]"), "8: Pod default/good: spec.containers[0].env[0].value: want a string, in quotes"},
		{edited("name: good", "name: good\n  annotations:\n    a/b: yes"), "6: Pod default/good: metadata.annotations.a/b: want a string, in quotes"},
		{edited("Pod", "pod"), `2: pod default/good: kind: v1 has no kind "pod"; did you mean "Pod"?`},
		{edited("Pod", "Pod."), `2: Pod. default/good: kind: "Pod." is not a kind's name, which has only ASCII letters, digits and hyphens`},
		{"apiVersion: apps/v1\nkind: Deploymnet\nmetadata: {name: d}", `2: Deploymnet default/d: kind: apps/v1 has no kind "Deploymnet"; did you mean "Deployment"?`},
		{edited("- name", "  name"), "6: Pod default/good: spec.containers: want a list"},
		{edited("name: good", "labels: {}"), "3: Pod default/(unnamed): metadata.name: is required, or generateName"},
		{edited("name: good", "name: a/b"), `4: Pod default/a/b: metadata.name: "a/b" is not a valid name`},
		{edited("\n  name: good", " good"), "3: Pod default/(unnamed): metadata: want an object"},
		{"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec:\n  replicas: ''", "5: Deployment default/d: spec.replicas: want a whole number"},
		{"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec:\n  replicas: 1.5", "5: Deployment default/d: spec.replicas: not a valid int32"},
		{"apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: h}\nspec:\n  maxReplicas: many\n  scaleTargetRef: {kind: Deployment, name: d}", "5: HorizontalPodAutoscaler default/h: spec.maxReplicas: want a whole number"},
		{"apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: {name: r}\nspec:\n  template: {spec: {containers: [{name: c, image: 1}]}}", "5: Rollout default/r: spec.template.spec.containers[0].image: sidecar cannot read this value"},
		{`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"x":1e999}`, "1: Pod p: it has a number that is out of range"},
		{edited("v1", "../v1"), `1: Pod good: apiVersion: "../v1" is not an apiVersion, such as v1 or apps/v1`},
		{limitedPod + "x: " + strings.Repeat("x", 3<<20), "1: Pod default/good: the object is over 3 MiB, which no API server accepts"},
		{"a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "1: the document is nested more than 200 levels deep; if this file is another tool's, leave it out with --exclude"},
	}
	files := map[string]string{"z.yaml": limitedPod}
	for i, b := range broken {
		files[fmt.Sprintf("%02d.yaml", i)] = b.text
	}
	inFolderOf(t, files)
	for _, format := range []string{"diff", "yaml", "json"} {
		got := command(t, "", "review", "gone.yaml", ".", "-o", format)
		if got.status != 2 || !strings.Contains(got.stdout, "GOMAXPROCS") || !strings.Contains(got.stderr, "admitfn: gone.yaml: no such file") {
			t.Errorf("-o %s: got %+v", format, got)
		}
		for i, b := range broken {
			if want := fmt.Sprintf("admitfn: %02d.yaml:%s\n", i, b.want); !strings.Contains(got.stderr, want) {
				t.Fatalf("want %s in\n%s", want, got.stderr)
			}
		}
	}
}

var formats = []string{"diff", "yaml", "json", "sarif", "junit", "github"}

func TestExitStatusInEveryFormat(t *testing.T) {
	shop := sample(t, "shop.yaml")
	web, rest, _ := strings.Cut(shop, "---\n")
	db, _, _ := strings.Cut(rest, "---\n")
	warned := limitedPod + "      envFrom: [{configMapRef: {name: c}}]"
	for name, c := range map[string]struct {
		input, flags string
		want         int
	}{
		"a change":                        {limitedPod, "--fail-on warning,missing-fact", 0},
		"a missing fact":                  {db, "", 1},
		"a missing fact that is waived":   {db, "--fail-on denial", 0},
		"a missing fact is a warning too": {db, "--fail-on warning", 1},
		"a warning":                       {warned, "--fail-on missing-fact", 0},
		"a warning that counts":           {warned, "--fail-on missing-fact --fail-on warning", 1},
		"a denial":                        {shop, "", 1},
		"pods that would be denied":       {strings.Replace(web, "sidecars: logs", "sidecars: absent", 1), "", 1},
		"a denial and a broken object":    {shop + "---\nkind: [", "", 2},
		"nothing at all":                  {"# helm printed nothing\n", "", 2},
	} {
		for _, format := range formats {
			got := reviewOf(t, c.input, append(strings.Fields(c.flags), "-o", format)...)
			if got.status != c.want || ((format == "json" || format == "sarif") && !jsontext.Value(got.stdout).IsValid()) {
				t.Errorf("%s, -o %s: got %+v, want status %d", name, format, got, c.want)
			}
		}
	}
}

func TestBadUseIsExplained(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for args, want := range map[string]string{
		"review":                               "name a file",
		"review - -o xml":                      "want one of diff, yaml, json",
		"review - --fail-on all":               "want denial, missing-fact or warning",
		"review - --values review.go":          "--values is for charts",
		"review - --values gone":               "--values: open gone: no such file",
		"review - --state -":                   "standard input can be only one",
		"review - --state gone":                "gone: no such file",
		"review - --config gone":               "read the configuration",
		"review - --kubeconfig gone":           "read the kubeconfig",
		"review - --kubeconfig k --as-group g": "--as-group needs --as",
		"scan":                                 "no cluster is configured",
		"doctor -o json":                       "no cluster is configured",
	} {
		if got := command(t, limitedPod, strings.Fields(args)...); got.status != 2 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: got %+v, want %q", args, got, want)
		}
	}
}

func TestVersionHelpAndCompletion(t *testing.T) {
	for args, want := range map[string]string{
		"--version":            admission.Version,
		"review --help":        "Examples:\n  admitfn review",
		"scan --help":          "Examples:\n  admitfn scan",
		"doctor --help":        "Examples:\n  admitfn doctor",
		"completion bash":      "__start_admitfn",
		"completion zsh":       "#compdef admitfn",
		"completion fish":      "complete -c admitfn",
		"__complete d":         "doctor",
		"__complete review x":  "yaml\nyml\njson\n",
		"__complete scan -o j": "json",
	} {
		if got := command(t, "", strings.Fields(args)...); got.status != 0 || !strings.Contains(got.stdout, want) {
			t.Errorf("%s: got %+v, want %q", args, got, want)
		}
	}
}

func TestFunctionTargetLeavesOtherCommandsAlone(t *testing.T) {
	t.Setenv("FUNCTION_TARGET", "gomaxprocs")
	for args, want := range map[string]string{"--version": "admitfn version", "--output diff review --help": "admitfn review"} {
		if got := command(t, "", strings.Fields(args)...); got.status != 0 || !strings.Contains(got.stdout, want) {
			t.Errorf("%s: got %+v", args, got)
		}
	}
}
