package sidecar

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/functions/sidecar/internal/podspec"
	"github.com/admitfn/admitfn/shared/config"
)

// templateOf is the shape of a template. It is read twice: into Kubernetes'
// types to be checked, and as JSON to be injected just as it was written.
type templateOf[Container, Volume, Var, Mount any] struct {
	InitContainers []Container       `json:"initContainers"`
	Containers     []Container       `json:"containers"`
	Volumes        []Volume          `json:"volumes"`
	Env            []Var             `json:"env"`
	VolumeMounts   []Mount           `json:"volumeMounts"`
	Labels         map[string]string `json:"labels"`
	Annotations    map[string]string `json:"annotations"`
}

type (
	typedTemplate   = templateOf[podspec.Container, podspec.Volume, podspec.EnvVar, podspec.VolumeMount]
	writtenTemplate = templateOf[jsontext.Value, jsontext.Value, jsontext.Value, jsontext.Value]
)

// template is a checked template, ready to inject. Requests share it, and none changes it.
type template struct {
	name string
	// lasting is for pods that keep running, and completing for those that end.
	lasting, completing  layout
	volumes, env, mounts []entry
	labels, annotations  []pair
	// mounted names the volumes that it mounts.
	mounted []string
	// linux is set if a container is not marked for Windows, and netAdmin if one may change the network.
	linux, netAdmin bool
}

// layout says where a template's containers go.
type layout struct {
	// before and after are init containers, placed around the pod's own.
	before, after []part
	containers    []part
}

// part is one container of a template.
type part struct {
	view    container
	written jsontext.Value
}

// entry is an item of a list, with what identifies it there: a name or a mount path.
type entry struct {
	key     string
	written jsontext.Value
}

type pair struct{ key, value string }

func loadTemplate(at, name string, raw jsontext.Value) (*template, error) {
	var typed typedTemplate
	var written writtenTemplate
	if err := config.Decode(at, raw, &typed); err != nil {
		return nil, err
	}
	var f faults
	if f.template(at, name, &typed); len(f) > 0 {
		return nil, errors.Join(f...)
	}
	if err := config.Decode(at, raw, &written); err != nil {
		return nil, err
	}
	t := &template{
		name: name, labels: sortedPairs(typed.Labels), annotations: sortedPairs(typed.Annotations),
		volumes: entries(written.Volumes, func(i int) string { return typed.Volumes[i].Name }),
		env:     entries(written.Env, func(i int) string { return typed.Env[i].Name }),
		mounts:  entries(written.VolumeMounts, func(i int) string { return mountKey(typed.VolumeMounts[i].MountPath) }),
	}
	t.noteNeeds(&typed)
	if err := t.layOut(&typed, &written); err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	return t, nil
}

// noteNeeds records what the template asks of a pod.
func (t *template) noteNeeds(typed *typedTemplate) {
	mounts := slices.Clone(typed.VolumeMounts)
	for _, c := range slices.Concat(typed.InitContainers, typed.Containers) {
		mounts = append(mounts, c.VolumeMounts...)
		t.linux = t.linux || c.SecurityContext == nil || c.SecurityContext.WindowsOptions == nil
		t.netAdmin = t.netAdmin || privileged(c.SecurityContext) || addsNetAdmin(c.SecurityContext)
	}
	for _, m := range mounts {
		t.mounted = append(t.mounted, m.Name)
	}
	slices.Sort(t.mounted)
	t.mounted = slices.Compact(t.mounted)
}

// layOut keeps the template's own order. A native sidecar starts before the pod's
// init containers, and takes along those listed ahead of it, which it may need.
func (t *template) layOut(typed *typedTemplate, written *writtenTemplate) error {
	inits, initsErr := parts(written.InitContainers)
	containers, containersErr := parts(written.Containers)
	if err := errors.Join(initsErr, containersErr); err != nil {
		return err
	}
	early := 0
	for i := range typed.InitContainers {
		if typed.InitContainers[i].RestartPolicy != nil {
			early = i + 1
		}
	}
	t.lasting = layout{before: inits[:early], after: inits[early:], containers: containers}
	if len(containers) == 0 {
		t.completing = t.lasting
		return nil
	}
	t.completing.before = slices.Clone(inits)
	for _, c := range containers {
		native, err := c.native()
		if err != nil {
			return err
		}
		t.completing.before = append(t.completing.before, native)
	}
	return nil
}

func parts(written []jsontext.Value) ([]part, error) {
	all := make([]part, len(written))
	for i, raw := range written {
		all[i].written = raw
		if err := json.Unmarshal(raw, &all[i].view); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// native returns the container as a native sidecar.
func (p part) native() (part, error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(p.written, &fields); err != nil {
		return part{}, err
	}
	fields["restartPolicy"] = jsontext.Value(`"Always"`)
	written, err := json.Marshal(fields, json.Deterministic(true))
	return part{p.view, written}, err
}

func entries(written []jsontext.Value, key func(int) string) []entry {
	all := make([]entry, len(written))
	for i, raw := range written {
		all[i] = entry{key(i), raw}
	}
	return all
}

func sortedPairs(m map[string]string) []pair {
	var all []pair
	for _, key := range slices.Sorted(maps.Keys(m)) {
		all = append(all, pair{key, m[key]})
	}
	return all
}

// mountKey is the same for each spelling of a path, such as "/data", "/data/" and "data".
func mountKey(mountPath string) string { return path.Join("/", mountPath) }

func privileged(s *podspec.SecurityContext) bool {
	return s != nil && s.Privileged != nil && *s.Privileged
}

func addsNetAdmin(s *podspec.SecurityContext) bool {
	return s != nil && s.Capabilities != nil && slices.ContainsFunc(s.Capabilities.Add, func(c string) bool {
		return c == "NET_ADMIN" || c == "CAP_NET_ADMIN" || c == "ALL"
	})
}
