package sidecar

import (
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/admitfn/admitfn/functions/sidecar/internal/podspec"
)

func (f *faults) initContainer(at string, c *podspec.Container, names map[string]bool) {
	f.container(at, c, names)
	if c.RestartPolicy != nil {
		f.unless(*c.RestartPolicy == "Always", at+".restartPolicy", "write Always for a native sidecar, or leave it out")
		return
	}
	const onlyNative = "an init container takes it only with restartPolicy: Always"
	f.unless(c.LivenessProbe == nil, at+".livenessProbe", onlyNative)
	f.unless(c.ReadinessProbe == nil, at+".readinessProbe", onlyNative)
	f.unless(c.StartupProbe == nil, at+".startupProbe", onlyNative)
	f.unless(c.Lifecycle == nil, at+".lifecycle", onlyNative)
}

func (f *faults) container(at string, c *podspec.Container, names map[string]bool) {
	f.valid(at+".name", c.Name, content.IsDNS1123Label)
	f.unique(at+".name", c.Name, names)
	f.image(at+".image", c.Image)
	f.oneOf(at+".imagePullPolicy", c.ImagePullPolicy, "Always", "IfNotPresent", "Never")
	f.oneOf(at+".terminationMessagePolicy", c.TerminationMessagePolicy, "File", "FallbackToLogsOnError")
	f.ports(at+".ports", c.Ports)
	for i, v := range c.Env {
		f.variable(index(at+".env", i), v)
	}
	for i, source := range c.EnvFrom {
		f.envSource(index(at+".envFrom", i), source)
	}
	f.resources(at+".resources", c.Resources)
	f.mounts(at+".volumeMounts", c.VolumeMounts)
	f.probe(at+".livenessProbe", c.LivenessProbe, true)
	f.probe(at+".startupProbe", c.StartupProbe, true)
	f.probe(at+".readinessProbe", c.ReadinessProbe, false)
	if c.Lifecycle != nil {
		f.hook(at+".lifecycle.postStart", c.Lifecycle.PostStart)
		f.hook(at+".lifecycle.preStop", c.Lifecycle.PreStop)
	}
	f.security(at+".securityContext", c.SecurityContext)
}

func (f *faults) image(at, image string) {
	f.required(at, image)
	f.unless(image == strings.TrimSpace(image), at, "has white space at an end")
}

func (f *faults) ports(at string, ports []podspec.ContainerPort) {
	names := map[string]bool{}
	for i, p := range ports {
		at := index(at, i)
		if f.unique(at+".name", p.Name, names); p.Name != "" {
			f.valid(at+".name", p.Name, validation.IsValidPortName)
		}
		if f.port(at+".containerPort", intstr.FromInt32(p.ContainerPort)); p.HostPort != 0 {
			f.port(at+".hostPort", intstr.FromInt32(p.HostPort))
		}
		f.oneOf(at+".protocol", p.Protocol, "TCP", "UDP", "SCTP")
	}
}

func (f *faults) port(at string, port intstr.IntOrString) {
	if port.Type == intstr.String {
		f.valid(at, port.StrVal, validation.IsValidPortName)
		return
	}
	f.unless(port.IntVal >= 1 && port.IntVal <= maxPort, at, "must be from 1 to %d", maxPort)
}

func (f *faults) variable(at string, v podspec.EnvVar) {
	f.valid(at+".name", v.Name, validation.IsRelaxedEnvVarName)
	from := v.ValueFrom
	if from == nil {
		return
	}
	at += ".valueFrom"
	f.unless(v.Value == "", at, "cannot stand beside a value")
	f.unless(choices(*from) == 1, at, "needs exactly one source")
	// spec.host is an old name for spec.nodeName that the API server still takes.
	f.fieldRef(at+".fieldRef", from.FieldRef,
		"spec.nodeName", "spec.host", "spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
	if ref := from.ResourceFieldRef; ref != nil {
		kind, name, _ := strings.Cut(ref.Resource, ".")
		f.unless((kind == "limits" || kind == "requests") && builtIn(name), at+".resourceFieldRef.resource",
			"%q is not a resource such as limits.cpu or requests.memory", ref.Resource)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		f.keyRef(at+".configMapKeyRef", ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		f.keyRef(at+".secretKeyRef", ref.Name, ref.Key)
	}
}

func (f *faults) keyRef(at, name, key string) {
	f.valid(at+".name", name, content.IsDNS1123Subdomain)
	f.valid(at+".key", key, validation.IsConfigMapKey)
}

func (f *faults) envSource(at string, source podspec.EnvFromSource) {
	f.unless(choices(source) == 1, at, "needs either configMapRef or secretRef")
	if ref := source.ConfigMapRef; ref != nil {
		f.valid(at+".configMapRef.name", ref.Name, content.IsDNS1123Subdomain)
	}
	if ref := source.SecretRef; ref != nil {
		f.valid(at+".secretRef.name", ref.Name, content.IsDNS1123Subdomain)
	}
}

func builtIn(name string) bool {
	return name == "cpu" || name == "memory" || name == "ephemeral-storage" || strings.HasPrefix(name, "hugepages-")
}

func (f *faults) resources(at string, r podspec.ResourceRequirements) {
	f.amounts(at+".limits.", r.Limits)
	f.amounts(at+".requests.", r.Requests)
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request := r.Requests[name]
		if limit, ok := r.Limits[name]; ok {
			f.unless(request.Cmp(limit) <= 0, at+".requests."+name, "%s is above the limit, %s", &request, &limit)
		}
	}
}

func (f *faults) amounts(prefix string, amounts map[string]resource.Quantity) {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		amount, at := amounts[name], prefix+name
		f.unless(builtIn(name) || len(content.IsPrefixedLabelKey(name)) == 0, at,
			"a resource is cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME")
		f.unless(amount.Sign() >= 0, at, "may not be negative")
	}
}

