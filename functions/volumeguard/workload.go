package volumeguard

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	skipAnnotation     = "admitfn/volumeguard"
	replacesAnnotation = "admitfn/replaces"
)

// duration says for how long a workload keeps a claim.
type duration string

const (
	lasting   duration = "lasting"
	recurring duration = "recurring"
	finite    duration = "finite"
)

// ref names a workload within its namespace. It leaves out the UID, since a
// workload never conflicts with an earlier object of its own kind and name.
type ref struct{ kind, name string }

func (r ref) String() string { return r.kind + "/" + r.name }

// workload is what an object asks of its claims, with the API's defaults applied.
type workload struct {
	ref
	uid        string
	generation int64
	duration   duration
	// uses has the pods that would mount each claim. It is empty if no pod would run.
	uses map[string]footprint
	// stalls is set if a rollout starts a new pod before it may stop an old one.
	stalls bool
	// overlaps is set if a run may start before the last one has ended.
	overlaps bool
	perPod   perPodClaims

	// parent is its controller if that is of a guarded kind; operated says that it is of another.
	parent   ref
	operated bool
	labels   map[string]string
	// selector is nil if it adopts nothing.
	selector *selector
	replaces []string
	skip     bool
}

// footprint is the pods of one workload on one claim. Only a TApp has several groups.
type footprint []group

func (f footprint) pods() (n int) {
	for i := range f {
		n += f[i].Pods
	}
	return n
}

func (f footprint) writes() bool {
	return slices.ContainsFunc(f, func(g group) bool { return !g.ReadOnly })
}

// within reports whether f is the earlier footprint, or that one shrunk.
func (f footprint) within(earlier footprint) bool {
	return slices.EqualFunc(f, earlier, func(now, then group) bool {
		shrunk := now.Pods <= then.Pods && (now.ReadOnly || !then.ReadOnly)
		now.Pods, now.ReadOnly = then.Pods, then.ReadOnly
		return shrunk && reflect.DeepEqual(now, then)
	})
}

// perPodClaims are made for one pod each, so the workload cannot fight itself over them.
type perPodClaims struct {
	// prefixes, followed by "-" and an ordinal in [first, first+count), name a StatefulSet's claims.
	prefixes     []string
	first, count int
	// ephemeral names a pod's generic ephemeral volumes' claims.
	ephemeral []string
	pod       group
}

func newWorkload(kind, namespace string, o *object) *workload {
	meta := o.Meta()
	w := &workload{
		ref: ref{kind, meta.Name}, uid: meta.UID, generation: meta.Generation, duration: lasting,
		labels: meta.Labels, skip: meta.Annotations[skipAnnotation] == "skip",
	}
	for name := range strings.SplitSeq(meta.Annotations[replacesAnnotation], ",") {
		if name = strings.TrimSpace(name); name != "" {
			w.replaces = append(w.replaces, name)
		}
	}
	for _, owner := range meta.OwnerReferences {
		if _, guarded := kindOf(owner.APIVersion, owner.Kind); owner.Controller && guarded {
			w.parent = ref{owner.Kind, owner.Name}
		} else if owner.Controller {
			w.operated = true
		}
	}
	if meta.DeletionTimestamp == "" {
		w.selector = o.Spec.adoptionSelector(kind)
		w.measure(namespace, o)
	} else if kind == pod {
		w.measure(namespace, o) // it keeps its volumes until it is gone
		w.duration = finite
	}
	return w
}

// measure works out the footprints.
func (w *workload) measure(namespace string, o *object) {
	spec := &o.Spec
	replicas := orOne(spec.Replicas)
	switch w.kind {
	case pod:
		w.measurePod(namespace, o)
	case job:
		if w.duration = finite; !o.finished() {
			w.mount(namespace, spec.Template, spec.jobPods())
		}
	case cronJob:
		w.duration, w.overlaps = recurring, spec.ConcurrencyPolicy == "" || spec.ConcurrencyPolicy == "Allow"
		if run := spec.JobTemplate.Spec; run != nil && !spec.Suspend {
			w.mount(namespace, run.Template, run.jobPods())
		}
	case statefulSet:
		w.measureSet(namespace, spec, replicas)
	case tapp:
		w.measureTApp(namespace, spec, replicas)
	case daemonSet:
		w.mount(namespace, spec.Template, 1)
	default:
		w.stalls = w.kind == deployment && spec.Strategy.stalls(replicas)
		w.mount(namespace, spec.Template, replicas)
	}
}

func (w *workload) measurePod(namespace string, o *object) {
	if o.Status.Phase == "Succeeded" || o.Status.Phase == "Failed" {
		return
	}
	if policy := o.Spec.RestartPolicy; w.operated || (policy != "" && policy != "Always") {
		w.duration = finite
	}
	self := &template{Spec: o.Spec.podSpec}
	self.Metadata.Labels = w.labels
	w.mount(namespace, self, 1)
	for _, volume := range self.Spec.Volumes {
		if volume.Ephemeral != nil {
			w.perPod.ephemeral = append(w.perPod.ephemeral, w.name+"-"+volume.Name)
		}
	}
	if w.perPod.ephemeral != nil {
		w.perPod.pod = newGroup(namespace, self, 1)
	}
}

