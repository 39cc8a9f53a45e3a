package render

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// fluxCommon has the fields that a Kustomization and a HelmRelease share.
type fluxCommon struct {
	TargetNamespace            string
	CommonMetadata, KubeConfig json.RawMessage
}

// fluxKustomization is the spec of Flux's Kustomization.
type fluxKustomization struct {
	fluxCommon
	Path                    string
	SourceRef               objectRef
	NamePrefix, NameSuffix  string
	Patches                 []types.Patch
	Images                  []types.Image
	Components              []string
	IgnoreMissingComponents bool
	PostBuild               struct {
		Substitute         map[string]string
		SubstituteFrom     []dataRef
		SubstituteStrategy string
	}
}

func (k *fluxKustomization) plan(f *follower, d *deployer) plan {
	render := func(ctx context.Context, at location, into *group) (err error) {
		edits := types.Kustomization{Namespace: k.TargetNamespace, NamePrefix: k.NamePrefix, NameSuffix: k.NameSuffix, Patches: k.Patches, Images: k.Images}
		edits.Components = slices.DeleteFunc(k.Components, func(name string) bool { return k.IgnoreMissingComponents && !exists(at.join(name)) })
		if kustomizationIn(at.path) == "" {
			if edits.Resources, err = at.resources(); err != nil {
				return err
			}
		}
		return f.renderKustomization(ctx, at, buildRequest{Edits: edits, Variables: k.variables(f, d)}, into)
	}
	return plan{
		turn: min(len(k.PostBuild.SubstituteFrom), 1), cluster: string(k.KubeConfig), metadata: k.CommonMetadata,
		parts: []part{{f.pathIn(d, k.SourceRef, k.Path), render}},
	}
}

// resources lists what Flux puts in the kustomization of a folder that has none: the
// YAML files and the kustomizations below it. Charts and other tools' files are left out.
func (at location) resources() (resources []string, _ error) {
	files, err := at.files(rendersItself)
	for _, file := range files {
		var set manifest.Set
		if strings.HasSuffix(file, ".yaml") || strings.HasSuffix(file, ".yml") {
			set = at.readFound(file)
		}
		if len(set.Objects)+len(set.Errors) > 0 || kustomizationIn(file) != "" {
			resources = append(resources, "./"+relative(at.path, file))
		}
	}
	return resources, err
}

// variables returns nil if Flux would substitute nothing, not even a default.
func (k *fluxKustomization) variables(f *follower, d *deployer) *variables {
	v := &variables{Values: map[string]string{}}
	for _, ref := range k.PostBuild.SubstituteFrom {
		data, found := f.data(d, ref)
		if !found && !ref.Optional {
			v.Absent = ref.Kind + "/" + ref.Name
			clear(v.Values) // it may set any of them again
		}
		maps.Copy(v.Values, data)
	}
	maps.Copy(v.Values, k.PostBuild.Substitute)
	if len(v.Values) == 0 && v.Absent == "" && k.PostBuild.SubstituteStrategy != "Always" {
		return nil
	}
	return v
}

// dataRef names a ConfigMap or a Secret, in substituteFrom or valuesFrom.
type dataRef struct {
	objectRef
	Optional              bool
	ValuesKey, TargetPath string
}

// data returns the keys of a ConfigMap or a Secret. For those that SOPS has encrypted, a stand-in from the state counts.
func (f *follower) data(d *deployer, ref dataRef) (values map[string]string, found bool) {
	read := func(d *deployer) (map[string]string, bool) {
		var object struct{ Data, StringData map[string]string }
		found := f.find(d, ref.objectRef, &object)
		for key, value := range object.Data {
			if plain, err := base64.StdEncoding.DecodeString(value); err == nil && ref.Kind == "Secret" {
				object.Data[key] = string(plain)
			}
		}
		return joined(object.Data, object.StringData), found
	}
	values, found = read(d)
	if !slices.ContainsFunc(slices.Collect(maps.Values(values)), manifest.IsEncrypted) {
		return values, found
	}
	standIns, _ := read(&deployer{Object: d.Object, in: &group{}})
	for key, value := range standIns {
		if manifest.IsEncrypted(values[key]) {
			values[key] = value
		}
	}
	return values, found
}

// fluxSource is a GitRepository, OCIRepository, HelmRepository or HelmChart, or an ArtifactGenerator.
type fluxSource struct {
	Spec struct {
		URL      string
		Insecure bool
		Ref      struct{ Branch, Tag, SemVer, Name, Commit, Digest string }
		chartSpec

		Sources []struct {
			objectRef
			Alias string
		}
		Artifacts []struct {
			Name string
			Copy []struct{ From, To string }
		}
	}
}

// pathIn says where a path of a source is in Git.
func (f *follower) pathIn(d *deployer, ref objectRef, at string) source {
	var object fluxSource
	if ref.Kind == "ExternalArtifact" {
		f.find(d, ref, &object)
		origin, copied := object.originOf(ref.Name, at)
		if origin.Name == "" {
			return source{unfetchable: missingFact("no ArtifactGenerator copies %s of ExternalArtifact/%s from one folder; %s", at, ref.Name, pipeIt)}
		}
		ref, at = origin, copied
	}
	f.find(d, ref, &object)
	r := object.Spec.Ref
	from := source{url: object.Spec.URL, revision: cmp.Or(r.Commit, r.Name, r.Tag, r.Branch), path: at, inGit: true}
	switch {
	case ref.Name == "":
		return source{unfetchable: errNoSource}
	case ref.Name == "flux-system" && path.Clean(at) == ".": // the source that bootstrap makes is this repository
		from.url = ""
	case ref.Kind != "GitRepository" || r.SemVer != "":
		from.unfetchable = missingFact("the path %s is not in this repository, and --fetch cannot get %s/%s; %s", at, ref.Kind, ref.Name, pipeIt)
	}
	return from
}

// originOf returns the source and the path from which a generator copies a folder of an artifact, if all of it comes from one.
func (g fluxSource) originOf(name, folder string) (origin objectRef, at string) {
	folder = path.Join("@artifact", folder)
	for _, artifact := range g.Spec.Artifacts {
		for _, step := range artifact.Copy {
			overlaps := within(folder, step.To) || within(step.To, folder)
			if artifact.Name != name || !overlaps {
				continue
			}
			from, whole := strings.CutSuffix(step.From, "/**")
			if origin.Name != "" || !whole || !within(folder, step.To) {
				return objectRef{}, ""
			}
			alias, rest, _ := strings.Cut(path.Join(from, relative(step.To, folder)), "/")
			for _, s := range g.Spec.Sources {
				if "@"+s.Alias == alias {
					origin, at = s.objectRef, rest
				}
			}
		}
	}
	return origin, at
}
