package sidecar

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// maxRepeatedBytes is the most that env and volumeMounts may add to a pod
// of very many containers. etcd stores no object of over 1.5 MiB.
const maxRepeatedBytes = 1 << 20

const tokenPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// extendOwnContainers gives the pod's own containers the templates' env and volumeMounts.
func (j *injection) extendOwnContainers(templates []*template) {
	repeatedBytes := 0
	for _, c := range containers(&j.Spec) {
		wanted := slices.DeleteFunc(slices.Clone(templates), func(t *template) bool { return c.isInit && !t.IncludeInitContainers })
		if j.sidecars.Has(c.Name) || !slices.ContainsFunc(wanted, (*template).extendsContainers) {
			continue
		}
		size := c.Size()
		j.addVariables(c, wanted)
		j.addMounts(c, wanted)
		repeatedBytes += c.Size() - size
		if repeatedBytes > maxRepeatedBytes {
			j.refuse("too-large", "spec.containers", "the templates' env and volumeMounts would add over 1 MiB to them; use fewer containers or templates")
			return
		}
	}
}

// isExtended reports whether a container has each of a template's variables, and something at each of its paths.
func isExtended(c *corev1.Container, t *template) bool {
	variables, volumes := sets.KeySet(indexByName(c.Env)), volumesByPath(c)
	lacksVariable := func(v corev1.EnvVar) bool { return !variables.Has(v.Name) }
	lacksMount := func(m corev1.VolumeMount) bool { return volumes[cleanPath(m.MountPath)] == "" }
	return !slices.ContainsFunc(t.Env, lacksVariable) && !slices.ContainsFunc(t.VolumeMounts, lacksMount)
}

// volumesByPath returns the names of a container's mounts and devices, by their clean paths.
func volumesByPath(c *corev1.Container) map[string]string {
	volumes := map[string]string{}
	for _, m := range c.VolumeMounts {
		volumes[cleanPath(m.MountPath)] = m.Name
	}
	for _, d := range c.VolumeDevices {
		volumes[cleanPath(d.DevicePath)] = d.Name
	}
	return volumes
}

// cleanPath is the same for each spelling of a path, such as "/data", "/data/" and "data".
func cleanPath(mountPath string) string { return path.Join("/", mountPath) }

func (j *injection) addMounts(c place, templates []*template) {
	volumes := volumesByPath(c.Container)
	for _, t := range templates {
		for _, m := range t.VolumeMounts {
			at := cleanPath(m.MountPath)
			volume, taken := volumes[at]
			// A workload does not show the token that an API server will mount in its pods.
			mayGetToken := at == tokenPath && ptr.Deref(j.Spec.AutomountServiceAccountToken, true)
			if mayGetToken && j.root != "" {
				j.warn("spec.automountServiceAccountToken", "template %s mounts %q where the token goes, and a pod that has both is refused; set this to false", t.name, m.Name)
			}
			isOtherPart := func(own corev1.VolumeMount) bool { return own.SubPath != m.SubPath && cleanPath(own.MountPath) == at }
			switch {
			case !taken:
				c.VolumeMounts = append(c.VolumeMounts, m)
				volumes[at] = m.Name
			case volume != m.Name:
				j.refuse("path-taken", c.path()+".volumeMounts",
					"template %s mounts %q at %s, where the volume %.63q is; move that one", t.name, m.Name, m.MountPath, volume)
			case slices.ContainsFunc(c.VolumeMounts, isOtherPart):
				j.warn(c.path()+".volumeMounts", "it has another subPath of %q at %s, so template %s's mount is not used; remove yours", m.Name, m.MountPath, t.name)
			}
		}
	}
}

// addVariables adds those that the container lacks. Its own value wins, and then that of the first template.
func (j *injection) addVariables(c place, templates []*template) {
	all := slices.Clone(c.Env)
	index := indexByName(all)
	for _, t := range templates {
		var beaten, hiding []string
		for _, v := range t.Env {
			i, has := index[v.Name]
			if has {
				if !sameValue(v, all[i]) {
					beaten = append(beaten, v.Name)
				}
				continue
			}
			index[v.Name] = len(all)
			all = append(all, v)
			if mayImport(c.Container, v.Name) {
				hiding = append(hiding, v.Name)
			}
		}
		if len(beaten) > 0 {
			j.warn(c.path()+".env", "it has %.200s already, so template %s's value is not used; remove yours, or join the two by hand",
				strings.Join(beaten, ", "), t.name)
		}
		if len(hiding) > 0 {
			j.warn(c.path()+".envFrom", "template %s sets %.200s, which overrides any value from here; to keep your own, set it under env",
				t.name, strings.Join(hiding, ", "))
		}
	}
	ordered, unseen := orderVariables(all, len(c.Env))
	c.Env = ordered
	for _, problem := range unseen {
		j.warn(c.path()+".env", "%s; change their order", problem)
	}
}

// sameValue lets the container's variable have the defaults that the API server gives a valueFrom.
func sameValue(wanted, existing corev1.EnvVar) bool {
	if wanted.ValueFrom == nil {
		return existing.ValueFrom == nil && wanted.Value == existing.Value
	}
	return equality.Semantic.DeepDerivative(wanted.ValueFrom, existing.ValueFrom)
}

// mayImport reports whether an envFrom source could yield the variable. A pod shows a source's prefix, but not its keys.
func mayImport(c *corev1.Container, name string) bool {
	return slices.ContainsFunc(c.EnvFrom, func(s corev1.EnvFromSource) bool {
		return name != s.Prefix && strings.HasPrefix(name, s.Prefix)
	})
}
