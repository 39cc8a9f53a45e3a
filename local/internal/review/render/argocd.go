package render

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/pkg/util"

	"github.com/bmatcuk/doublestar/v4"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/kustomize/api/types"
)

// application is the spec of Argo CD's Application.
type application struct {
	Source         argoSource
	Sources        []argoSource
	SourceHydrator struct{ DrySource *argoSource }
	Destination    struct{ Server, Name, Namespace string }
	SyncPolicy     struct{ ManagedNamespaceMetadata json.RawMessage }
}

type argoSource struct {
	RepoURL, TargetRevision, Path, Chart, Ref string
	Helm                                      argoHelm
	Kustomize                                 argoKustomize
	Directory                                 *argoDirectory
	Plugin                                    *struct{}
}

type argoHelm struct {
	ReleaseName, Namespace, Values, KubeVersion string
	ValuesObject                                json.RawMessage
	ValueFiles, APIVersions                     []string
	IgnoreMissingValueFiles                     bool
	Parameters                                  []struct {
		Name, Value string
		ForceString bool
	}
	FileParameters []struct{ Name, Path string }
}

type argoKustomize struct {
	Namespace, NamePrefix, NameSuffix           string
	CommonLabels, CommonAnnotations             map[string]string
	LabelWithoutSelector, LabelIncludeTemplates bool
	Images, Components                          []string
	Patches                                     []types.Patch
	Replicas                                    []struct {
		Name  string
		Count intstr.IntOrString
	}
}

type argoDirectory struct {
	Recurse          bool
	Include, Exclude string
}

func (a *application) plan(f *follower, d *deployer) plan {
	p := plan{cluster: cmp.Or(a.Destination.Name, a.Destination.Server), namespace: a.Destination.Namespace, namespaceMetadata: a.SyncPolicy.ManagedNamespaceMetadata}
	if p.cluster == "in-cluster" || strings.HasPrefix(p.cluster, "https://kubernetes.default.svc") {
		p.cluster = ""
	}
	sources := a.Sources
	if len(sources) == 0 {
		sources = []argoSource{*cmp.Or(a.SourceHydrator.DrySource, &a.Source)}
	}
	for _, s := range sources {
		if s.Ref == "" || s.Path != "" { // or else it is there only for its values files
			p.parts = append(p.parts, part{s.source(), func(ctx context.Context, at location, into *group) error { return a.render(ctx, f, d, s, at, into) }})
		}
	}
	return p
}

func (s argoSource) source() source {
	switch {
	case s.RepoURL+s.Path == "":
		return source{unfetchable: errNoSource}
	case s.Chart == "" && !strings.HasPrefix(s.RepoURL, "oci://"):
		return source{url: s.RepoURL, revision: s.TargetRevision, path: s.Path, inGit: true}
	case !strings.Contains(s.RepoURL, "://"):
		s.RepoURL = "oci://" + s.RepoURL
	}
	return source{url: s.RepoURL, revision: s.TargetRevision, path: s.Chart}
}

// render chooses the tool as Argo CD does.
func (a *application) render(ctx context.Context, f *follower, d *deployer, s argoSource, at location, into *group) error {
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + d.Name + ".yaml"} {
		if file, err := at.resolve(at.join(name)); err == nil {
			_ = json.Unmarshal(firstDocument[json.RawMessage](file), &s) // Argo CD reports one that is broken
		}
	}

	switch {
	case s.Plugin != nil:
		files, err := at.files(func(string) bool { return false })
		into.sources = append(into.sources, files...)
		return cmp.Or(err, missingFact("the plugin for %s is not run; %s", s.Path, pipeIt))
	case s.Directory == nil && exists(at.join(chartFile)):
		r, err := a.release(ctx, f, d, s.Helm, at, into)
		if err != nil {
			into.sources = append(into.sources, at.join(chartFile))
			return err
		}
		return f.renderChart(ctx, at, r, into)
	case s.Directory == nil && kustomizationIn(at.path) != "":
		return f.renderKustomization(ctx, at, buildRequest{Edits: s.Kustomize.edits()}, into)
	}
	return cmp.Or(s.Directory, &argoDirectory{}).read(at, into)
}

