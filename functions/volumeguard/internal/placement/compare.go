package placement

import "slices"

// Relation is what the specs prove about where two pods run, from best to worst.
type Relation int

const (
	// Together pods are sure to run on one node.
	Together Relation = iota
	// Waiting pods require affinity to the same pods, and there are none yet.
	// They will be together if those come to run on one node.
	Waiting
	// Free pods may run on one node or on several.
	Free
	// Apart pods cannot run on one node.
	Apart
)

// Comparison places the pods of one workload, the subject, beside each other and beside other workloads' pods.
type Comparison struct {
	// Subject is all of the subject's pods. Stored is those that it takes the place of: the
	// pods of its stored version, the orphans that it adopts, and the other side of a rename.
	Subject, Stored []Group
	// NodeLocal is set if the volume draws all its pods to one node.
	NodeLocal bool

	selected func(*Selector) []*Group
	terms    map[string]*term
	// open has the terms that are being resolved, outermost first.
	open []*term
}

// NewComparison takes a function that returns the namespace's other pods that a selector matches.
func NewComparison(selected func(*Selector) []*Group) Comparison {
	return Comparison{selected: selected, terms: map[string]*term{}}
}

// ownLocations leaves out the affinity of a subject's pod with a nodeName, which the scheduler never sees.
func (c *Comparison) ownLocations(own *Group) []location {
	if own.HasNodeName {
		return []location{{node: own.Host}}
	}
	return c.locations(own)
}

// Among relates two of the subject's groups, or with a == b the pods of one.
func (c *Comparison) Among(a, b *Group) Relation {
	return min(c.relate(a, b, c.ownLocations(b)), c.relate(b, a, c.ownLocations(a)))
}

// Between relates a group of the subject to another workload's.
func (c *Comparison) Between(own, other *Group) Relation {
	return c.relate(own, other, c.locations(other))
}

// WithSuccessor relates a group's pods to those of the subject's next revision or run.
func (c *Comparison) WithSuccessor(own *Group) Relation {
	// An old and a new pod are like two replicas, but for the terms that select only their own revision or run.
	both := *own
	both.Pods = 2
	both.Affinity = slices.DeleteFunc(slices.Clone(own.Affinity), Selector.UsesGeneratedValue)
	both.AntiAffinity = slices.DeleteFunc(slices.Clone(own.AntiAffinity), Selector.UsesGeneratedValue)
	return c.Among(&both, &both)
}

func (c *Comparison) relate(own, other *Group, theirs []location) Relation {
	// If other rules also hold such pods together, one of them never runs.
	if other.EveryNode || own.Excludes(other) {
		return Apart
	}
	if c.NodeLocal {
		return Together
	}
	ours, best := c.ownLocations(own), Free
	for _, at := range theirs {
		shared := slices.Contains(ours, at)
		joined := at.term != nil && c.isJoined(own, at.term, other)
		if joined || (shared && at.exists()) {
			return Together
		}
		if shared {
			best = Waiting
		}
	}
	return best
}

// isJoined reports whether a follower of a term that selects no other leader will join the subject's group.
func (c *Comparison) isJoined(own *Group, t *term, follower *Group) bool {
	// A follower that has a node, or has found pods to join, stays where it is. It is beside the
	// subject only if it has joined the subject's stored pods, and the subject keeps any affinity that led them there.
	joined := func(stored Group) bool {
		dropsAffinity := t.followedBy(&stored) && !t.followedBy(own)
		return stored.SelectedBy(t.selector) != nil && !dropsAffinity
	}
	settled := t.selectsPods || follower.HasNodeName
	if settled && !slices.ContainsFunc(c.Stored, joined) {
		return false
	}

	ours, found := c.ownLocations(own), false
	for i := range c.Subject {
		for _, selected := range c.Subject[i].SelectedBy(t.selector) {
			if selected.ID != own.ID && len(common(ours, c.ownLocations(selected))) == 0 {
				return false
			}
			found = true
		}
	}
	return found
}
