package workload

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/claim"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/placement"
)

// Holder is a group of pods on a claim.
type Holder struct {
	// Root is the top-level workload that owns or adopts the pods.
	Root     *Workload
	Group    *placement.Group
	Duration Duration
	// ReservedFor is what remains of its reservation's life, if it is known only from one.
	ReservedFor time.Duration
}

// Holders returns the stored holders of a claim, the most lasting workloads first.
func (n *Namespace) Holders(claim string) []Holder {
	return slices.Collect(n.Rivals(claim, nil, math.MaxInt))
}

// Rivals is like [Namespace.Holders], without the subject's own pods, and with no more than perClass workloads that are alike.
func (n *Namespace) Rivals(claim string, subject *Workload, perClass int) iter.Seq[Holder] {
	isRival := func(w, root *Workload) bool {
		describedByRoot := root != w && root.Mounts[claim] != nil
		isOwn := subject != nil && subject.SamePods(root)
		return !describedByRoot && !isOwn
	}
	return func(yield func(Holder) bool) {
		for w, root := range n.sample(link{mounts, claim}, perClass, isRival) {
			duration := w.Duration
			ephemeral := w.ClaimTemplates[claim] != nil
			kept := root.KeepsPods && root.Duration == Lasting && root.Pods != nil
			if root != w && !ephemeral && !kept {
				duration = Finite // its root no longer asks for the claim, so it is on its way out
			}
			for i := range w.Mounts[claim] {
				if !yield(Holder{Root: root, Group: &w.Mounts[claim][i], Duration: duration}) {
					return
				}
			}
		}
	}
}

// TemplateOf returns the template from which a controller makes this claim, or nil.
func (n *Namespace) TemplateOf(name string) *claim.PersistentVolumeClaim {
	for _, w := range n.linked[link{makes, name}] {
		return w.ClaimTemplates[name]
	}
	return nil
}

// Comparison sets a workload among the namespace's pods and the reserved ones, without those whose place it takes.
func (n *Namespace) Comparison(subject *Workload, reserved []Holder) placement.Comparison {
	c := placement.NewComparison(func(s *placement.Selector) (selected []*placement.Group) {
		isSelected := func(w, root *Workload) bool { return !subject.takesPlaceOf(root, s) && w.Pods.selectedBy(s) != nil }
		// Two workloads of a class are enough to show whether its pods share a node.
		for w, root := range n.sample(n.rarest(labelsPods, s), 2, isSelected) {
			for _, g := range w.Pods.selectedBy(s) {
				selected = append(selected, root.standIn(w, g))
			}
		}
		for _, h := range reserved {
			if !subject.takesPlaceOf(h.Root, s) {
				selected = append(selected, h.Group.SelectedBy(s)...)
			}
		}
		return selected
	})
	orphans := slices.DeleteFunc(n.selectedBy(subject.Selector), func(child *Workload) bool { return !subject.adopts(child) })
	for _, w := range slices.Concat(orphans, n.linked[link{replaces, subject.String()}]) {
		c.Stored = append(c.Stored, w.Pods...)
	}
	for _, ref := range append(subject.ReplacedRefs(), subject.Ref) {
		if stored := n.byRef[ref]; stored != nil {
			c.Stored = append(c.Stored, stored.Pods...)
		}
	}
	return c
}

// takesPlaceOf reports whether pods with affinity to the selector will follow w in place of the other workload.
func (w *Workload) takesPlaceOf(other *Workload, s *placement.Selector) bool {
	return w.SamePods(other) || (w.RenamedWith(other) && w.Pods.selectedBy(s) != nil)
}

// standIn returns the pods of w's spec that a child's group is made from, or else that group.
func (w *Workload) standIn(child *Workload, g *placement.Group) *placement.Group {
	if child == w || len(w.Pods) != 1 {
		return g
	}
	if w.Kind != StatefulSet {
		return &w.Pods[0]
	}
	for _, pod := range w.Pods[0].Members {
		if pod.ID == child.String() {
			return &pod
		}
	}
	return g
}
