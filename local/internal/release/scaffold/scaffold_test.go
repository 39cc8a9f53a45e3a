package scaffold

import (
	"go/format"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"

	"github.com/admitfn/admitfn/local/internal/release"
)

// folder makes a folder with the given files.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestANewModuleIsFormattedAndPointsAtTheCheckout(t *testing.T) {
	dir := folder(t, map[string]string{"my checkout/go.mod": "module " + release.Module})
	t.Chdir(dir)
	var out strings.Builder
	if err := Write(Options{Name: "hello", Module: "example.com/acme", Replace: "my checkout"}, &out); err != nil || strings.Contains(out.String(), "In main.go") {
		t.Fatalf("got %s, %v", &out, err)
	}
	files := contents(t, dir)
	for name := range files {
		if formatted, err := format.Source([]byte(files[name])); strings.HasSuffix(name, ".go") && string(formatted) != files[name] {
			t.Errorf("%s is not as gofmt writes it: %v", name, err)
		}
	}
	mod, err := modfile.Parse("go.mod", []byte(files["go.mod"]), nil)
	if err != nil || mod.Module.Mod.Path != "example.com/acme" || len(mod.Replace) != 1 || mod.Replace[0].New.Path != "./my checkout" {
		t.Errorf("got %v for:\n%s", err, files["go.mod"])
	}
}

// With no requirement, "go mod tidy" would take the newest Kubernetes libraries, and not admitfn's.
func TestAModuleFromACommandWithNoVersionRequiresTheLatest(t *testing.T) {
	t.Chdir(t.TempDir())
	err := Write(Options{Name: "hello", Module: "example.com/acme"}, io.Discard)
	if text := contents(t, ".")["go.mod"]; err != nil || !strings.Contains(text, "require "+release.Module+" latest\n") {
		t.Errorf("got %v and:\n%s", err, text)
	}
}

func TestAModuleThatExistsGetsOnlyTheFolder(t *testing.T) {
	for _, from := range []string{".", "docs"} {
		before := map[string]string{"go.mod": "module example.com/acme\n", "main.go": "package main\n", "docs/a.md": "a"}
		dir := folder(t, before)
		t.Chdir(filepath.Join(dir, from))
		var out strings.Builder
		if err := Write(Options{Name: "second"}, &out); err != nil || !strings.Contains(out.String(), `import "example.com/acme/functions/second"`) {
			t.Fatalf("from %s: got %s, %v", from, &out, err)
		}
		after := contents(t, dir)
		if !strings.Contains(after["functions/second/lambda/main.go"], `"example.com/acme/functions/second"`) {
			t.Errorf("from %s: the entry point does not import the function: %v", from, slices.Collect(maps.Keys(after)))
		}
		maps.DeleteFunc(after, func(name, _ string) bool { return strings.HasPrefix(name, "functions/second/") })
		if !maps.Equal(before, after) {
			t.Errorf("from %s: outside the function's folder there is now %v", from, after)
		}
	}
}

func TestAMistakeIsNamedAndNothingIsWritten(t *testing.T) {
	const acme = "example.com/acme"
	module := map[string]string{"go.mod": "module " + acme}
	for _, c := range []struct {
		files map[string]string
		opts  Options
		want  string
	}{
		{nil, Options{Name: "hello"}, "--module example.com/acme"},
		{nil, Options{Name: "hello", Module: "acme"}, "missing dot"},
		{nil, Options{Name: "hello", Module: acme, Replace: "."}, "not the top of a checkout"},
		{nil, Options{Name: "sidecar", Module: acme, Taken: []string{"sidecar"}}, "a function sidecar already"},
		{nil, Options{Name: "select", Module: acme}, "cannot name the function's Go package"},
		{nil, Options{Name: "command", Module: acme}, "cannot name the function's Go package"},
		{nil, Options{Name: "Hello", Module: acme}, "lower-case"},
		{nil, Options{Name: "../up", Module: acme}, "lower-case"},
		{map[string]string{"main.go": "mine"}, Options{Name: "hello", Module: acme}, "main.go is there already"},
		{map[string]string{"go.mod": "module " + acme, "functions/hello/notes": ""}, Options{Name: "hello"}, "functions/hello is there already"},
		{module, Options{Name: "hello", Module: "example.com/other"}, "names the module example.com/acme"},
		{module, Options{Name: "hello", Replace: ".."}, "go mod edit -replace"},
	} {
		t.Chdir(folder(t, c.files))
		if err := Write(c.opts, io.Discard); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.opts, err, c.want)
		}
		if after := contents(t, "."); !maps.Equal(after, c.files) {
			t.Errorf("%+v: the folder now has %v", c.opts, after)
		}
	}
}
