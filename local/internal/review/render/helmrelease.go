package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// helmRelease is the spec of Flux's HelmRelease.
type helmRelease struct {
	fluxCommon
	ReleaseName   string
	Chart         struct{ Spec chartSpec }
	ChartRef      objectRef
	Values        json.RawMessage
	ValuesFrom    []dataRef
	Test          struct{ Enable bool }
	PostRenderers []struct{ Kustomize postRenderer }
}

type postRenderer struct {
	Patches []types.Patch
	Images  []types.Image
	// The versions before v2 have these too.
	PatchesStrategicMerge []json.RawMessage
	PatchesJSON6902       []struct {
		Target *types.Selector
		Patch  json.RawMessage
	}
}

func (r postRenderer) edits() types.Kustomization {
	edits := types.Kustomization{Patches: slices.Clone(r.Patches), Images: r.Images}
	for _, patch := range r.PatchesStrategicMerge {
		edits.Patches = append(edits.Patches, types.Patch{Patch: string(patch)})
	}
	for _, p := range r.PatchesJSON6902 {
		edits.Patches = append(edits.Patches, types.Patch{Patch: string(p.Patch), Target: p.Target})
	}
	return edits
}

// chartSpec is the spec of Flux's HelmChart.
type chartSpec struct {
	Chart, Version           string
	SourceRef                objectRef
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
}

func (h *helmRelease) plan(f *follower, d *deployer) plan {
	spec := h.Chart.Spec
	if h.ChartRef.Kind != "" {
		spec = chartSpec{SourceRef: h.ChartRef}
	}
	var chart fluxSource
	if h.ChartRef.Kind == "HelmChart" && f.find(d, h.ChartRef, &chart) {
		spec = chart.Spec.chartSpec
		spec.SourceRef.Namespace = h.ChartRef.Namespace
	}
	return plan{
		turn:    2, // after the sources and values that Kustomizations apply
		cluster: string(h.KubeConfig), namespace: cmp.Or(h.TargetNamespace, d.Namespace), metadata: h.CommonMetadata,
		parts: []part{{f.chartIn(d, spec), func(ctx context.Context, at location, into *group) error { return h.render(ctx, f, d, spec, at, into) }}},
	}
}

func (f *follower) chartIn(d *deployer, spec chartSpec) source {
	var object fluxSource
	switch ref := spec.SourceRef; {
	case !slices.Contains([]string{"HelmRepository", "OCIRepository", "HelmChart"}, ref.Kind):
		return f.pathIn(d, ref, spec.Chart)
	case !f.find(d, ref, &object):
		return source{unfetchable: missingFact("%s/%s, which has its chart, was not given; add it to the input or --state, and pass --fetch", ref.Kind, ref.Name)}
	}
	s := object.Spec
	chart := source{url: s.URL, revision: cmp.Or(spec.Version, s.Ref.SemVer, s.Ref.Tag), path: spec.Chart, plainHTTP: s.Insecure}
	if s.Ref.Digest != "" {
		chart.url, chart.revision = s.URL+"@"+s.Ref.Digest, ""
	}
	return chart
}

func (h *helmRelease) render(ctx context.Context, f *follower, d *deployer, spec chartSpec, at location, into *group) error {
	r := release{name: cmp.Or(f.Release, h.releaseName(d)), namespace: cmp.Or(h.TargetNamespace, d.Namespace), noDefaults: len(spec.ValuesFiles) > 0}
	if !h.Test.Enable {
		r.flags = append(r.flags, "--skip-tests")
	}
	for _, name := range spec.ValuesFiles {
		text, err := at.read("/"+name, into)
		if err := r.addValues(text, err, spec.IgnoreMissingValuesFiles); err != nil {
			return err
		}
	}
	for _, ref := range h.ValuesFrom {
		data, _ := f.data(d, ref)
		switch text, found := data[cmp.Or(ref.ValuesKey, "values.yaml")]; {
		case !found && ref.Optional:
		case !found || manifest.IsEncrypted(text):
			into.guesses = append(into.guesses, fmt.Sprintf("the values in %s/%s are not known; give it by --state, with stand-ins for what is secret", ref.Kind, ref.Name))
		case ref.TargetPath != "":
			r.flags = append(r.flags, setFlag(ref.TargetPath, text))
		default:
			r.values = append(r.values, []byte(text))
		}
	}
	r.values = append(r.values, h.Values)

	err := f.renderChart(ctx, at, r, into)
	for _, renderer := range h.PostRenderers {
		if err == nil {
			into.Objects, err = f.postRender(ctx, into.Objects, renderer.Kustomize.edits())
		}
	}
	return err
}

// setFlag sets one value as Flux does, which takes a text in quotes for a string.
func setFlag(path, text string) string {
	if unquoted := strings.Trim(text, `"'`); len(unquoted) == len(text)-2 {
		return "--set-string=" + path + "=" + unquoted
	}
	return "--set=" + path + "=" + text
}

// releaseName shortens a long one as Flux does.
func (h *helmRelease) releaseName(d *deployer) string {
	name := cmp.Or(h.ReleaseName, strings.TrimPrefix(h.TargetNamespace+"-"+d.Name, "-"))
	if len(name) > 53 {
		return fmt.Sprintf("%.40s-%.6x", name, sha256.Sum256([]byte(name)))
	}
	return name
}

// postRender puts objects through kustomize, and keeps their places.
func (f *follower) postRender(ctx context.Context, objects []manifest.Object, edits types.Kustomization) ([]manifest.Object, error) {
	folder, err := os.MkdirTemp(f.scratch, "")
	if err != nil {
		return nil, err
	}
	originals := map[string]manifest.Object{}
	for i, o := range objects {
		name := fmt.Sprint(i, ".json")
		if err := os.WriteFile(filepath.Join(folder, name), o.JSON, 0o600); err != nil {
			return nil, err
		}
		originals[name], edits.Resources = o, append(edits.Resources, name)
	}
	var out group
	err = f.renderKustomization(ctx, downloaded(folder), buildRequest{Edits: edits}, &out)
	for i, o := range out.Objects {
		original := originals[filepath.Base(o.File)]
		out.Objects[i].Place(original.File, original.Line)
	}
	return out.Objects, err
}
