package sidecar

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// check refuses a pod in which the templates that were added could not work, or would do harm.
func (j *injection) check(templates []*template) {
	spec := &j.Spec
	for _, t := range templates {
		for _, name := range t.usedVolumes() {
			if findVolume(spec.Volumes, name) == nil {
				j.refuse("missing-volume", "spec.volumes", "template %s uses the volume %q, which the pod lacks; add it", t.name, name)
			}
		}
	}
	if len(j.addedBy) == 0 {
		return
	}
	windowsField := j.windowsField()
	for _, c := range containers(spec) {
		if j.addedBy[c.Name] == "" {
			continue
		}
		j.checkUser(c)
		if windowsField != "" && valueOf(c.SecurityContext).WindowsOptions == nil {
			j.refuse("windows", windowsField,
				"this is a Windows pod, and %s has no securityContext.windowsOptions, so it is for Linux; do not ask for that template", j.describe(c))
		}
		if spec.HostNetwork && mayChangeNetwork(c.Container) {
			j.refuse("host-network", "spec.hostNetwork",
				"%s is privileged or has NET_ADMIN, and could change the node's network; turn this off, or do not ask for that template", j.describe(c))
		}
	}
	j.checkPorts()
	if field, problem := overBudget(j.podParts, j.addedBy); problem != "" {
		j.refuse("over-budget", field, "%s", problem)
	}
}

// describe names a container, and what brought it if it was added.
func (j *injection) describe(c place) string {
	if source := j.addedBy[c.Name]; source != "" {
		return fmt.Sprintf("container %q of %s", c.Name, source)
	}
	return fmt.Sprintf("container %.63q", c.Name)
}

// checkUser applies the kubelet's rule that runAsNonRoot forbids root. Each field may be the pod's or the container's.
func (j *injection) checkUser(c place) {
	pod, own := valueOf(j.Spec.SecurityContext), valueOf(c.SecurityContext)
	if !valueOf(cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot)) {
		return
	}
	user := cmp.Or(own.RunAsUser, pod.RunAsUser)
	windowsUser := cmp.Or(valueOf(own.WindowsOptions).RunAsUserName, valueOf(pod.WindowsOptions).RunAsUserName)
	isRoot := user != nil && *user == 0
	isAdministrator := strings.EqualFold(valueOf(windowsUser), "ContainerAdministrator")
	switch {
	case !isRoot && !isAdministrator:
	case own.RunAsNonRoot == nil:
		j.refuse("root-user", "spec.securityContext.runAsNonRoot",
			"%s runs as root, so it would never start; set this on your own containers instead, or to false in the template", j.describe(c))
	default:
		j.refuse("root-user", "spec.securityContext.runAsUser",
			"%s has runAsNonRoot and would be root, so it would never start; give it another user, here or in the template", j.describe(c))
	}
}

func mayChangeNetwork(c *corev1.Container) bool {
	security := valueOf(c.SecurityContext)
	isNetAdmin := func(name corev1.Capability) bool {
		return slices.Contains([]string{"NET_ADMIN", "CAP_NET_ADMIN", "ALL"}, strings.ToUpper(string(name)))
	}
	return valueOf(security.Privileged) || slices.ContainsFunc(valueOf(security.Capabilities).Add, isNetAdmin)
}

// checkPorts finds a port that an added container would have to share. A pod's containers have one network,
// and a plain init container runs only beside the native sidecars before it.
func (j *injection) checkPorts() {
	holders := map[corev1.ContainerPort]place{}
	for _, c := range containers(&j.Spec) {
		for _, claim := range portClaims(c.Container) {
			holder, held := holders[claim]
			if held && holder.Name != c.Name {
				j.sharedPort(claim, holder, c)
			} else if c.keepsRunning() {
				holders[claim] = c
			}
		}
	}
}

// portClaims returns what a container's ports take, one claim for each number in the pod, number on the node and name.
func portClaims(c *corev1.Container) (claims []corev1.ContainerPort) {
	for _, p := range c.Ports {
		protocol := cmp.Or(p.Protocol, corev1.ProtocolTCP)
		claims = append(claims, corev1.ContainerPort{ContainerPort: p.ContainerPort, Protocol: protocol})
		if p.HostPort != 0 {
			claims = append(claims, corev1.ContainerPort{HostPort: p.HostPort, HostIP: cmp.Or(p.HostIP, "0.0.0.0"), Protocol: protocol})
		}
		if p.Name != "" {
			claims = append(claims, corev1.ContainerPort{Name: p.Name})
		}
	}
	return claims
}

func (j *injection) sharedPort(claim corev1.ContainerPort, own, added place) {
	if j.addedBy[added.Name] == "" {
		own, added = added, own
	}
	if j.addedBy[added.Name] == "" {
		return // both came with the pod
	}
	field := own.path() + ".ports"
	switch {
	case claim.Name != "":
		j.warn(field, "%s also has a port named %q, and a Service reaches only one of the two; rename yours", j.describe(added), claim.Name)
	case claim.HostPort != 0:
		j.refuse("port-taken", field, "%s also has the hostPort %d/%s; use another", j.describe(added), claim.HostPort, claim.Protocol)
	default:
		j.refuse("port-taken", field, "%s also listens on %d/%s; use another port", j.describe(added), claim.ContainerPort, claim.Protocol)
	}
}
