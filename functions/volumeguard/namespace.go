package volumeguard

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

// namespace indexes the workloads of one namespace by claim, so that a judgement
// costs as much as its claims have holders, whatever else is there.
type namespace struct {
	byRef map[ref]*workload
	// generations is keyed by UID.
	generations map[string]int64
	byClaim     map[string][]*workload
	// byPrefix has the StatefulSets under "TEMPLATE-SET".
	byPrefix map[string][]*workload
	// adopters has each workload under one label that its selector requires, or under none.
	adopters map[label][]*workload

	mu     sync.Mutex
	crowds map[string]*crowd
}

type label struct{ key, value string }

// holder is a group of pods on a claim, counted to the workload at the top of their family.
type holder struct {
	root     *workload
	group    *group
	duration duration
	// reservedFor is what remains of its life, if it is known only from a reservation.
	reservedFor time.Duration
}

// crowd is the holders of one claim, the most lasting first.
type crowd struct {
	holders []holder
	names   []string
	// attracted is set if any holder has a required pod affinity.
	attracted bool
}

func newNamespace(workloads []*workload) *namespace {
	n := &namespace{
		byRef: map[ref]*workload{}, generations: map[string]int64{}, byClaim: map[string][]*workload{},
		byPrefix: map[string][]*workload{}, adopters: map[label][]*workload{}, crowds: map[string]*crowd{},
	}
	for _, w := range workloads {
		n.byRef[w.ref] = w
		if w.uid != "" {
			n.generations[w.uid] = w.generation
		}
		for name := range w.uses {
			n.byClaim[name] = append(n.byClaim[name], w)
		}
		for _, name := range w.perPod.ephemeral {
			n.byClaim[name] = append(n.byClaim[name], w)
		}
		for _, prefix := range w.perPod.prefixes {
			n.byPrefix[prefix] = append(n.byPrefix[prefix], w)
		}
		if w.selector != nil {
			rarest := n.rarest(w.selector.MatchLabels)
			n.adopters[rarest] = append(n.adopters[rarest], w)
		}
	}
	return n
}

// rarest keeps the lists short where every selector has one label in common, as in a chart.
func (n *namespace) rarest(labels map[string]string) (best label) {
	for key, value := range labels {
		l := label{key, value}
		if best == (label{}) || cmp.Or(len(n.adopters[l])-len(n.adopters[best]), strings.Compare(key, best.key)) < 0 {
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
	consider := func(l label) {
		for _, w := range n.adopters[l] {
			if w.adopts(child) && (first == nil || w.String() < first.String()) {
				first = w
			}
		}
	}
	consider(label{})
	for key, value := range child.labels {
		consider(label{key, value})
	}
	return first
}

// root returns the top of a workload's family. A parent that is gone is
// returned as a workload that has a name and nothing else.
func (n *namespace) root(w *workload) *workload {
	const deepest = 8 // owner references can form a ring
	for range deepest {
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
	if c := n.crowds[claim]; c != nil {
		return c
	}
	c := &crowd{holders: n.holders(claim)}
	order := []duration{lasting, recurring, finite}
	slices.SortStableFunc(c.holders, func(a, b holder) int {
		return cmp.Or(slices.Index(order, a.duration)-slices.Index(order, b.duration),
			strings.Compare(a.root.kind, b.root.kind), strings.Compare(a.root.name, b.root.name))
	})
	for _, h := range c.holders {
		c.names, c.attracted = append(c.names, h.root.String()), c.attracted || h.group.Near != nil
	}
	c.names = slices.Clip(slices.Compact(c.names))
	n.crowds[claim] = c
	return c
}

func (n *namespace) holders(claim string) (holders []holder) {
	sets := n.setsOf(claim)
	for _, set := range sets {
		holders = append(holders, holder{root: set, group: &set.perPod.pod, duration: set.duration})
	}
	for _, w := range n.byClaim[claim] {
		root, groups := n.root(w), w.uses[claim]
		d := w.duration
		switch {
		case groups == nil: // an ephemeral volume, which goes with its pod
			groups = footprint{w.perPod.pod}
		case root == w:
		case root.uses[claim] != nil || slices.Contains(sets, root):
			continue
		default:
			d = finite // its parent no longer asks for the claim, so it is on its way out
		}
		for i := range groups {
			holders = append(holders, holder{root: root, group: &groups[i], duration: d})
		}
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
