// Package gomaxprocs sets GOMAXPROCS, and optionally GOMEMLIMIT, from a
// container's limits.
//
// It matches the creation of pods and reads their annotations, limits and
// variables. It only ever adds those two variables to containers and init
// containers, never replaces one that is there, and refuses nothing.
package gomaxprocs

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

//go:embed declaration.yaml
var declaration []byte

const (
	// injectAnnotation is gomaxprocs-injector's, so that its users' pods need no change.
	injectAnnotation = "gomaxprocs-injector/inject"
	skipAnnotation   = "admitfn/skip-containers"
)

// Function returns the gomaxprocs webhook.
func Function() admission.Function {
	return admission.Function{Name: "gomaxprocs", Declaration: declaration, New: newBehaviour}
}

type injector struct {
	Rounding         string `json:"rounding"`
	OptIn            bool   `json:"optIn"`
	PodLimit         bool   `json:"podLimit"`
	EnvFrom          string `json:"envFrom"`
	MemoryLimitRatio ratio  `json:"memoryLimitRatio"`
}

func newBehaviour(cfg *config.Config, _ admission.Env) (admission.Behaviour, error) {
	var in injector
	if err := cfg.Decode(&in); err != nil {
		return admission.Behaviour{}, err
	}
	return admission.Behaviour{Routes: map[string]admission.Handler{"mutate": admission.Handle(in.admit)}}, nil
}

func (in *injector) admit(_ context.Context, _ *admission.Request, pod, _ *podView) (admission.Decision, error) {
	annotations := pod.Meta().Annotations
	choice, chosen := annotations[injectAnnotation]
	var e edits
	// A pod with no limit is usually not sent to us at all, so it is never warned.
	if chosen && choice != "enabled" && choice != "disabled" && pod.limited() {
		e.warnings = append(e.warnings, fmt.Sprintf(`annotation %s: %.40q means nothing; write "disabled" to opt out or "enabled" to opt in`, injectAnnotation, choice))
	}
	switch {
	case choice == "disabled":
		return admission.Allow("opted-out"), nil
	case in.OptIn && choice != "enabled":
		return admission.Allow("not-opted-in").Warn(e.warnings...), nil
	}
	skipped := map[string]bool{}
	for name := range strings.SplitSeq(annotations[skipAnnotation], ",") {
		skipped[strings.TrimSpace(name)] = true
	}
	for path, c := range pod.containers() {
		// The empty name is always in skipped: the API server will refuse such a container.
		if !skipped[c.Name] {
			in.inject(&e, path, c, pod)
		}
	}
	if e.patch.Empty() {
		return admission.Allow("nothing-to-set").Warn(e.warnings...), nil
	}
	return admission.Mutate("injected", "set"+strings.TrimPrefix(e.summary.String(), ","), &e.patch).Warn(e.warnings...), nil
}

func (in *injector) inject(e *edits, path admission.Path, c *container, pod *podView) {
	received := len(c.Env)
	set := func(name, value string) {
		if c.mayImport(name) {
			if in.EnvFrom == "skip" {
				return
			}
			e.warnings = append(e.warnings, fmt.Sprintf("container %q: the injected %s overrides any value from envFrom; "+
				"to keep that, name the container in the annotation %s", c.Name, name, skipAnnotation))
		}
		e.set(path.Field("env"), c, received, envVar{name, value})
	}
	if !c.has("GOMAXPROCS") {
		limit := c.Resources.Limits.CPU
		if !limit.positive() && in.PodLimit {
			limit = pod.Spec.Resources.Limits.CPU
		}
		if limit.positive() {
			set("GOMAXPROCS", procs(limit, in.Rounding))
		}
	}
	if !c.has("GOMEMLIMIT") && !c.has("AUTOMEMLIMIT") {
		if share, ok := in.MemoryLimitRatio.of(c.Resources.Limits.Memory); ok {
			set("GOMEMLIMIT", share)
		}
	}
}

type edits struct {
	patch    admission.Patch
	summary  bytes.Buffer
	warnings []string
}

// set adds a variable last, or just before the first entry that refers to it,
// since $(NAME) sees only earlier entries. It keeps the view in step with the patch.
func (e *edits) set(list admission.Path, c *container, received int, v envVar) {
	at := slices.IndexFunc(c.Env, func(other envVar) bool { return other.uses(v.Name) })
	if at < 0 {
		at = len(c.Env)
		e.patch.Append(list, received, v)
	} else {
		e.patch.Insert(list, received, at, v)
	}
	c.Env = slices.Insert(c.Env, at, v)
	e.summary.WriteString(", " + v.Name + "=" + v.Value + " in " + c.Name)
}
