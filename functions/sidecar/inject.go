package sidecar

import (
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"
)

const (
	// maxRepeatedBytes keeps a pod of countless containers from exhausting the
	// function's memory. It is the most that an API server takes in one request.
	maxRepeatedBytes = 3 << 20
	// maxEnvFromWarnings leaves room for the others: an API server passes on about 4 KB of warnings.
	maxEnvFromWarnings = 10
)

// addTemplates adds what the pod lacks of the templates. Where two of them use
// one name, path or key, the one that was asked for first wins.
func (e *editor) addTemplates(asked []*template) {
	var templates []*template
	var names []string
	room := maxRepeatedBytes
	for _, t := range asked {
		if why := t.obstacle(e.pod, room); why != nil {
			e.skip("template "+t.name, why)
			continue
		}
		room -= t.repeatedBytes(e.pod)
		templates, names = append(templates, t), append(names, t.name)
	}
	if len(templates) == 0 {
		return
	}
	e.extendOwnContainers(templates)
	e.addContainers(templates)
	e.addVolumes(templates)
	for _, t := range templates {
		for _, label := range t.labels {
			e.label(label.key, label.value)
		}
		for _, annotation := range t.annotations {
			e.annotate(annotation.key, annotation.value)
		}
	}
	if !e.patch.Empty() {
		e.patch.Annotate(&e.pod.Object, statusAnnotation, strings.Join(names, ","))
		e.injected = append(e.injected, "template "+strings.Join(names, ", template "))
	}
}

// repeatedBytes is about what the variables and mounts, given to every container, add to a patch.
func (t *template) repeatedBytes(pod *podView) int {
	each := 0
	for _, entries := range [][]entry{t.env, t.mounts} {
		for _, e := range entries {
			each += len(`{"op":"add","path":"/spec/containers/0/volumeMounts/-","value":},`) + len(e.written)
		}
	}
	return each * len(pod.Spec.Containers)
}

func (t *template) obstacle(pod *podView, room int) *obstacle {
	switch {
	case t.linux && pod.windows():
		return &obstacle{"windows", "this is a Windows pod, and the template has a container with no securityContext.windowsOptions"}
	case t.netAdmin && pod.Spec.HostNetwork:
		return &obstacle{"host-network", "with hostNetwork its privileged or NET_ADMIN container could change the node's network"}
	case t.repeatedBytes(pod) > room:
		return &obstacle{"too-large", "with its env and volumeMounts in each of so many containers, the pod would be too large"}
	}
	return nil
}

func (e *editor) addContainers(templates []*template) {
	spec := &e.pod.Spec
	front := 0
	for _, t := range templates {
		l := t.lasting
		if e.pod.completes() {
			l = t.completing
		}
		for _, c := range l.before {
			e.addContainer(initContainersPath, front, c.view, c.written)
			if front < len(spec.InitContainers) && spec.InitContainers[front].Name == c.view.Name {
				front++
			}
		}
		for _, c := range l.after {
			e.addContainer(initContainersPath, len(spec.InitContainers), c.view, c.written)
		}
		for _, c := range l.containers {
			e.addContainer(containersPath, len(spec.Containers), c.view, c.written)
		}
	}
}

func (e *editor) addVolumes(templates []*template) {
	have := make(map[string]bool, len(e.pod.Spec.Volumes))
	for _, v := range e.pod.Spec.Volumes {
		have[v.Name] = true
	}
	for _, t := range templates {
		for _, v := range t.volumes {
			if !have[v.key] {
				have[v.key] = true
				e.patch.Append(volumesPath, len(e.pod.Spec.Volumes), v.written)
			}
		}
	}
	// This is no denial, since a later webhook may yet add the volume.
	for _, t := range templates {
		for _, name := range t.mounted {
			if !have[name] {
				e.warn("template %s mounts the volume %q, which the pod lacks; add it to spec.volumes", t.name, name)
			}
		}
	}
}

// extendOwnContainers gives the templates' variables and mounts to the containers
// that are not sidecars. Those are told by name, so a second pass finds the same ones.
func (e *editor) extendOwnContainers(templates []*template) {
	var env, mounts offer
	sidecars := map[string]bool{proxyName: true, proxyInitName: true}
	for _, t := range templates {
		env.add(t.env)
		mounts.add(t.mounts)
		for _, c := range slices.Concat(t.completing.before, t.completing.after) {
			sidecars[c.view.Name] = true
		}
	}
	for i := range e.pod.Spec.Containers {
		if c := &e.pod.Spec.Containers[i]; !sidecars[c.Name] {
			e.addEnv(containersPath.Index(i)+"/env", c, &env)
			e.addMounts(containersPath.Index(i)+"/volumeMounts", c, &mounts)
		}
	}
}

func (e *editor) addEnv(at admission.Path, c *container, env *offer) {
	declined := make([]bool, len(env.entries))
	for _, v := range c.Env {
		env.decline(declined, v.Name)
	}
	var hiding []string
	for i, v := range env.entries {
		if declined[i] {
			continue
		}
		e.patch.Append(at, len(c.Env), &env.entries[i].written)
		// The request shows the prefix of an envFrom source, but not its keys.
		if slices.ContainsFunc(c.EnvFrom, func(s envSource) bool { return len(v.key) > len(s.Prefix) && strings.HasPrefix(v.key, s.Prefix) }) {
			hiding = append(hiding, v.key)
		}
	}
	if len(hiding) > 0 && len(e.warnings) < maxEnvFromWarnings {
		e.warn("container %.63q: any value from envFrom is overridden by the injected %s; to keep your own, set it under env", c.Name, strings.Join(hiding, ", "))
	}
}

func (e *editor) addMounts(at admission.Path, c *container, mounts *offer) {
	declined := make([]bool, len(mounts.entries))
	for _, m := range c.VolumeMounts {
		mounts.decline(declined, mountKey(m.MountPath))
	}
	for _, d := range c.VolumeDevices {
		mounts.decline(declined, mountKey(d.DevicePath))
	}
	for i := range mounts.entries {
		if !declined[i] {
			e.patch.Append(at, len(c.VolumeMounts), &mounts.entries[i].written)
		}
	}
}

// offer is the entries of several templates, in order, with one for each key.
type offer struct {
	entries []entry
	index   map[string]int
}

func (o *offer) add(entries []entry) {
	if o.index == nil {
		o.index = map[string]int{}
	}
	for _, candidate := range entries {
		if _, ok := o.index[candidate.key]; !ok {
			o.index[candidate.key], o.entries = len(o.entries), append(o.entries, candidate)
		}
	}
}

// decline marks the entry, if any, for a key that a container has already.
func (o *offer) decline(declined []bool, key string) {
	if i, ok := o.index[key]; ok {
		declined[i] = true
	}
}
