// Package sidecar injects the operator's own templates and the Osiris proxy into
// pods that ask for them by annotation. It adds to a pod, and replaces nothing of the pod's own.
//
// A pod gets each template that it asks for, whole and able to run, or it is refused. Only
// the Osiris proxy is ever skipped: a pod without it works, and is merely not scaled to zero.
// The checks cover what an API server would accept although it cannot work, the pod's
// resource budget and missing volumes. All else is the API server's to refuse.
//
// Its three routes work out the same injection. "inject" applies it, "verify" refuses
// a pod that still lacks it, and "lint" tells a workload's author what it will do to the pods.
package sidecar

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

//go:embed declaration.yaml
var declaration []byte

const (
	requestAnnotation   = "admitfn/sidecars"
	requestField        = "metadata.annotations[" + requestAnnotation + "]"
	skipPortsAnnotation = "admitfn/skip-ports"
	// recordAnnotation names the templates that a pod was given, and containersAnnotation
	// their containers.
	recordAnnotation     = "admitfn/injected"
	containersAnnotation = "admitfn/injected-containers"

	// notConfigured is the reason by which the commands know that they lack the operator's settings.
	notConfigured = "not-configured"
	nothingToDo   = "nothing to do: neither osiris nor templates is configured"
)

// Function returns the sidecar webhook.
func Function() admission.Function {
	return admission.Function{Name: "sidecar", Declaration: declaration, New: newBehaviour}
}

// injector holds the settings. Requests share it, and none changes it.
type injector struct {
	// Osiris is nil unless it is configured.
	Osiris    *osiris              `json:"osiris"`
	Templates map[string]*template `json:"templates"`

	cfg *config.Config
}

func newBehaviour(cfg *config.Config, _ admission.Env) (admission.Behaviour, error) {
	in, err := newInjector(cfg)
	if err != nil {
		return admission.Behaviour{}, err
	}
	behaviour := admission.Behaviour{Routes: map[string]admission.Handler{
		"inject": admission.Handle(in.inject),
		"verify": admission.Handle(in.verify),
		"lint":   admission.Handle(in.lint),
	}}
	if in.idle() {
		behaviour.Notice = nothingToDo
	}
	return behaviour, nil
}

func newInjector(cfg *config.Config) (*injector, error) {
	in := &injector{cfg: cfg}
	if err := cfg.Decode(in); err != nil {
		return nil, err
	}
	errs := []error{in.Osiris.validate()}
	for _, name := range in.templateNames() {
		errs = append(errs, in.Templates[name].load(name))
	}
	return in, errors.Join(errs...)
}

func (in *injector) idle() bool { return in.Osiris == nil && len(in.Templates) == 0 }

func (in *injector) templateNames() []string { return slices.Sorted(maps.Keys(in.Templates)) }

func (in *injector) inject(_ context.Context, _ *admission.Request, pod, _ *podParts) (admission.Decision, error) {
	if reason := reasonToPass(pod); reason != "" {
		return admission.Allow(reason), nil
	}
	j := in.plan(pod, "")
	if len(j.refusals) > 0 {
		return j.denial(), nil
	}
	if len(j.injected) == 0 {
		return admission.Allow(j.reason).Warn(j.warnings...), nil
	}
	var patch admission.Patch
	patch.Diff(pod, j.podParts)
	return admission.Mutate("injected", "inject "+strings.Join(j.injected, " and "), &patch).Warn(j.warnings...), nil
}

// verify sees the pod as it will be stored. It does not insist on the Osiris proxy.
func (in *injector) verify(_ context.Context, req *admission.Request, pod, _ *podParts) (admission.Decision, error) {
	if reason := reasonToPass(pod); reason != "" {
		return admission.Allow(reason), nil
	}
	// Elsewhere "inject" changes no pod, and has said what it would do.
	if in.cfg.Mode(req.Namespace) != config.Enforce {
		return admission.Allow("not-enforced"), nil
	}
	j := newInjection(pod, "")
	j.addTemplates(in)
	if len(j.refusals) == 0 && len(j.injected) > 0 {
		j.refuse("not-injected", requestField, "the pod lacks %s. If the call to inject it failed, try again. "+
			"If another webhook sets this annotation or removes what was injected, set sidecar.order so that sidecar runs after it",
			strings.Join(j.injected, " and "))
	}
	if len(j.refusals) > 0 {
		return j.denial(), nil
	}
	return admission.Allow(j.reason), nil
}

// plan works out all that a pod asks for. root is as in [injection].
func (in *injector) plan(pod *podParts, root string) *injection {
	j := newInjection(pod, root)
	// Templates go first, so that the proxy's ports keep clear of theirs.
	j.addTemplates(in)
	if len(j.refusals) == 0 {
		j.addOsiris(in.Osiris)
		j.warnOfLowerQOS()
	}
	if in.idle() {
		j.reason = notConfigured
	}
	return j
}

// reasonToPass returns why a pod is none of our business, if it is not.
func reasonToPass(pod *podParts) string {
	switch {
	case len(items(pod.annotation(requestAnnotation))) == 0 && optInKey(pod) == "":
		return "not-asked"
	case isMirror(pod.Meta()):
		return "mirror-pod"
	case len(pod.Spec.Containers) == 0, hasContainer(&pod.Spec, ""):
		// The API server refuses it after us, and a sidecar must not make it valid.
		return "invalid-pod"
	}
	return ""
}

// items splits an annotation at commas, and drops spaces and empty items.
func items(text string) []string {
	all := strings.Split(text, ",")
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	return slices.DeleteFunc(all, func(item string) bool { return item == "" })
}
