package render

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// checkout writes a Git work tree and makes it the working folder. A text that starts with
// "-> " is a link, "FIFO" is one, and one that starts with "#!" is a program.
func checkout(t *testing.T, files map[string]string) {
	t.Helper()
	root := filepath.Join(t.TempDir(), "repo")
	if err := os.MkdirAll(filepath.Join(root, ".git"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(root)
	for name, text := range files {
		err := os.MkdirAll(filepath.Dir(name), 0o700)
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else if text == "FIFO" {
			err = errors.Join(err, syscall.Mkfifo(name, 0o600))
		} else {
			err = errors.Join(err, os.WriteFile(name, []byte(text), 0o700))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func object(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

// load returns each group as "[name@file:line ...]", and the errors one to a line.
func load(t *testing.T, opts Options, paths ...string) (groups, faults string) {
	t.Helper()
	input, err := Load(t.Context(), paths, nil, opts)
	if err != nil {
		t.Fatal(err)
	}
	for _, group := range input.Groups {
		var all []string
		for _, o := range group {
			if o.JSON == nil {
				faults += fmt.Sprintf("%s:%d: %s\n", o.File, o.Line, o.Guesses[0])
				continue
			}
			all = append(all, fmt.Sprintf("%s@%s:%d", o.Name, o.File, o.Line))
		}
		if all != nil {
			groups += fmt.Sprint(all)
		}
	}
	for _, err := range input.Errors {
		faults += err.Error() + "\n"
	}
	return groups, faults
}

func TestFilesAndFolders(t *testing.T) {
	checkout(t, map[string]string{
		"b.YML": object("b"), "a/deep.json": object("a"), "README.md": object("x"), ".github/ci.yaml": object("x"), "none/c.txt": object("c"),
		"loop": "-> .", "same.yaml": "-> b.YML", "admitfn.yaml": object("x"),
	})
	piped := "# Source: shop/templates/d.yaml\n" + object("d")
	groups, faults := load(t, Options{Stdin: strings.NewReader(piped), Other: []string{"admitfn.yaml"}}, "gone.yaml", ".", "a", "none", "none/c.txt", "-")
	if want := "[a@a/deep.json:1 b@b.YML:1 c@none/c.txt:1 d@shop/templates/d.yaml:1]"; groups != want {
		t.Errorf("got %s, want %s", groups, want)
	}
	if want := "gone.yaml: no such file or directory\nnone: the folder holds no .yaml, .yml or .json file\n"; faults != want {
		t.Errorf("got %s, want %s", faults, want)
	}
}

func TestAnotherToolsFileIsLeftOutOnlyInAFolder(t *testing.T) {
	checkout(t, map[string]string{
		"renovate.json": `{"extends": ["a"]}`, "ops.yaml": "- {op: add, path: /a}\n- 1\n",
		"drone.yml": "kind: pipeline\nsteps: []", "grafana.yaml": "apiVersion: 1", "values.yaml": "issuer: {apiVersion: v1, kind: A}",
		"tsconfig.json": "{\n// a comment\n\"a\": {},\n}", "helmfile.yaml": "releases: [{{ .Env }}]", "encrypted.yaml": "\x00GITCRYPT\x00\xff",
		"kindless.yaml": "apiVersion: v1\nmetadata: {name: a}\n", "mixed.yaml": object("m") + "---\nreplicas: 1\n",
		"bomb.yaml": "a: &a [*a]", "deep.json": strings.Repeat("[", 300) + strings.Repeat("]", 300),
		"broken.yaml": "kind: [", "spaceless.yaml": "apiVersion:v1\nkind:Pod", "capitals.yaml": "ApiVersion: v1\nKind: Pod",
	})
	input, err := Load(t.Context(), []string{"."}, nil, Options{})
	var refused []string
	for _, fault := range input.Errors {
		refused = append(refused, fault.File)
	}
	const want = "[drone.yml encrypted.yaml grafana.yaml helmfile.yaml ops.yaml renovate.json tsconfig.json values.yaml] " +
		"[bomb.yaml broken.yaml capitals.yaml deep.json kindless.yaml mixed.yaml spaceless.yaml] <nil>"
	if got := fmt.Sprint(input.LeftOut[foreign], refused, err); got != want {
		t.Errorf("got %s", got)
	}
	if _, faults := load(t, Options{}, "renovate.json"); !strings.Contains(faults, "not a Kubernetes object") {
		t.Errorf("when it is named: got %q", faults)
	}
}

func TestExclude(t *testing.T) {
	checkout(t, map[string]string{"d/a.yaml": object("a"), "d/old/b.yaml": object("b"), "d/x/old/c.yml": object("c")})
	for glob, want := range map[string]string{
		"old": "a", "old/": "a", "*.yml": "ab", "x/old": "ab", "./x/*/c.yml": "ab", "d/old": "ac", "**/old/**": "a", "ol": "abc", "d": "abc", ".*": "abc",
	} {
		groups, faults := load(t, Options{Exclude: []string{glob}}, "d")
		got := ""
		for entry := range strings.FieldsSeq(strings.Trim(groups, "[]")) {
			got += entry[:1]
		}
		if got != want || faults != "" {
			t.Errorf("%s: got %s %s, want %s", glob, groups, faults, want)
		}
	}
	if _, err := Load(t.Context(), []string{"d"}, nil, Options{Exclude: []string{"["}}); err == nil || err.Error() != `--exclude "[": syntax error in pattern` {
		t.Errorf("got %v", err)
	}
}

func TestEachKustomizationIsAGroupAndItsSourcesAreNotReadAgain(t *testing.T) {
	checkout(t, map[string]string{
		"base/kustomization.yaml": "resources: [web.yaml]", "base/web.yaml": object("web"), "base/unlisted.yaml": object("unlisted"),
		"prod/kustomization.yml": "namePrefix: prod-\nresources: [../base]\ncomponents: [../used]\npatches: [{path: patches/web.yaml}]",
		"prod/patches/web.yaml":  object("web") + "data: {a: b}",
		"used/Kustomization":     "kind: Component\nresources: [extra.yaml]", "used/extra.yaml": object("extra"),
		"idle/kustomization.yaml": "kind: Component\ntransformers: [t.yaml]", "idle/p.yaml": object("x"),
		"idle/t.yaml":             "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: p.yaml}",
		"flux/kustomization.yaml": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux}, spec: {path: gone, sourceRef: {name: s}}}",
	})
	const prod = "[prod-extra@prod/kustomization.yml:1 prod-web@prod/kustomization.yml:1]"
	for _, c := range []struct {
		opts        Options
		paths, want string
	}{
		{Options{}, ".", "[flux@flux/kustomization.yaml:1 unlisted@base/unlisted.yaml:1][web@base/kustomization.yaml:1]" + prod},
		{Options{Exclude: []string{"base", "flux"}}, ".", prod},
		{Options{}, "prod/patches/web.yaml prod/kustomization.yml", prod},
	} {
		if groups, faults := load(t, c.opts, strings.Fields(c.paths)...); groups != c.want || faults != "" {
			t.Errorf("%s: got %s %s\nwant %s", c.paths, groups, faults, c.want)
		}
	}
}

func TestAKustomizationReachesNoServerAndRunsNoProgram(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer server.Close()
	ran := filepath.Join(t.TempDir(), "ran")
	program := "#!/bin/sh\n: > " + ran + "\n"
	const (
		remoteFile = "the remote file URL/f is not fetched; on a branch that you trust, pass --fetch"
		exec       = `{apiVersion: acme.io/v1, kind: X, metadata: {name: x, annotations: {config.kubernetes.io/function: "exec: {path: ../bin/git}"}}}`
	)
	cases := map[string]struct{ text, want string }{
		"resource":       {"resources: [URL/f]\npatches: [{path: p.yaml}]", "the remote base URL/f is not fetched"},
		"nested":         {"resources: [../resource]", "the remote base URL/f is not fetched"},
		"base":           {"bases: ['git::URL/o/r']", "the remote base git::URL/o/r is not fetched"},
		"component":      {"components: ['ssh://git@HOST/o/r']", "the remote base ssh://git@HOST/o/r is not fetched"},
		"local-git":      {"generators: ['file://" + filepath.Dir(ran) + "']", "a remote base is not fetched"},
		"patch":          {"patches: [{path: URL/f}]", remoteFile},
		"data":           {"configMapGenerator: [{name: c, files: [k=URL/f]}]", remoteFile},
		"openapi":        {"openapi: {path: URL/f}", remoteFile},
		"builtin":        {"transformers:\n- '{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: \"URL/f\"}'", remoteFile},
		"plugin":         {"generators:\n- '" + exec + "'", "kustomize's plugins are off"},
		"helm-generator": {"helmCharts: [{name: c, repo: URL}]", "the chart c of helmCharts is not fetched"},
	}
	files := map[string]string{"bin/git": program, "bin/helm": program, "resource/p.yaml": "kind: a patch"}
	fill := strings.NewReplacer("URL", server.URL, "HOST", server.Listener.Addr().String())
	for name, c := range cases {
		files[name+"/kustomization.yaml"] = fill.Replace(c.text)
	}
	checkout(t, files)
	bin, _ := filepath.Abs("bin")
	t.Setenv("PATH", bin)
	_, faults := load(t, Options{}, ".")
	for name, c := range cases {
		if want := name + "/kustomization.yaml:1: " + fill.Replace(c.want); !strings.Contains(faults, want) {
			t.Errorf("want %s", want)
		}
	}
	if _, err := os.Stat(ran); t.Failed() || !errors.Is(err, os.ErrNotExist) || calls.Load() > 0 || strings.Count(faults, "\n") != len(cases) {
		t.Errorf("the program's mark: %v; the server got %d calls; the errors:\n%s", err, calls.Load(), faults)
	}
}

func TestNothingOutsideTheRepositoryIsRead(t *testing.T) {
	const chart = "{apiVersion: v2, name: c, version: 1.0.0}"
	checkout(t, map[string]string{
		"../out/kustomization.yaml": "resources: [secret.yaml]", "../out/secret.yaml": object("secret"), ".git/config": object("token"),
		"link.yaml": "-> ../out/secret.yaml", "token.yaml": "-> .git/config", "folder": "-> ../out", "pipe.yaml": "FIFO",
		"base/kustomization.yaml": "resources: [../../out]", "via/kustomization.yaml": "resources: [../folder]",
		"kustomization.yaml":      "configMapGenerator: [{name: c, files: [.git/config]}]",
		"file/kustomization.yaml": "resources: [../link.yaml]", "blocks/kustomization.yaml": "resources: [pipe]", "blocks/pipe": "FIFO",
		"chart/Chart.yaml": chart, "chart/files": "-> ../shared", "shared/key": "-> ../../out/secret.yaml",
		"circle/Chart.yaml": chart, "circle/templates/up": "-> ..",
	})
	groups, faults := load(t, Options{}, ".", "folder")
	for _, want := range []string{
		"link.yaml: it leads outside", "token.yaml: it leads into .git", "pipe.yaml: not a regular file", "\nfolder: it leads outside",
		"base/kustomization.yaml:1: .*/out/kustomization.yaml: it leads outside", "via/kustomization.yaml:1: .*/out/kustomization.yaml: it leads outside",
		"\nkustomization.yaml:1: .git/config: it leads into .git", "file/kustomization.yaml:1: link.yaml: it leads outside",
		"blocks/kustomization.yaml:1: blocks/pipe: not a regular file", "chart/files/key: it leads outside", "circle/templates/up: it leads back",
	} {
		if !regexp.MustCompile(want).MatchString(faults) {
			t.Errorf("want %q", want)
		}
	}
	if groups != "" || t.Failed() {
		t.Errorf("got %s and\n%s", groups, faults)
	}
}

func TestAKustomizationThatMultipliesIsStopped(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the limit on memory needs /proc")
	}
	doubling := ""
	for i := range 30 {
		doubling += fmt.Sprintf("- {op: copy, from: /data, path: /data/k%d}\n", i)
	}
	checkout(t, map[string]string{
		"c.yaml":             object("c") + "data: {a: " + strings.Repeat("x", 1<<20) + "}",
		"kustomization.yaml": "resources: [c.yaml]\npatches: [{target: {kind: ConfigMap}, path: ops.yaml}]",
		"ops.yaml":           doubling,
	})
	if _, faults := load(t, Options{}, "."); faults != "kustomization.yaml:1: kustomize: rendering took more than 400 MiB of memory\n" {
		t.Errorf("got %s", faults)
	}
}

func TestWithoutHelmAChartIsAnError(t *testing.T) {
	checkout(t, map[string]string{
		"my shop/Chart.yaml": "name: shop", "my shop/values.yaml": "a: 1", "my shop/templates/a.yaml": "{{ a }}", "my shop/charts/db/Chart.yaml": "name: db",
		"common/Chart.yaml": "type: library",
	})
	t.Setenv("PATH", t.TempDir())
	_, faults := load(t, Options{}, ".")
	const want = "my shop/Chart.yaml:1: there is no helm on the PATH to render this chart; install it, or leave the chart out with --exclude\n"
	if faults != want {
		t.Errorf("got %s", faults)
	}
}

func TestWhatIsNotSearchedIsNamedIfItHoldsAManifest(t *testing.T) {
	checkout(t, map[string]string{
		"a.yaml": object("a"), ".k8s/deep/b.yaml": object("b"), ".c.yaml": object("c"), ".github/ci.yaml": "on: push",
		"../out/d.yaml": object("d"), "out": "-> ../out", ".shared/e.yaml": object("e"), "linked": "-> .shared",
		"chart/Chart.yaml": "type: library", "chart/values.yaml": "a: 1", "chart/extra.yaml": object("f"),
	})
	input, err := Load(t.Context(), []string{"."}, nil, Options{})
	if got, want := fmt.Sprint(input.LeftOut[skipped], err), "[.c.yaml .k8s chart/extra.yaml out] <nil>"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if groups, faults := load(t, Options{}, ".", ".k8s"); groups != "[a@a.yaml:1 e@linked/e.yaml:1 b@.k8s/deep/b.yaml:1]" || faults != "" {
		t.Errorf("got %s %s", groups, faults)
	}
}

func TestAKustomizationMayNameAnyFileOfTheRepositoryButTheKubeconfig(t *testing.T) {
	checkout(t, map[string]string{
		"app/kustomization.yaml": "resources: [../shared/a.yaml]", "shared/a.yaml": object("a"),
		"thief/kustomization.yaml": "configMapGenerator: [{name: c, files: [../kubeconfig]}]", "kubeconfig": "token",
	})
	groups, faults := load(t, Options{Private: "kubeconfig"}, ".")
	if groups != "[a@app/kustomization.yaml:1]" || faults != "thief/kustomization.yaml:1: kubeconfig: it is the kubeconfig, so it is not read\n" {
		t.Errorf("got %s %s", groups, faults)
	}
}

func TestOutsideGitABaseMayBeAnywhereAndAFileMayNot(t *testing.T) {
	checkout(t, map[string]string{
		"../base/kustomization.yaml": "resources: [a.yaml]", "../base/a.yaml": object("a"), "../b.yaml": object("b"),
		"good/kustomization.yaml": "resources: [../../base]", "bad/kustomization.yaml": "resources: [../../b.yaml]",
	})
	if err := os.Remove(".git"); err != nil {
		t.Fatal(err)
	}
	if groups, faults := load(t, Options{}, "."); groups != "[a@good/kustomization.yaml:1]" || !strings.Contains(faults, "b.yaml: it leads outside") {
		t.Errorf("got %s %s", groups, faults)
	}
}
