package gomaxprocs

import (
	"fmt"
	"slices"

	"github.com/admitfn/admitfn/shared/admission"
)

// variable is GOMAXPROCS or GOMEMLIMIT in one pod, with the record of the values that are ours.
type variable struct {
	name, annotation string
	// recorded has the "container=value" pairs that the pod arrived with.
	recorded map[string]bool
	// record is the annotation's new value.
	record []byte
}

func newVariable(name, annotation string, annotations admission.Annotations) variable {
	return variable{name: name, annotation: annotation, recorded: itemSet(annotations[annotation])}
}

// find returns the index of the entry that we set, or -1, and whether there is an entry of someone else's.
// A value that differs from the record has been changed since, and is no longer ours.
func (v *variable) find(c *container) (ours int, foreign bool) {
	ours = -1
	for i, entry := range c.Env {
		switch {
		case entry.Name != v.name:
		case ours < 0 && entry.Value != "" && v.recorded[c.Name+"="+entry.Value]:
			ours = i
		default:
			foreign = true
		}
	}
	return ours, foreign
}

// editor builds one pod's patch, and keeps the view in step with it.
type editor struct {
	envFrom envFromRule

	patch    admission.Patch
	summary  []byte
	warnings []string
	// skippedForEnvFrom is set if a container went without a value under [skipAndWarn].
	skippedForEnvFrom bool
}

func (e *editor) decision() admission.Decision {
	switch {
	case e.patch.Empty() && e.skippedForEnvFrom:
		return admission.Allow("env-from").Warn(e.warnings...)
	case e.patch.Empty():
		return admission.Allow("nothing-to-set").Warn(e.warnings...)
	case len(e.summary) == 0:
		return admission.Mutate("stale-record", "correct its record of the values that it set", &e.patch).Warn(e.warnings...)
	}
	return admission.Mutate("injected", "set "+string(e.summary), &e.patch).Warn(e.warnings...)
}

func (e *editor) warn(format string, args ...any) {
	e.warnings = append(e.warnings, fmt.Sprintf(format, args...))
}

// leavesToUser reports whether the container has, or may have, a value of its own that must stand.
func (e *editor) leavesToUser(c *container, v *variable) bool {
	_, foreign := v.find(c)
	return foreign || e.leavesToEnvFrom(c, v)
}

func (e *editor) leavesToEnvFrom(c *container, v *variable) bool {
	return e.envFrom != overrideAndWarn && c.mayImport(v.name)
}

// set adds our value to a container or corrects it. An empty value removes one that we set before.
func (e *editor) set(container admission.Path, c *container, v *variable, value string) {
	ours, foreign := v.find(c)
	switch {
	case value == "":
	case foreign:
		value = ""
	case e.leavesToEnvFrom(c, v):
		e.noteEnvFrom(c, v)
		value = ""
	default:
		v.record = appendItem(v.record, ",", c.Name, "=", value)
	}

	switch {
	case ours < 0 && value != "":
		e.add(container+"/env", c, envVar{v.name, value})
	case ours < 0 || c.Env[ours].Value == value:
		return
	case value == "":
		e.patch.Remove(container.Field("env").Index(ours))
		c.Env = slices.Delete(c.Env, ours, ours+1)
		e.summary = appendItem(e.summary, ", ", "no ", v.name, " in ", c.Name)
		return
	default:
		e.patch.Set(container.Field("env").Index(ours).Field("value"), value)
	}
	e.summary = appendItem(e.summary, ", ", v.name, "=", value, " in ", c.Name)
}

func (e *editor) noteEnvFrom(c *container, v *variable) {
	if e.envFrom == skipSilently {
		return
	}
	e.skippedForEnvFrom = true
	e.warn("container %q: %s was not set, as its envFrom may hold one; if it does not, annotate the pod %s: enabled", c.Name, v.name, injectAnnotation)
}

// add puts an entry last, or just before the first one that refers to it, since $(NAME) sees only earlier entries.
func (e *editor) add(env admission.Path, c *container, entry envVar) {
	if c.mayImport(entry.Name) {
		e.warn("container %q: the injected %s overrides any value from envFrom; "+
			"to keep that, name the container in the annotation %s", c.Name, entry.Name, skipAnnotation)
	}
	at := slices.IndexFunc(c.Env, func(other envVar) bool { return other.uses(entry.Name) })
	if at < 0 {
		at = len(c.Env)
		e.patch.Append(env, len(c.Env), entry)
	} else {
		e.patch.Insert(env, len(c.Env), at, entry)
	}
	c.Env = slices.Insert(c.Env, at, entry)
}

// record brings the annotations up to date. A pod with no room for them goes without,
// since the API server would refuse it; its values then count as the user's.
func (e *editor) record(pod *podView, variables ...*variable) {
	annotations, growth := pod.Meta().Annotations, 0
	for _, v := range variables {
		if old, has := annotations[v.annotation]; has {
			growth -= len(v.annotation) + len(old)
		}
		if len(v.record) > 0 {
			growth += len(v.annotation) + len(v.record)
		}
	}
	fits := growth <= 0 || annotations.Fit(growth)
	for _, v := range variables {
		switch {
		case len(v.record) == 0 || !fits:
			e.patch.Unannotate(&pod.Object, v.annotation)
		case annotations[v.annotation] != string(v.record):
			e.patch.Annotate(&pod.Object, v.annotation, string(v.record))
		}
	}
}

// appendItem adds an item, given in parts, to a list that is written with a separator.
func appendItem(list []byte, separator string, parts ...string) []byte {
	if len(list) > 0 {
		list = append(list, separator...)
	} else {
		list = make([]byte, 0, 96) // enough for most pods
	}
	for _, part := range parts {
		list = append(list, part...)
	}
	return list
}
