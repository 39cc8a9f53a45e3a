// Package workload reduces a Deployment, a Job, a Pod or any other guarded kind
// to one form: which pods it runs, on which claims, for how long, and what it adopts.
// A [Namespace] of them tells who holds a claim.
package workload

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/claim"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/placement"
)

// The annotations that a workload can carry.
const (
	SkipAnnotation     = "admitfn/volumeguard"
	ReplacesAnnotation = "admitfn/replaces"

	// scheduledAnnotation is on the Jobs that a CronJob starts, and not on those that a person makes from it.
	scheduledAnnotation = "batch.kubernetes.io/cronjob-scheduled-timestamp"
)

// Duration says for how long a workload keeps a claim. The values are part of the reservation format.
type Duration string

// A lasting workload runs until it is removed, a recurring one comes back, and a finite one ends.
const (
	Lasting   Duration = "lasting"
	Recurring Duration = "recurring"
	Finite    Duration = "finite"
)

// Ref names a workload within its namespace. It leaves out the UID, since a
// workload never conflicts with an earlier object of its own kind and name.
type Ref struct{ Kind, Name string }

func (r Ref) String() string { return r.Kind + "/" + r.Name }

// Workload is what an object asks of its claims, with the API's defaults applied.
type Workload struct {
	Ref
	UID        string
	Generation int64
	Duration   Duration
	Demand

	// Parent is its controller, if that is of a guarded kind.
	Parent Ref
	// OperatorOwned is set if its controller is of another kind.
	OperatorOwned bool
	Labels        map[string]string
	// Selector matches its pods. It may be nil.
	Selector *placement.Selector
	// Replaces has the entries of [ReplacesAnnotation].
	Replaces []string
	// Skip is set if it has opted out of being judged.
	Skip        bool
	Terminating bool
	// Running is set for a Pod in that phase.
	Running bool
	// Outdated is set if it may have pods of an earlier template, and its controller will leave them so.
	Outdated bool
	// Revision is the [RevisionHashLabel] of those pods of a StatefulSet that its spec stands for.
	Revision string
	// Repeated is a claim that one pod names in several volumes, if there is one.
	Repeated string

	// class is equal for workloads that are placed alike and last alike, and sorts the most lasting first.
	// As rivals they get one verdict, unless their labels single them out.
	class string
}

// Demand is the part of a workload that a verdict on it can turn on.
type Demand struct {
	// Pods has all its pods, whether they mount a claim or not. Only a TApp has several groups.
	Pods Footprint
	// Mounts has the pods on each of its claims. A claim that its spec names has none if no pod would run.
	Mounts map[string]Footprint
	// ClaimTemplates has those of the claims that a controller makes for one pod: POD-VOLUME or TEMPLATE-SET-ORDINAL.
	ClaimTemplates map[string]*claim.PersistentVolumeClaim
	Strategy
	// RunsMayOverlap is set if a CronJob may start a run before the last one has ended.
	RunsMayOverlap bool
}

// Footprint is the pods of one workload on one claim.
type Footprint []placement.Group

// Count returns their number.
func (f Footprint) Count() (n int) {
	for i := range f {
		n += f[i].Pods
	}
	return n
}

// Writes reports whether any of them mounts the claim for writing.
func (f Footprint) Writes() bool {
	return slices.ContainsFunc(f, func(g placement.Group) bool { return !g.ReadOnly })
}

func (f Footprint) selectedBy(s *placement.Selector) (selected []*placement.Group) {
	for i := range f {
		selected = append(selected, f[i].SelectedBy(s)...)
	}
	return selected
}

// Within reports whether f is the earlier footprint, or that one shrunk.
func (f Footprint) Within(earlier Footprint) bool {
	return slices.EqualFunc(f, earlier, func(now, then placement.Group) bool {
		grown := now.Pods > then.Pods
		startsToWrite := then.ReadOnly && !now.ReadOnly
		now.Pods, now.ReadOnly, now.Members = then.Pods, then.ReadOnly, then.Members
		return !grown && !startsToWrite && reflect.DeepEqual(now, then)
	})
}

