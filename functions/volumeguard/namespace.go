package volumeguard

import (
	"iter"
	"slices"
	"strings"
	"sync"
)

// deepestFamily bounds the walks along owner references, which can form a ring.
const deepestFamily = 8

// namespace indexes the workloads of one namespace by claim, so that a judgement
// costs as much as its claims have holders, whatever else is there.
type namespace struct {
	byRef map[ref]*workload
	// generations is keyed by UID.
	generations map[string]int64
	byClaim     index[string]
	// byPrefix has the StatefulSets under "TEMPLATE-SET".
	byPrefix index[string]
	children index[ref]
	// orphans has ownerless workloads under each of their labels, and adopters has
	// the workloads with a selector under one label that it requires.
	orphans, adopters index[label]

	mu     sync.Mutex
	crowds map[string]*crowd
}

type label struct{ key, value string }

func newNamespace(workloads []*workload) *namespace {
	n := &namespace{
		byRef: map[ref]*workload{}, generations: map[string]int64{}, byClaim: index[string]{}, byPrefix: index[string]{},
		children: index[ref]{}, orphans: index[label]{}, adopters: index[label]{}, crowds: map[string]*crowd{},
	}
	for _, w := range workloads {
		n.enter(w)
	}
	return n
}

type index[K comparable] map[K][]*workload

// set adds a workload under a key, or removes it.
func (x index[K]) set(key K, w *workload, present bool) {
	if present {
		x[key] = append(x[key], w)
	} else if i := slices.Index(x[key], w); i >= 0 {
		x[key] = slices.Delete(x[key], i, i+1)
	}
}

func (n *namespace) enter(w *workload) {
	n.byRef[w.ref] = w
	if w.uid != "" {
		n.generations[w.uid] = w.generation
	}
	n.file(w, true)
	if w.selector != nil {
		n.adopters.set(rarest(n.adopters, w.selector), w, true)
	}
}

func (n *namespace) leave(w *workload) {
	n.file(w, false)
	if w.selector != nil {
		for l := range labelsAndNone(w.selector.MatchLabels) {
			n.adopters.set(l, w, false)
		}
	}
}

func (n *namespace) file(w *workload, present bool) {
	for _, claim := range w.claims() {
		n.byClaim.set(claim, w, present)
	}
	for _, prefix := range w.perPod.prefixes {
		n.byPrefix.set(prefix, w, present)
	}
	if w.parent != (ref{}) {
		n.children.set(w.parent, w, present)
	} else if w.ownerless() {
		for l := range labelsAndNone(w.labels) {
			n.orphans.set(l, w, present)
		}
	}
}

// put adds a workload or replaces the one of its name. It must not run during a
// judgement. Crowds are mended in place, unless the change moves others to another family.
func (n *namespace) put(w *workload) {
	if old := n.byRef[w.ref]; old != nil {
		n.forgetCrowdsBelow(old, deepestFamily)
		for _, claim := range old.claims() {
			if c := n.crowds[claim]; c != nil && n.root(old) == old {
				c.remove(old)
			} else {
				delete(n.crowds, claim)
			}
		}
		n.leave(old)
	}
	n.enter(w)
	n.forgetCrowdsBelow(w, deepestFamily)
	for _, claim := range w.claims() {
		if c := n.crowds[claim]; c != nil {
			c.insert(n.holdings(w, claim, c.sets))
		}
	}
}

func (n *namespace) forgetCrowdsBelow(w *workload, depth int) {
	if depth == 0 {
		return
	}
	below := slices.Clip(n.children[w.ref])
	if w.selector != nil {
		for _, orphan := range n.orphans[rarest(n.orphans, w.selector)] {
			if w.adopts(orphan) {
				below = append(below, orphan)
			}
		}
	}
	for _, child := range below {
		for _, claim := range child.claims() {
			delete(n.crowds, claim)
		}
		n.forgetCrowdsBelow(child, depth-1)
	}
}

// labelsAndNone yields the zero label, under which selectors that require no label meet everything, and then each label.
func labelsAndNone(labels map[string]string) iter.Seq[label] {
	return func(yield func(label) bool) {
		more := yield(label{})
		for key, value := range labels {
			more = more && yield(label{key, value})
		}
	}
}

// rarest returns the label that a selector requires with the shortest list: in a chart, every selector has some in common.
func rarest(x index[label], s *selector) (best label) {
	for key, value := range s.MatchLabels {
		if l := (label{key, value}); best == (label{}) || len(x[l]) < len(x[best]) {
			best = l
		}
	}
	return best
}

// adopter returns the workload that would adopt an ownerless one, or nil. Of
// several it takes the first by kind and name, so that the answer is always the same.
func (n *namespace) adopter(child *workload) (first *workload) {
	if !child.ownerless() {
		return nil
	}
	for l := range labelsAndNone(child.labels) {
		for _, w := range n.adopters[l] {
			if w.adopts(child) && (first == nil || w.String() < first.String()) {
				first = w
			}
		}
	}
	return first
}

// root returns the top of a workload's family. A parent that is gone is
// returned as a workload that holds nothing and that nothing adopts.
func (n *namespace) root(w *workload) *workload {
	for range deepestFamily {
		parent := n.adopter(w)
		if w.parent != (ref{}) {
			if parent = n.byRef[w.parent]; parent == nil {
				return &workload{ref: w.parent, operated: true, duration: finite}
			}
		}
		if parent == nil {
			break
		}
		w = parent
	}
	return w
}

// crowd returns who holds a claim.
func (n *namespace) crowd(claim string) *crowd {
	n.mu.Lock()
	defer n.mu.Unlock()
	sets := n.setsOf(claim)
	if c := n.crowds[claim]; c != nil && slices.Equal(c.sets, sets) {
		return c
	}
	var holders []holder
	for _, set := range sets {
		holders = append(holders, holder{root: set, group: &set.perPod.pod, duration: set.duration})
	}
	for _, w := range n.byClaim[claim] {
		holders = append(holders, n.holdings(w, claim, sets)...)
	}
	n.crowds[claim] = newCrowd(holders, sets)
	return n.crowds[claim]
}

// holdings returns what a workload adds to the holders of a claim: nothing, if its root stands for it.
func (n *namespace) holdings(w *workload, claim string, sets []*workload) (holders []holder) {
	root, groups, d := n.root(w), w.uses[claim], w.duration
	switch {
	case groups == nil: // an ephemeral volume, which goes with its pod
		groups = footprint{w.perPod.pod}
	case root == w:
	case root.uses[claim] != nil || slices.Contains(sets, root):
		return nil
	default:
		d = finite // its parent no longer asks for the claim, so it is on its way out
	}
	for i := range groups {
		holders = append(holders, holder{root: root, group: &groups[i], duration: d})
	}
	return holders
}

// setsOf returns the StatefulSets that make a claim of this name for one of their pods.
func (n *namespace) setsOf(claim string) (sets []*workload) {
	cut := strings.LastIndexByte(claim, '-')
	if i, ok := ordinal(claim[cut+1:]); ok && cut > 0 {
		for _, set := range n.byPrefix[claim[:cut]] {
			if i >= set.perPod.first && i-set.perPod.first < set.perPod.count {
				sets = append(sets, set)
			}
		}
	}
	return sets
}
