package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func flux(name, spec string) string {
	return "---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: " + name + ", namespace: flux},\n" +
		"  spec: {sourceRef: {kind: GitRepository, name: flux-system}, " + spec + "}}\n"
}

func argo(name, source string) string {
	return "---\n{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: " + name + "},\n" +
		"  spec: {destination: {namespace: " + name + "}, source: {repoURL: 'https://example.com/other.git', " + source + "}}}\n"
}

// app is a pod, which [applied] shows with its image.
func app(name, image string) string {
	return "---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: " + name + "\nspec:\n  containers:\n  - name: c\n    image: " + image + "\n"
}

// applied returns the pods of each group as "[namespace/name=image@file:line]", and then all errors and missing facts.
func applied(t *testing.T, opts Options, state ...string) string {
	t.Helper()
	input, err := Load(t.Context(), []string{"."}, state, opts)
	if err != nil {
		t.Fatal(err)
	}
	var groups, notes []string
	for _, group := range input.Groups {
		var pods []string
		for _, o := range group {
			notes = slices.Concat(notes, o.Guesses, o.Unfollowed)
			if _, image, isPod := strings.Cut(string(o.JSON), `"image":"`); isPod && o.Kind == "Pod" {
				image, _, _ = strings.Cut(image, `"`)
				pods = append(pods, fmt.Sprintf("%s/%s=%s@%s:%d", o.Namespace, o.Name, image, o.File, o.Line))
			}
		}
		if pods != nil {
			groups = append(groups, fmt.Sprint(pods))
		}
	}
	for _, err := range input.Errors {
		notes = append(notes, "error: "+err.Error())
	}
	return strings.Join(append(groups, notes...), " ")
}