// New reads an object of a guarded kind.
func New(kind string, o *Object) *Workload {
	meta := o.Meta()
	w := &Workload{
		Ref: Ref{kind, meta.Name}, UID: meta.UID, Generation: meta.Generation, Duration: Lasting,
		Labels: meta.Labels, Selector: o.Spec.podSelector(kind),
		Skip: meta.Annotations[SkipAnnotation] == "skip", Terminating: meta.DeletionTimestamp != "",
	}
	w.Replaces = strings.Fields(strings.ReplaceAll(meta.Annotations[ReplacesAnnotation], ",", " "))
	owner := meta.Controller()
	if _, guarded := KindOf(owner.APIVersion, owner.Kind); !guarded {
		w.OperatorOwned = owner.Controller
	} else if owner.Kind != CronJob || meta.Annotations[scheduledAnnotation] != "" {
		w.Parent = Ref{owner.Kind, owner.Name}
	}
	w.readPods(o)
	w.readStrategy(o)
	w.classify()
	return w
}

func (w *Workload) classify() {
	var reads []string
	for claim, pods := range w.Mounts {
		if !pods.Writes() {
			reads = append(reads, claim)
		}
	}
	slices.Sort(reads)
	w.class = fmt.Sprintln(slices.Index([]Duration{Lasting, Recurring, Finite}, w.Duration), w.Kind, w.Replaces, reads)
	for _, g := range w.Pods {
		w.class += fmt.Sprintln(g.Pods > 1, g.Host, g.HasNodeName, g.Affinity, g.AntiAffinity)
	}
}

// NamedClaims returns the claims that its spec names and that a pod would mount.
func (w *Workload) NamedClaims() (names []string) {
	for name, footprint := range w.Mounts {
		if footprint != nil && w.ClaimTemplates[name] == nil {
			names = append(names, name)
		}
	}
	return names
}

// SameDemand reports whether an update leaves the pods, their claims and the strategy as they were.
func (w *Workload) SameDemand(old *Workload) bool { return reflect.DeepEqual(w.Demand, old.Demand) }

// OneOff reports whether the workload's pods are placed once, with no rollout or next run to come.
func (w *Workload) OneOff() bool { return w.Kind == Pod || w.Kind == Job }

// ReplacedRefs returns the workloads that its [ReplacesAnnotation] names, without the malformed entries.
func (w *Workload) ReplacedRefs() (refs []Ref) {
	for _, entry := range w.Replaces {
		kindName, name, _ := strings.Cut(entry, "/")
		kind := KindNamed(kindName).Name
		if kind != "" && name != "" {
			refs = append(refs, Ref{kind, name})
		}
	}
	return refs
}

// RenamedWith reports whether two workloads are the two sides of a rename: the [ReplacesAnnotation] of either names the other.
func (w *Workload) RenamedWith(other *Workload) bool {
	namesOther := slices.ContainsFunc(w.ReplacedRefs(), func(ref Ref) bool { return ref == other.Ref || ref == other.Parent })
	return namesOther || slices.Contains(other.ReplacedRefs(), w.Ref)
}

// Orphan reports whether a controller could adopt the workload: it is a Pod or
// a ReplicaSet that has none, and is not being deleted.
func (w *Workload) Orphan() bool {
	owned := w.Parent != Ref{} || w.OperatorOwned
	adoptable := w.Kind == Pod || w.Kind == ReplicaSet
	return adoptable && !owned && !w.Terminating
}

func (w *Workload) adopts(child *Workload) bool {
	return child.Orphan() && !w.Terminating && w.selects(child)
}

// selects reports whether the child meets the rule by which the workload's controller finds its own.
func (w *Workload) selects(child *Workload) bool {
	if w.Selector == nil || !w.Selector.Matches(child.Labels) {
		return false
	}
	switch w.Kind {
	case Deployment, Rollout:
		// They adopt only ReplicaSets, and those select on the hash too.
		// The pod's ReplicaSet need not exist yet: a restore creates the pods first.
		return child.Kind == ReplicaSet || child.Labels[hashLabels[w.Kind]] != ""
	case StatefulSet:
		_, numbered := ordinal(w.Name+"-", child.Name)
		return child.Kind == Pod && numbered
	}
	return child.Kind == Pod
}

// SamePods reports whether two workloads stand for the same pods: they have one name, or one owns or adopts the other.
func (w *Workload) SamePods(other *Workload) bool {
	adoption := w.adopts(other) || other.adopts(w)
	return adoption || w.Ref == other.Ref || w.Ref == other.Parent
}

// ordinal reads the number that follows a prefix, as a controller writes it: no sign and no leading zero.
func ordinal(prefix, name string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(name, prefix))
	return n, err == nil && n >= 0 && name == prefix+strconv.Itoa(n)
}
