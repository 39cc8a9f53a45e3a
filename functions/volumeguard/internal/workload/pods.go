package workload

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/claim"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/placement"
)

// Labels that controllers add to their pods.
const (
	// TemplateHashLabel is on a Deployment's pods and ReplicaSets.
	TemplateHashLabel = "pod-template-hash"
	// RevisionHashLabel is on the pods of StatefulSets and DaemonSets.
	RevisionHashLabel = "controller-revision-hash"
	// TemplateGenerationLabel is on a DaemonSet's pods.
	TemplateGenerationLabel = "pod-template-generation"
	// JobNameLabel is on a Job's pods, unless the Job has a manual selector.
	JobNameLabel = "batch.kubernetes.io/job-name"
	// PodNameLabel is on a StatefulSet's pods.
	PodNameLabel = "statefulset.kubernetes.io/pod-name"
)

// hashLabels has the label in which a kind's controller puts a hash of the template.
var hashLabels = map[string]string{
	Deployment: TemplateHashLabel, Rollout: "rollouts-pod-template-hash", StatefulSet: RevisionHashLabel, DaemonSet: RevisionHashLabel,
}

// maxMembers bounds the pods of one StatefulSet that are looked at one by one.
const maxMembers = 2048

// readPods fills in the workload's [Demand] and [Duration].
func (w *Workload) readPods(o *Object) {
	w.Mounts, w.ClaimTemplates = map[string]Footprint{}, map[string]*claim.PersistentVolumeClaim{}
	spec := &o.Spec
	replicas := spec.Replicas.Or(1)
	switch w.Kind {
	case Pod:
		w.readPod(o)
	case Job:
		w.Duration = Finite
		if !o.finished() {
			w.addPods(o, spec.Template, spec.jobPods())
		}
	case CronJob:
		w.Duration = Recurring
		w.RunsMayOverlap = cmp.Or(spec.ConcurrencyPolicy, "Allow") == "Allow"
		run := spec.JobTemplate.Spec
		if run != nil && !spec.Suspend {
			w.addPods(o, run.Template, run.jobPods())
		}
	case TApp:
		w.readTApp(o, replicas)
	case DaemonSet:
		w.addPods(o, spec.Template, 1)
	default:
		w.addPods(o, spec.Template, replicas)
	}
	if w.Kind == StatefulSet && o.Status.Replicas <= w.Pods.Count() {
		w.Revision = o.Status.UpdateRevision
	}
}

func (w *Workload) readPod(o *Object) {
	if o.finished() {
		return
	}
	w.Running = o.Status.Phase == "Running"
	// The pods of a virtual machine and of CDI, which hand a claim on, do not restart always.
	if w.Terminating || cmp.Or(o.Spec.RestartPolicy, "Always") != "Always" {
		w.Duration = Finite
	}
	self := &template{Spec: o.Spec.podSpec}
	self.Metadata.Labels = w.Labels
	w.addPods(o, self, 1)
	for _, v := range self.Spec.Volumes {
		if v.Ephemeral != nil {
			w.addTemplateClaim(w.Name+"-"+v.Name, &v.Ephemeral.Template, w.Pods[0])
		}
	}
}

func (w *Workload) addTemplateClaim(name string, template *claim.PersistentVolumeClaim, pod placement.Group) {
	w.Mounts[name], w.ClaimTemplates[name] = Footprint{pod}, template
}

// readTApp gives each instance its entry of the template pool, or else the main template.
func (w *Workload) readTApp(o *Object, replicas int) {
	pooled, rest := map[string]int{}, replicas
	for instance, name := range o.Spec.Templates {
		i, numbered := ordinal("", instance)
		if numbered && i < replicas && o.Spec.TemplatePool[name] != nil {
			pooled[name]++
			rest--
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pooled)) {
		w.addPods(o, o.Spec.TemplatePool[name], pooled[name])
	}
	w.addPods(o, o.Spec.Template, rest)
}