func TestWhatFluxAndArgoCDPointToIsRenderedOnceAsTheyWould(t *testing.T) {
	const (
		vars      = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: vars, namespace: flux}, data: {TAG: '%s'}}\n"
		secret    = "---\n{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: flux}, data: {TAG: '%s'}}\n"
		fromVars  = "path: app, postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"
		fromVault = "path: app, postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"
		setImage  = `patches: [{target: {kind: Pod}, patch: '[{"op":"replace","path":"/spec/containers/0/image","value":"patched"}]'}]`
		overlay   = "resources: [a.yaml]\nnamespace: own\nimages: [{name: i, newName: j}]"
	)
	plain, tagged := app("a", "i"), app("a", "i:${TAG}")
	type files = map[string]string
	for name, c := range map[string]struct {
		files       files
		state, want string
	}{
		"a target namespace": {files: files{"ks.yaml": flux("x", "path: ./app, targetNamespace: x") + flux("z", "path: app, targetNamespace: z"), "app/a.yaml": plain + app("b", "i"), "app/values.yaml": "a: 1"},
			want: "[x/a=i@app/a.yaml:2 x/b=i@app/a.yaml:11 z/a=i@app/a.yaml:2 z/b=i@app/a.yaml:11]"},
		"a prefix": {files: files{"ks.yaml": flux("x", "path: app, namePrefix: p-"), "app/a.yaml": plain}, want: "[/p-a=i@app/a.yaml:2]"},
		"edits to a kustomization": {files: files{"ks.yaml": flux("x", "path: app, targetNamespace: x, namePrefix: p-, images: [{name: i, newTag: '2'}], components: [../more]"),
			"app/kustomization.yaml": overlay, "app/a.yaml": plain, "more/kustomization.yaml": "kind: Component\nresources: [b.yaml]", "more/b.yaml": app("b", "k")},
			want: "[x/p-a=j:2@app/kustomization.yaml:1 x/p-b=k@app/kustomization.yaml:1]"},
		"a parent's patch to its child": {files: files{"apps/ks.yaml": flux("child", "path: app"), "app/a.yaml": plain,
			"z/ks.yaml": flux("parent", `path: apps, patches: [{target: {kind: Kustomization}, patch: "{kind: Kustomization, metadata: {name: _}, spec: {`+strings.ReplaceAll(setImage, `"`, `\"`)+`}}"}]`)},
			want: "[/a=patched@app/a.yaml:2]"},
		"a cluster that applies itself": {files: files{"cluster/sync/kustomization.yaml": "resources: [ks.yaml]", "cluster/sync/ks.yaml": flux("self", "path: cluster"), "cluster/a.yaml": plain},
			want: "[/a=i@cluster/a.yaml:2]"},
		"two clusters with their own variables": {files: files{"dev/ks.yaml": flux("x", fromVars), "dev/vars.yaml": fmt.Sprintf(vars, "1"), "prod/ks.yaml": flux("x", fromVars) + fmt.Sprintf(vars, "2"), "app/a.yaml": tagged},
			want: "[/a=i:1@app/a.yaml:2] [/a=i:2@app/a.yaml:2]"},
		"two clusters in one folder": {files: files{"ks.yaml": flux("dev", "path: app, postBuild: {substitute: {TAG: '1'}}") + flux("prod", "path: app, postBuild: {substitute: {TAG: '2'}}"), "app/a.yaml": tagged},
			want: "[/a=i:1@app/a.yaml:2] [/a=i:2@app/a.yaml:2]"},
		"variables that a sibling applies": {files: files{"ks.yaml": flux("x", fromVars) + flux("v", "path: vars, postBuild: {substitute: {V: '3'}}"), "vars/v.yaml": fmt.Sprintf(vars, "v${V}"), "app/a.yaml": tagged},
			want: "[/a=i:v3@app/a.yaml:2]"},
		"defaults and escapes": {files: files{"ks.yaml": flux("x", "path: app, postBuild: {substitute: {A: b}}"), "app/a.yaml": app("a", "${I:=i}-${A^^}-$${KEPT}")}, want: "[/a=i-B-${KEPT}@app/a.yaml:2]"},
		"no substitution":      {files: files{"ks.yaml": flux("x", "path: app"), "app/a.yaml": app("a", "${I:=i}")}, want: "[/a=${I:=i}@app/a.yaml:2]"},
		"a variable with no value": {files: files{"ks.yaml": flux("x", "path: app, postBuild: {substitute: {A: b}}"), "app/a.yaml": tagged},
			want: "[/a=i:${TAG}@app/a.yaml:2] the value of ${TAG} is not known; give its ConfigMap or Secret"},
		"a default that an absent ConfigMap may beat": {files: files{"ks.yaml": flux("x", fromVars), "app/a.yaml": app("a", "i:${TAG:=1}")},
			want: "[/a=i:1@app/a.yaml:2] the value of ${TAG} is not known; give ConfigMap/vars by --state"},
		"a value that it may beat": {files: files{"ks.yaml": flux("x", "path: app, postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}, {kind: Secret, name: gone}]}") + fmt.Sprintf(vars, "1"), "app/a.yaml": tagged},
			want: "[/a=i:${TAG}@app/a.yaml:2] the value of ${TAG} is not known; give Secret/gone by --state"},
		"an encrypted variable": {files: files{"ks.yaml": flux("x", fromVault) + fmt.Sprintf(secret, "ENC[x]"), "app/a.yaml": tagged}, want: "[/a=i:${TAG}@app/a.yaml:2] the value of ${TAG} is not known;"},
		"its stand-in":          {files: files{"ks.yaml": flux("x", fromVault) + fmt.Sprintf(secret, "ENC[x]"), "app/a.yaml": tagged}, state: fmt.Sprintf(secret, "NA=="), want: "[/a=i:4@app/a.yaml:2]"},
		"a generated artifact": {files: files{"apps/prod/a.yaml": plain, "ks.yaml": strings.Replace(flux("x", "path: ./prod, targetNamespace: x"), "GitRepository, name: flux-system", "ExternalArtifact, name: apps", 1) +
			"---\n{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: g}, spec: {sources: [{alias: r, kind: GitRepository, name: flux-system}],\n" +
			"  artifacts: [{name: apps, copy: [{from: '@r/apps/**', to: '@artifact/'}]}]}}"}, want: "[x/a=i@apps/prod/a.yaml:2]"},
		"a path elsewhere":     {files: files{"ks.yaml": flux("x", "path: gone")}, want: "the path gone is not in this repository; give its source"},
		"a path out of bounds": {files: files{"ks.yaml": flux("x", "path: ../out"), "../out/a.yaml": plain}, want: "the path ../out is not in this repository;"},
		"a patch on its own":   {files: files{"ks.yaml": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: x}}"}, want: "error: ks.yaml:1: Kustomization x: it has no source"},
		"a broken patch":       {files: files{"app/ks.yaml": flux("x", `path: app, patches: [{target: {kind: Kustomization}, patch: 'broken'}]`)}, want: "error: app/ks.yaml:2: Kustomization x: kustomize: "},

		"a folder":          {files: files{"app.yaml": argo("x", "path: app"), "app/a.yaml": plain, "app/below/b.yaml": app("b", "i")}, want: "[x/a=i@app/a.yaml:2 /b=i@app/below/b.yaml:2]"},
		"a folder's globs":  {files: files{"app.yaml": argo("x", "path: app, directory: {recurse: true, include: '{*.yaml,*.yml}', exclude: 'a.*'}"), "app/a.yaml": "a: 1", "app/below/b.yaml": app("b", "i")}, want: "[x/b=i@app/below/b.yaml:2]"},
		"an app of apps":    {files: files{"z.yaml": argo("root", "path: apps"), "apps/x.yaml": argo("x", "path: app, kustomize: {nameSuffix: -s, images: ['i=k:3']}"), "app/kustomization.yaml": overlay, "app/a.yaml": plain}, want: "[own/a-s=k:3@app/kustomization.yaml:1]"},
		"overrides in Git":  {files: files{"app.yaml": argo("x", "path: app"), "app/kustomization.yaml": overlay, "app/a.yaml": plain, "app/.argocd-source.yaml": "kustomize: {images: ['i:4']}"}, want: "[own/a=j:4@app/kustomization.yaml:1]"},
		"no source":         {files: files{"app.yaml": "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: x}}"}, want: "error: app.yaml:1: Application x: it has no source"},
		"another's top":     {files: files{"app.yaml": argo("x", "path: .")}, want: "the path . is not in this repository, and https://example.com/other.git is not fetched;"},
		"a chart elsewhere": {files: files{"app.yaml": argo("x", "chart: c")}, want: "the chart https://example.com/other.git/c is not fetched; on a branch that you trust, pass --fetch"},
		"a plugin":          {files: files{"app.yaml": argo("x", "path: app, plugin: {}"), "app/a.yaml": plain}, want: "the plugin for app is not run; leave it out with --exclude"},
		"Jsonnet":           {files: files{"app.yaml": argo("x", "path: app"), "app/a.jsonnet": "{}"}, want: "app/a.jsonnet is Jsonnet, which is not run; leave it out with --exclude"},
		"an ApplicationSet": {files: files{"set.yaml": "{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: s}}"}, want: "an ApplicationSet is not followed; leave it out with --exclude, and pipe"},
		"pods beside a remote base": {files: files{"app/kustomization.yaml": "resources: ['https://example.com/install.yaml', a.yaml]", "app/a.yaml": plain},
			want: "[/a=i@app/kustomization.yaml:1] the remote base"},
		"apps beside a remote base that is patched": {files: files{"argo/kustomization.yaml": "resources: ['https://example.com/install.yaml', x.yaml]\npatches: [{path: p.yaml}]", "argo/p.yaml": plain, "argo/x.yaml": argo("x", "path: app"), "app/a.yaml": plain},
			want: "[x/a=i@app/a.yaml:2] the remote base"},
	} {
		t.Run(name, func(t *testing.T) {
			checkout(t, c.files)
			got := applied(t, Options{Stdin: strings.NewReader(c.state)}, "-")
			if whole := strings.HasSuffix(c.want, "]"); !strings.HasPrefix(got, c.want) || (whole && got != c.want) {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestWhatADeployerPointsToCanBeExcluded(t *testing.T) {
	checkout(t, map[string]string{
		"ks.yaml": flux("x", "path: apps") + argo("z", "path: old/plugin, plugin: {}"), "apps/a.yaml": app("a", "i"), "apps/old/b.yaml": app("b", "i"), "old/plugin/c.yaml": app("c", "i"),
	})
	if got, want := applied(t, Options{Exclude: []string{"old"}}), "[/a=i@apps/a.yaml:2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDeployersThatNestWithoutEndAreStopped(t *testing.T) {
	checkout(t, map[string]string{"app/ks.yaml": flux(`"x${N}"`, `path: app, postBuild: {substitute: {"N": "${N}x"}}`)})
	if got := applied(t, Options{}); !strings.Contains(got, "none deeper than 10") {
		t.Errorf("got %s", got)
	}
}
