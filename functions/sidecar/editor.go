package sidecar

import (
	"fmt"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"
)

const (
	initContainersPath admission.Path = "/spec/initContainers"
	containersPath     admission.Path = "/spec/containers"
	volumesPath        admission.Path = "/spec/volumes"
)

// editor builds one pod's patch, and keeps the view in step with it so that
// each step sees what the earlier ones added.
type editor struct {
	pod   *podView
	patch admission.Patch
	// taken has the names in both container lists, which share one namespace.
	taken    map[string]bool
	injected []string
	warnings []string
	// reason explains an empty patch.
	reason string
}

// obstacle is why a pod goes without a sidecar that it asked for.
type obstacle struct{ reason, explanation string }

func newEditor(pod *podView) *editor {
	e := &editor{pod: pod, reason: "already-injected", taken: make(map[string]bool, len(pod.Spec.InitContainers)+len(pod.Spec.Containers))}
	for c := range pod.containers() {
		e.taken[c.Name] = true
	}
	return e
}

func (e *editor) decision() admission.Decision {
	if e.patch.Empty() {
		return admission.Allow(e.reason).Warn(e.warnings...)
	}
	return admission.Mutate("injected", "inject "+strings.Join(e.injected, " and "), &e.patch).Warn(e.warnings...)
}

func (e *editor) warn(format string, args ...any) {
	e.warnings = append(e.warnings, fmt.Sprintf(format, args...))
}

func (e *editor) skip(what string, why *obstacle) {
	e.reason = why.reason
	e.warn("%s was not injected: %s", what, why.explanation)
}

// addContainer puts a container at an index of one of the two lists, unless its name is taken.
func (e *editor) addContainer(path admission.Path, index int, view container, value any) {
	if e.taken[view.Name] {
		return
	}
	into := &e.pod.Spec.Containers
	if path == initContainersPath {
		into = &e.pod.Spec.InitContainers
	}
	if index == len(*into) {
		e.patch.Append(path, len(*into), value)
	} else {
		e.patch.Insert(path, len(*into), index, value)
	}
	e.taken[view.Name], *into = true, slices.Insert(*into, index, view)
}

// annotate adds an annotation unless the pod has it. A pod that asks for a
// sidecar has annotations, so the view's map is there.
func (e *editor) annotate(key, value string) {
	annotations := e.pod.Meta().Annotations
	if _, ok := annotations[key]; !ok {
		e.patch.Annotate(&e.pod.Object, key, value)
		annotations[key] = value
	}
}

// label adds a label unless the pod has it: another value could take the pod from its controller.
func (e *editor) label(key, value string) {
	meta := e.pod.Meta()
	if _, ok := meta.Labels[key]; ok {
		return
	}
	e.patch.Label(&e.pod.Object, key, value)
	if meta.Labels == nil {
		meta.Labels = map[string]string{}
	}
	meta.Labels[key] = value
}
