package sidecar

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitfn/admitfn/shared/admission"
)

// maxFindings bounds the refusals and the warnings. An API server passes on about 4 KB of warnings.
const maxFindings = 10

// injection is what becomes of one pod.
type injection struct {
	// The embedded pod has all that has been added. received is never changed.
	*podParts
	received *podParts
	// root starts each field's path. It is empty for a pod, and leads to the pod template in a workload.
	root string

	// sidecars has the names that the asked templates and Osiris give their containers. The others are the pod's own.
	sidecars sets.Set[string]
	// addedBy has, by name, what brought each container that was added, such as "template logs".
	addedBy map[string]string
	// front is the index of the next init container that is to run before the pod's own.
	front int

	// injected has what was added, such as "template logs".
	injected           []string
	refusals, warnings []string
	// reason is that of the first refusal, or else explains why nothing was added.
	reason string
}

func newInjection(pod *podParts, root string) *injection {
	return &injection{
		received: pod,
		podParts: pod.clone(),
		root:     root,
		sidecars: sets.New(proxyName, proxyInitName),
		addedBy:  map[string]string{},
		reason:   "already-injected",
	}
}

// refuse records why the pod cannot have what it asks for. The text gives the cause and the cure.
func (j *injection) refuse(reason, field, format string, args ...any) {
	if len(j.refusals) == 0 {
		j.reason = reason
	}
	if len(j.refusals) < maxFindings {
		j.refusals = append(j.refusals, j.root+field+": "+fmt.Sprintf(format, args...))
	}
}

// warn records what the pod loses. The text gives the cause and the cure.
func (j *injection) warn(field, format string, args ...any) {
	if len(j.warnings) < maxFindings {
		j.warnings = append(j.warnings, j.root+field+": "+fmt.Sprintf(format, args...))
	}
}

func (j *injection) denial() admission.Decision {
	return admission.Deny(j.reason, strings.Join(j.refusals, ". "))
}

// addTemplates adds the templates that the pod asks for and does not carry yet, in the order asked.
func (j *injection) addTemplates(in *injector) {
	var asked []*template
	var names, containerNames []string
	for _, name := range items(j.received.annotation(requestAnnotation)) {
		t := in.Templates[name]
		switch {
		case len(in.Templates) == 0:
			j.refuse(notConfigured, requestField, "there is no template %.64q; none is configured, so remove the annotation", name)
			return
		case t == nil:
			j.refuse("unknown-template", requestField, "there is no template %.64q; the known ones are %s", name, strings.Join(in.templateNames(), ", "))
			return
		case slices.Contains(asked, t):
			continue
		}
		asked, names = append(asked, t), append(names, name)
		for _, c := range t.allContainers() {
			containerNames = append(containerNames, c.Name)
		}
	}
	j.sidecars.Insert(containerNames...)

	missing := slices.DeleteFunc(asked, j.carries)
	if len(missing) == 0 {
		return
	}
	if slices.ContainsFunc(missing, j.recorded) {
		j.refuseOutdated()
	}
	for _, t := range missing {
		j.addContainers(t)
		j.addVolumes(t)
		for _, secret := range t.ImagePullSecrets {
			if !slices.Contains(j.Spec.ImagePullSecrets, secret) {
				j.Spec.ImagePullSecrets = append(j.Spec.ImagePullSecrets, secret)
			}
		}
		j.Metadata.Labels = j.addKeys(t, "metadata.labels", j.Metadata.Labels, t.Labels)
		j.Metadata.Annotations = j.addKeys(t, "metadata.annotations", j.Metadata.Annotations, t.Annotations)
		j.injected = append(j.injected, "template "+t.name)
	}
	j.extendOwnContainers(missing)
	j.check(missing)
	j.Metadata.Annotations[recordAnnotation] = strings.Join(names, ",")
	j.Metadata.Annotations[containersAnnotation] = strings.Join(containerNames, ",")
}

// refuseOutdated is for a copy that is about to get a template again. Its sidecar may be there under an earlier name.
func (j *injection) refuseOutdated() {
	earlier := slices.DeleteFunc(items(j.received.annotation(containersAnnotation)), j.sidecars.Has)
	if c, found := findContainer(&j.Spec, earlier...); found {
		j.refuse("outdated-copy", c.path(), "it was injected, but no template that the pod asks for has it now; remove it")
	}
}

func (j *injection) recorded(t *template) bool {
	return slices.Contains(items(j.received.annotation(recordAnnotation)), t.name)
}

// carries reports whether the pod is a copy of one that was given the template. Only names are
// compared: the template may have changed since, and other webhooks edit what we inject.
func (j *injection) carries(t *template) bool {
	pod := j.received
	lacksContainer := func(c corev1.Container) bool { return !hasContainer(&pod.Spec, c.Name) }
	lacksVolume := func(v corev1.Volume) bool { return findVolume(pod.Spec.Volumes, v.Name) == nil }
	switch {
	case !j.recorded(t),
		slices.ContainsFunc(t.allContainers(), lacksContainer),
		slices.ContainsFunc(t.Volumes, lacksVolume),
		!sets.New(pod.Spec.ImagePullSecrets...).HasAll(t.ImagePullSecrets...),
		!sets.KeySet(pod.Meta().Labels).IsSuperset(sets.KeySet(t.Labels)),
		!sets.KeySet(pod.Meta().Annotations).IsSuperset(sets.KeySet(t.Annotations)):
		return false
	}
	// One container is enough: the others may have come from a later webhook, or from a debugger.
	own := slices.DeleteFunc(slices.Clone(pod.Spec.Containers), func(c corev1.Container) bool { return j.sidecars.Has(c.Name) })
	return len(own) == 0 || slices.ContainsFunc(own, func(c corev1.Container) bool { return isExtended(&c, t) })
}