// addPods adds a number of pods to the workload, and to each claim that their template names.
func (w *Workload) addPods(o *Object, t *template, count int) {
	if t == nil {
		return
	}
	// A Pod keeps its volumes until it is gone. Any other workload makes no more pods once it is being deleted.
	if w.Terminating && w.Kind != Pod {
		count = 0
	}
	g := w.newGroup(o, t, count)
	if count > 0 {
		w.Pods = append(w.Pods, g)
	}
	if len(g.Members) == 1 {
		g = g.Members[0]
	}
	for name, writer := range w.readClaimVolumes(t.Spec.Volumes, o.Spec.VolumeClaimTemplates) {
		g.ReadOnly = !writer
		footprint := w.Mounts[name]
		if count > 0 {
			footprint = append(footprint, g)
		}
		w.Mounts[name] = footprint
	}
}

// readClaimVolumes returns, for each claim that a pod names, whether it writes to it.
func (w *Workload) readClaimVolumes(volumes []volume, templates []claim.PersistentVolumeClaim) map[string]bool {
	writes := map[string]bool{}
	for _, v := range volumes {
		name := v.Claim.Name
		hidden := slices.ContainsFunc(templates, func(t claim.PersistentVolumeClaim) bool { return t.Meta().Name == v.Name })
		if name == "" || hidden {
			continue
		}
		if _, seen := writes[name]; seen || w.ClaimTemplates[name] != nil {
			w.Repeated = name
		}
		writes[name] = writes[name] || !v.Claim.ReadOnly
	}
	return writes
}

func (w *Workload) newGroup(o *Object, t *template, count int) placement.Group {
	g := t.Spec.Group(o.Meta().Namespace, w.podLabels(o, t), count)
	g.ID = w.String()
	if w.Pods != nil {
		g.ID += "/" + strconv.Itoa(len(w.Pods)) // a TApp's further groups
	}
	// The scheduler never sees the pods of a template with a nodeName. A stored Pod may have got its own from the scheduler.
	if g.HasNodeName && w.Kind != Pod {
		g.Affinity = nil
	}
	switch {
	case w.Kind == DaemonSet && g.Host == "":
		g.Pods, g.EveryNode, g.Affinity = 2, true, nil // any number above one is judged alike
	case w.Kind == StatefulSet:
		g.Members = w.readMembers(&o.Spec, g)
	}
	return g
}

// readMembers returns a StatefulSet's pods one by one, and adds the claims of their templates.
func (w *Workload) readMembers(spec *Spec, set placement.Group) (members []placement.Group) {
	for i := range min(set.Pods, maxMembers/max(len(spec.VolumeClaimTemplates), 1)) {
		index := strconv.Itoa(spec.Ordinals.Start + i)
		name, pod := w.Name+"-"+index, set
		pod.Pods, pod.ID = 1, Ref{Pod, name}.String()
		pod.Labels = map[string]string{PodNameLabel: name, "apps.kubernetes.io/pod-index": index}
		maps.Copy(pod.Labels, set.Labels)
		members = append(members, pod)
		for _, t := range spec.VolumeClaimTemplates {
			w.addTemplateClaim(t.Meta().Name+"-"+name, &t, pod)
		}
	}
	return members
}

// podLabels returns the template's labels and those that the controller adds to all its pods.
func (w *Workload) podLabels(o *Object, t *template) map[string]string {
	generated := placement.Generated + w.String()
	labels := map[string]string{}
	if key := hashLabels[w.Kind]; key != "" {
		labels[key] = generated
	}
	makesJobs := w.Kind == Job || w.Kind == CronJob
	if makesJobs && !o.Spec.ManualSelector {
		name := generated
		if w.Kind == Job {
			name = w.Name
		}
		labels = map[string]string{JobNameLabel: name, "job-name": name, "batch.kubernetes.io/controller-uid": generated, "controller-uid": generated}
	}
	maps.Copy(labels, t.Metadata.Labels)
	return labels
}