func (f *faults) mounts(at string, mounts []podspec.VolumeMount) {
	paths := map[string]bool{}
	for i, m := range mounts {
		at := index(at, i)
		f.valid(at+".name", m.Name, content.IsDNS1123Label)
		if f.required(at+".mountPath", m.MountPath); m.MountPath != "" {
			f.unique(at+".mountPath", mountKey(m.MountPath), paths)
		}
		f.relative(at+".subPath", m.SubPath)
		f.relative(at+".subPathExpr", m.SubPathExpr)
		f.unless(m.SubPath == "" || m.SubPathExpr == "", at+".subPathExpr", "cannot stand beside subPath")
		if m.MountPropagation != nil {
			f.oneOf(at+".mountPropagation", *m.MountPropagation, "None", "HostToContainer", "Bidirectional")
		}
	}
}

// probe checks a probe. One that restarts its container must act on a single success.
func (f *faults) probe(at string, p *podspec.Probe, restarts bool) {
	if p == nil {
		return
	}
	f.handler(at, choices(p.ProbeHandler), p.Exec, p.HTTPGet, p.TCPSocket)
	if p.GRPC != nil {
		f.port(at+".grpc.port", intstr.FromInt32(p.GRPC.Port))
	}
	f.unless(min(p.InitialDelaySeconds, p.TimeoutSeconds, p.PeriodSeconds, p.SuccessThreshold, p.FailureThreshold) >= 0,
		at, "its times and thresholds may not be negative")
	f.unless(!restarts || p.SuccessThreshold <= 1, at+".successThreshold", "must be 1")
}

func (f *faults) hook(at string, h *podspec.LifecycleHandler) {
	if h != nil {
		f.handler(at, choices(*h), h.Exec, h.HTTPGet, h.TCPSocket)
	}
}

func (f *faults) handler(at string, count int, exec *podspec.ExecAction, get *podspec.HTTPGetAction, tcp *podspec.TCPSocketAction) {
	f.unless(count == 1, at, "needs exactly one handler, such as exec or httpGet")
	f.unless(exec == nil || len(exec.Command) > 0, at+".exec.command", "is required")
	if get != nil {
		f.port(at+".httpGet.port", get.Port)
		f.oneOf(at+".httpGet.scheme", get.Scheme, "HTTP", "HTTPS")
	}
	if tcp != nil {
		f.port(at+".tcpSocket.port", tcp.Port)
	}
}

func (f *faults) security(at string, s *podspec.SecurityContext) {
	if s == nil {
		return
	}
	id := func(at string, n *int64) {
		f.unless(n == nil || (*n >= 0 && *n <= math.MaxInt32), at, "must be from 0 to %d", math.MaxInt32)
	}
	id(at+".runAsUser", s.RunAsUser)
	id(at+".runAsGroup", s.RunAsGroup)
	f.unless(!privileged(s) || s.AllowPrivilegeEscalation == nil || *s.AllowPrivilegeEscalation,
		at+".allowPrivilegeEscalation", "cannot be false in a privileged container")
	if profile := s.SeccompProfile; profile != nil {
		f.required(at+".seccompProfile.type", profile.Type)
		f.oneOf(at+".seccompProfile.type", profile.Type, "RuntimeDefault", "Localhost", "Unconfined")
	}
}