func (j *injection) addContainers(t *template) {
	spec := &j.Spec
	before, after, regular := t.layout(spec)
	for _, c := range before {
		if j.claimName(t, place{&c, true}) {
			spec.InitContainers = slices.Insert(spec.InitContainers, j.front, c)
		}
		// In a copy that has only a part of the template, it may have been there already.
		if j.front < len(spec.InitContainers) && spec.InitContainers[j.front].Name == c.Name {
			j.front++
		}
		isLate := slices.ContainsFunc(spec.InitContainers[j.front:], func(other corev1.Container) bool { return other.Name == c.Name })
		if isLate && j.addedBy[c.Name] != "" {
			j.refuse("name-taken", requestField, "%s and template %s run the container %q at different times; ask for only one of them", j.addedBy[c.Name], t.name, c.Name)
		}
	}
	for _, c := range after {
		if j.claimName(t, place{&c, true}) {
			spec.InitContainers = append(spec.InitContainers, c)
		}
	}
	for _, c := range regular {
		if j.claimName(t, place{&c, false}) {
			spec.Containers = append(spec.Containers, c)
		}
	}
}

// claimName reports whether a template's container is to be added. If its name is taken by a stranger, the pod is refused.
func (j *injection) claimName(t *template, c place) bool {
	existing, taken := findContainer(&j.Spec, c.Name)
	isTwin := taken && existing.isInit == c.isInit && equality.Semantic.DeepEqual(existing.Container, c.Container)
	switch other := j.addedBy[c.Name]; {
	case !taken:
		j.addedBy[c.Name] = "template " + t.name
	case other != "" && !isTwin:
		j.refuse("name-taken", requestField, "%s and template %s each have a different container %q; ask for only one of them", other, t.name, c.Name)
	case other == "" && !j.recorded(t) && !sameContainer(c, existing):
		j.refuse("name-taken", existing.path(),
			"template %s has a container of this name; rename yours, or in a copy of an injected pod keep the annotation %s", t.name, recordAnnotation)
	}
	return !taken
}

// sameContainer reports whether a pod's container runs the same program as a template's, and has all that it sets.
func sameContainer(wanted, existing place) bool {
	if wanted.isInit != existing.isInit || !slices.Equal(wanted.Command, existing.Command) || !slices.Equal(wanted.Args, existing.Args) {
		return false
	}
	// DeepDerivative would take a probe's default timings for a difference.
	unprobed := *wanted.Container
	unprobed.LivenessProbe, unprobed.ReadinessProbe, unprobed.StartupProbe = nil, nil, nil
	return equality.Semantic.DeepDerivative(&unprobed, existing.Container)
}

func (j *injection) addVolumes(t *template) {
	for _, v := range t.Volumes {
		existing := findVolume(j.Spec.Volumes, v.Name)
		switch {
		case existing == nil:
			j.Spec.Volumes = append(j.Spec.Volumes, v)
		case sameSource(v.VolumeSource, existing.VolumeSource):
		case findVolume(j.received.Spec.Volumes, v.Name) == nil:
			j.refuse("name-taken", requestField, "template %s and an earlier one each have a different volume %q; ask for only one of them", t.name, v.Name)
		default:
			j.refuse("name-taken", "spec.volumes["+v.Name+"]", "template %s has a different volume of this name; rename yours", t.name)
		}
		// A token needs an account. The ServiceAccount plugin has named one by now, unless the cluster has it turned off.
		isToken := func(s corev1.VolumeProjection) bool { return s.ServiceAccountToken != nil }
		if slices.ContainsFunc(valueOf(v.Projected).Sources, isToken) {
			j.Spec.ServiceAccountName = cmp.Or(j.Spec.ServiceAccountName, j.Spec.DeprecatedServiceAccount, "default")
		}
	}
}

// sameSource reports whether a pod's volume can stand for a template's. It may
// say more, as the API server has filled in its defaults, and choose its own size.
func sameSource(wanted, existing corev1.VolumeSource) bool {
	for _, source := range []*corev1.VolumeSource{&wanted, &existing} {
		if *source == (corev1.VolumeSource{}) {
			source.EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
	}
	if wanted.EmptyDir != nil {
		wanted.EmptyDir = &corev1.EmptyDirVolumeSource{Medium: wanted.EmptyDir.Medium}
	}
	return slices.Equal(contents(wanted), contents(existing)) && equality.Semantic.DeepDerivative(wanted, existing)
}

// contents tells apart volumes that would hold other files. DeepDerivative lets a list be longer, and an empty field be anything.
func contents(v corev1.VolumeSource) []string {
	all := []string{fmt.Sprint(len(valueOf(v.Secret).Items), len(valueOf(v.ConfigMap).Items), len(valueOf(v.DownwardAPI).Items))}
	for _, s := range valueOf(v.Projected).Sources {
		counts := fmt.Sprint(len(valueOf(s.Secret).Items), len(valueOf(s.ConfigMap).Items), len(valueOf(s.DownwardAPI).Items))
		all = append(all, counts, valueOf(s.ServiceAccountToken).Audience)
	}
	return all
}

// addKeys returns the labels or annotations with the template's. A key keeps
// the value that it has, since another label could take the pod from its controller.
func (j *injection) addKeys(t *template, field string, have, wanted map[string]string) map[string]string {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		value, has := have[key]
		if has && value != wanted[key] {
			j.warn(field+"["+key+"]", "it is set already, so template %s's value is not used; remove it to get that", t.name)
		}
	}
	if len(wanted) == 0 {
		return have
	}
	return labels.Merge(wanted, have)
}