func (w *workload) measureSet(namespace string, spec *objectSpec, replicas int) {
	if spec.Template == nil {
		return
	}
	hidden := map[string]bool{}
	for _, claim := range spec.VolumeClaimTemplates {
		hidden[claim.Meta().Name] = true
		w.perPod.prefixes = append(w.perPod.prefixes, claim.Meta().Name+"-"+w.name)
	}
	w.perPod.first, w.perPod.count, w.perPod.pod = spec.Ordinals.Start, replicas, newGroup(namespace, spec.Template, 1)
	visible := *spec.Template
	visible.Spec.Volumes = nil
	for _, volume := range spec.Template.Spec.Volumes {
		if !hidden[volume.Name] {
			visible.Spec.Volumes = append(visible.Spec.Volumes, volume)
		}
	}
	w.mount(namespace, &visible, replicas)
}

func (w *workload) measureTApp(namespace string, spec *objectSpec, replicas int) {
	pooled, rest := map[string]int{}, replicas
	for instance, name := range spec.Templates {
		if i, ok := ordinal(instance); ok && i < replicas && spec.TemplatePool[name] != nil {
			pooled[name]++
			rest--
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pooled)) {
		w.mount(namespace, spec.TemplatePool[name], pooled[name])
	}
	w.mount(namespace, spec.Template, rest)
}

// mount adds a number of pods to each claim that their template names.
func (w *workload) mount(namespace string, t *template, pods int) {
	if t == nil || pods <= 0 {
		return
	}
	writes := map[string]bool{}
	for _, volume := range t.Spec.Volumes {
		if c := volume.Claim; c != nil && c.Name != "" {
			writes[c.Name] = writes[c.Name] || !c.ReadOnly
		}
	}
	if len(writes) == 0 {
		return
	}
	g := newGroup(namespace, t, pods)
	if w.kind == daemonSet && g.Host == "" {
		g.Pods, g.EveryNode = 2, true // any number above one is judged alike
	}
	if w.uses == nil {
		w.uses = make(map[string]footprint, len(writes))
	}
	for name, writer := range writes {
		g.ReadOnly = !writer
		w.uses[name] = append(w.uses[name], g)
	}
}

// claims returns the claims that the workload names, and those of its ephemeral volumes.
func (w *workload) claims() []string {
	return slices.AppendSeq(slices.Clip(w.perPod.ephemeral), maps.Keys(w.uses))
}

// sameDemands reports whether an update leaves the footprints and the strategy as they were.
func (w *workload) sameDemands(old *workload) bool {
	return w.stalls == old.stalls && w.overlaps == old.overlaps && reflect.DeepEqual(w.uses, old.uses)
}

// ownerless reports whether another workload may adopt this one.
func (w *workload) ownerless() bool {
	return (w.kind == pod || w.kind == replicaSet) && w.parent == ref{} && !w.operated
}

func (w *workload) adopts(child *workload) bool {
	return w.selector != nil && child.ownerless() && (child.kind == pod || w.kind == deployment) && w.selector.matches(child.labels)
}

// kin reports whether two workloads stand for the same pods.
func (w *workload) kin(other *workload) bool {
	return w.ref == other.ref || w.adopts(other) || other.adopts(w)
}

// succeeds reports whether the workload's admitfn/replaces names the other.
func (w *workload) succeeds(other *workload) bool {
	return slices.ContainsFunc(w.replaces, func(entry string) bool {
		kind, name, _ := strings.Cut(entry, "/")
		return name == other.name && strings.EqualFold(kind, other.kind)
	})
}

// adoptionSelector returns nil for a selector that is absent, empty or malformed.
func (s *objectSpec) adoptionSelector(kind string) *selector {
	var found selector
	if kind != replicationController {
		if len(s.Selector) == 0 || json.Unmarshal(s.Selector, &found) != nil {
			return nil
		}
	} else if (json.Unmarshal(s.Selector, &found.MatchLabels) != nil || len(found.MatchLabels) == 0) && s.Template != nil {
		found.MatchLabels = s.Template.Metadata.Labels // the API's default
	}
	if len(found.MatchLabels)+len(found.MatchExpressions) == 0 {
		return nil
	}
	return &found
}

func (s *objectSpec) jobPods() int {
	switch {
	case s.Suspend:
		return 0
	case s.Completions != nil:
		return min(orOne(s.Parallelism), int(*s.Completions))
	}
	return orOne(s.Parallelism)
}

func (o *object) finished() bool {
	for _, c := range o.Status.Conditions {
		if c.Status == "True" && (c.Type == "Complete" || c.Type == "Failed") {
			return true
		}
	}
	return false
}

// stalls reports whether no pod may be unavailable during a rollout. Where surge
// and unavailable both work out to 0, the Deployment controller allows one.
func (s *strategy) stalls(replicas int) bool {
	return s.Type != "Recreate" && hundredths(s.RollingUpdate.MaxUnavailable, replicas) < 100 && hundredths(s.RollingUpdate.MaxSurge, replicas) > 0
}

// hundredths resolves a count or a percentage, 25% by default, to hundredths of a pod.
func hundredths(value jsontext.Value, replicas int) int {
	text, percent := strings.CutSuffix(strings.Trim(string(value), `"`), "%")
	n, err := strconv.ParseInt(text, 10, 32)
	switch {
	case err != nil:
		return 25 * replicas
	case percent:
		return int(n) * replicas
	}
	return int(n) * 100
}

// ordinal reads a number as a controller writes it: no sign and no leading zero.
func ordinal(text string) (int, bool) {
	n, err := strconv.Atoi(text)
	return n, err == nil && n >= 0 && strconv.Itoa(n) == text
}

func orOne(n *int32) int {
	if n == nil {
		return 1
	}
	return int(*n)
}