func (a *application) release(ctx context.Context, f *follower, d *deployer, h argoHelm, at location, into *group) (release, error) {
	r := release{name: cmp.Or(f.Release, h.ReleaseName, d.Name), namespace: cmp.Or(h.Namespace, a.Destination.Namespace), flags: []string{"--skip-tests"}}
	environment := strings.NewReplacer("$ARGOCD_APP_NAMESPACE", a.Destination.Namespace, "${ARGOCD_APP_NAMESPACE}", a.Destination.Namespace,
		"$ARGOCD_APP_NAME", d.Name, "${ARGOCD_APP_NAME}", d.Name)
	for _, name := range h.ValueFiles {
		text, err := a.readFile(ctx, f, at, environment.Replace(name), into)
		if err := r.addValues(text, err, h.IgnoreMissingValueFiles); err != nil {
			return r, err
		}
	}
	if h.ValuesObject != nil {
		h.Values = string(h.ValuesObject)
	}
	r.values = append(r.values, []byte(h.Values))

	if h.KubeVersion != "" {
		r.flags = append(r.flags, "--kube-version="+h.KubeVersion)
	}
	for _, apiVersion := range h.APIVersions {
		r.flags = append(r.flags, "--api-versions="+apiVersion)
	}
	for _, p := range h.Parameters {
		flag, value := "--set=", environment.Replace(p.Value)
		if p.ForceString {
			flag = "--set-string="
		}
		if !strings.HasPrefix(value, "{") { // a list keeps its commas
			value = strings.NewReplacer(`\,`, `\,`, ",", `\,`).Replace(value)
		}
		r.flags = append(r.flags, flag+p.Name+"="+value)
	}
	for _, p := range h.FileParameters {
		text, err := a.readFile(ctx, f, at, p.Path, into)
		if err != nil {
			return r, err
		}
		r.flags = append(r.flags, "--set-literal="+p.Name+"="+string(text))
	}
	return r, nil
}

// readFile reads a file of a chart or, for a name such as $values/prod.yaml, of the source with that ref.
func (a *application) readFile(ctx context.Context, f *follower, chart location, name string, into *group) ([]byte, error) {
	if strings.Contains(name, "://") {
		return nil, missingFact("the values at %s are not fetched; put them in the repository", redacted(name))
	}
	ref, below, _ := strings.Cut(name, "/")
	for _, s := range a.Sources {
		if s.Ref == "" || ref != "$"+s.Ref {
			continue
		}
		// The first folder tells whether it is this repository, as the file itself may be one that need not exist.
		s.Path, _, _ = strings.Cut(below, "/")
		at, err := f.open(ctx, into.scope, s.source())
		if err != nil {
			return nil, err
		}
		return at.read("/"+below, into)
	}
	return chart.read(name, into)
}

func (k argoKustomize) edits() types.Kustomization {
	edits := types.Kustomization{
		Namespace: k.Namespace, NamePrefix: k.NamePrefix, NameSuffix: k.NameSuffix,
		CommonAnnotations: k.CommonAnnotations, Components: k.Components, Patches: k.Patches,
	}
	if len(k.CommonLabels) > 0 {
		edits.Labels = []types.Label{{Pairs: k.CommonLabels, IncludeSelectors: !k.LabelWithoutSelector, IncludeTemplates: k.LabelIncludeTemplates}}
	}
	for _, r := range k.Replicas {
		edits.Replicas = append(edits.Replicas, types.Replica{Name: r.Name, Count: int64(r.Count.IntValue())})
	}
	for _, text := range k.Images { // [old=]new[:tag][@digest]
		old, renamed, _ := strings.Cut(text, "=")
		image := types.Image{Name: old}
		image.NewName, image.NewTag, image.Digest = util.SplitImageName(cmp.Or(renamed, old))
		if renamed == "" {
			image.Name, image.NewName = image.NewName, ""
		}
		edits.Images = append(edits.Images, image)
	}
	return edits
}

// read takes a folder's plain manifests.
func (dir *argoDirectory) read(at location, into *group) error {
	files, err := at.files(func(string) bool { return !dir.Recurse })
	for _, file := range files {
		switch below := relative(at.path, file); {
		case isFolder(file) || !matchesAcrossFolders(cmp.Or(dir.Include, "*"), below) || matchesAcrossFolders(dir.Exclude, below):
		case filepath.Ext(file) == ".jsonnet":
			err = cmp.Or(err, missingFact("%s is Jsonnet, which is not run; %s", at.shown(file), pipeIt))
		case mayBeManifest(file):
			if set := at.readFound(file); len(set.Objects)+len(set.Errors) > 0 {
				into.Objects, into.Errors, into.sources = append(into.Objects, set.Objects...), append(into.Errors, set.Errors...), append(into.sources, file)
			}
		}
	}
	return err
}

// matchesAcrossFolders reads a glob as Argo CD does, whose "*" does not stop at a slash.
func matchesAcrossFolders(glob, path string) bool {
	flat := strings.NewReplacer("/", "\x00")
	return doublestar.MatchUnvalidated(flat.Replace(glob), flat.Replace(filepath.ToSlash(path)))
}
