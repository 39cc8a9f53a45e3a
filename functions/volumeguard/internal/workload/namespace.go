package workload

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/placement"
)

// maxOwnerDepth bounds a walk along owner references, which can form a ring.
const maxOwnerDepth = 8

// Namespace indexes the workloads of one namespace, so that the cost of a verdict does not grow with their number.
type Namespace struct {
	byRef map[Ref]*Workload
	// linked has the workloads under each link, in the order of [byClass], and links the links of each workload.
	linked map[link][]*Workload
	links  map[Ref][]link
}

// link is what a workload has to do with a claim, a label or another workload.
type link struct {
	relation relation
	name     string
}

type relation int

const (
	mounts     relation = iota // a claim
	leaves                     // a claim that its pods may still have; with no name, any claim
	makes                      // a claim, from a template
	runsOn                     // a claim, for a running Pod
	childOf                    // Kind/name
	replaces                   // Kind/name
	carries                    // key=value, for a Pod or a ReplicaSet; with no name, any label
	labelsPods                 // likewise
	selects                    // likewise
)

// NewNamespace indexes workloads.
func NewNamespace(workloads []*Workload) *Namespace {
	n := &Namespace{byRef: map[Ref]*Workload{}, linked: map[link][]*Workload{}, links: map[Ref][]link{}}
	for _, w := range slices.SortedFunc(slices.Values(workloads), byClass) {
		n.Put(w)
	}
	return n
}

func byClass(a, b *Workload) int {
	return cmp.Or(strings.Compare(a.class, b.class), strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
}

// Get returns a workload, or nil.
func (n *Namespace) Get(ref Ref) *Workload { return n.byRef[ref] }

// Put adds a workload, or replaces the one of its kind and name.
func (n *Namespace) Put(w *Workload) {
	for _, l := range n.links[w.Ref] {
		if i, found := slices.BinarySearchFunc(n.linked[l], n.byRef[w.Ref], byClass); found {
			n.linked[l] = slices.Delete(n.linked[l], i, i+1)
		}
	}
	n.byRef[w.Ref], n.links[w.Ref] = w, n.linksOf(w)
	for _, l := range n.links[w.Ref] {
		if i, found := slices.BinarySearchFunc(n.linked[l], w, byClass); !found {
			n.linked[l] = slices.Insert(n.linked[l], i, w)
		}
	}
}

func (n *Namespace) linksOf(w *Workload) (links []link) {
	add := func(r relation, name string, holds bool) {
		if holds {
			links = append(links, link{r, name})
		}
	}
	for claim, pods := range w.Mounts {
		add(mounts, claim, pods != nil)
		add(leaves, claim, pods == nil)
		add(makes, claim, w.ClaimTemplates[claim] != nil)
		add(runsOn, claim, w.Running && !w.Terminating)
	}
	add(leaves, "", w.Outdated)
	add(childOf, w.Parent.String(), w.Parent != Ref{})
	for _, ref := range w.ReplacedRefs() {
		add(replaces, ref.String(), true)
	}
	for _, g := range w.Pods {
		links = append(links, labelLinks(labelsPods, g.Labels)...)
		for _, pod := range g.Members {
			links = append(links, labelLinks(labelsPods, pod.Labels)...)
		}
	}
	if w.Kind == Pod || w.Kind == ReplicaSet {
		links = append(links, labelLinks(carries, w.Labels)...)
	}
	if w.Selector != nil {
		links = append(links, n.rarest(selects, w.Selector))
	}
	return links
}

func labelLinks(r relation, labels map[string]string) []link {
	links := []link{{r, ""}}
	for key, value := range labels {
		links = append(links, link{r, key + "=" + value})
	}
	return links
}

// rarest returns the required label that has the fewest workloads. In a chart, all selectors have some labels in common.
func (n *Namespace) rarest(r relation, s *placement.Selector) link {
	best := link{r, ""}
	for _, required := range s.Requirements {
		if !placement.RequiresOneValue(required) {
			continue
		}
		if l := (link{r, required.String()}); best.name == "" || len(n.linked[l]) < len(n.linked[best]) {
			best = l
		}
	}
	return best
}

// sample yields the wanted workloads under a link, each with its root. It leaves a class after enough of its top-level ones.
func (n *Namespace) sample(l link, enough int, wanted func(w, root *Workload) bool) iter.Seq2[*Workload, *Workload] {
	return func(yield func(w, root *Workload) bool) {
		class, taken := "", 0
		for rest := n.linked[l]; len(rest) > 0; rest = rest[1:] {
			w, root := rest[0], n.root(rest[0])
			if !wanted(w, root) {
				continue
			}
			if !yield(w, root) {
				return
			}
			if w.class != class {
				class, taken = w.class, 0
			}
			if root == w {
				taken++
			}
			if taken == enough {
				rest = rest[sort.Search(len(rest), func(i int) bool { return rest[i].class != class })-1:]
			}
		}
	}
}

// selectedBy returns the Pods and ReplicaSets that a selector, which may be nil, matches.
func (n *Namespace) selectedBy(s *placement.Selector) []*Workload {
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.linked[n.rarest(carries, s)]), func(w *Workload) bool { return !s.Matches(w.Labels) })
}

// Adopter returns the workload that would adopt an orphan, or nil. Of several it is always the same one.
func (n *Namespace) Adopter(child *Workload) (first *Workload) {
	if !child.Orphan() {
		return nil
	}
	for _, l := range labelLinks(selects, child.Labels) {
		for _, w := range n.linked[l] {
			earlier := first == nil || w.String() < first.String()
			if earlier && w.adopts(child) {
				first = w
			}
		}
	}
	return first
}

// root returns the top-level workload that owns or adopts w, or w itself.
func (n *Namespace) root(w *Workload) *Workload {
	for range maxOwnerDepth {
		parent := n.parent(w)
		if parent == nil {
			break
		}
		w = parent
	}
	return w
}

// parent returns an owner that is gone as a workload that has no pods.
func (n *Namespace) parent(child *Workload) *Workload {
	owner := n.byRef[child.Parent]
	switch {
	case child.Parent == Ref{}:
		return n.Adopter(child)
	case child.Parent.Kind == Rollout && (owner == nil || len(owner.Mounts) == 0):
		return nil // the Rollout cannot be read, or has its template elsewhere, so its ReplicaSets speak for it
	case owner != nil:
		return owner
	}
	// The ReplicaSet between a pod and its Deployment, DEPLOYMENT-HASH, is not listed.
	owner = n.byRef[Ref{Deployment, strings.TrimSuffix(child.Parent.Name, "-"+child.Labels[TemplateHashLabel])}]
	if owner != nil && owner.selects(child) {
		return owner
	}
	return &Workload{Ref: child.Parent, OperatorOwned: true, Duration: Finite}
}
