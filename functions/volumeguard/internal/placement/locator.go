package placement

import "slices"

// location stands for one node, which is often not known by name. Exactly one
// field is set. Pods that have a location in common run on the same node.
type location struct {
	node string
	// pod is "wherever this single pod runs".
	pod string
	// term is "wherever the pods that require this term have gathered".
	term *term
}

// exists is false for a term whose followers can only wait, since it selects no pod.
func (at location) exists() bool { return at.term == nil || at.term.selectsPods }

func common(a, b []location) []location {
	return slices.DeleteFunc(slices.Clone(a), func(at location) bool { return !slices.Contains(b, at) })
}

// term is what is known of a required affinity term. Terms with equal selectors are one.
//
// A follower is a pod that requires the term. A leader is a pod that the term
// selects and that is no follower. The scheduler puts a follower beside any
// selected pod, so followers are sure of their node only if all leaders share one.
type term struct {
	selector *Selector
	// locations are those that every follower has.
	locations              []location
	selectsPods, hasLeader bool
	// pins are the nodes that followers are pinned to.
	pins []string
	// ring is the term's place in [Comparison.open], counted from 1, or that of the first
	// term of a ring that it belongs to. It is 0 once the locations are final.
	ring int
}

// locations returns where the group's pins and affinity put all its pods. A single pod that is free to run anywhere is its own location.
func (c *Comparison) locations(g *Group) (locations []location) {
	if g.Host != "" {
		locations = append(locations, location{node: g.Host})
	}
	for i := range g.Affinity {
		locations = append(locations, c.term(&g.Affinity[i]).locations...)
	}
	if locations == nil && g.Pods == 1 {
		return []location{{pod: g.ID}}
	}
	return locations
}

func (c *Comparison) term(s *Selector) *term {
	t := c.terms[s.text]
	if t == nil {
		t = &term{selector: s}
		c.terms[s.text] = t
		c.resolve(t)
	}
	return t
}

// resolve works out a term's locations. Terms can form a ring, in which each selects
// followers of the next. All their followers end up beside the same leaders, so
// the terms stay open until the first is done, and then get one result.
func (c *Comparison) resolve(t *term) {
	c.open = append(c.open, t)
	place := len(c.open)
	t.ring = place
	for _, g := range c.selected(t.selector) {
		t.selectsPods = true
		ring := c.ringOf(g)
		if ring == 0 {
			t.addLeader(c.locations(g))
			continue
		}
		t.ring = min(t.ring, ring)
		if g.Host != "" {
			t.pins = append(t.pins, g.Host)
		}
	}
	if t.ring == place {
		closeRing(c.open[place-1:])
		c.open = c.open[:place-1]
	}
}

// ringOf returns the first open term that the group follows, or 0 if it follows none and so is a leader.
func (c *Comparison) ringOf(g *Group) (ring int) {
	for i := range g.Affinity {
		open := c.term(&g.Affinity[i]).ring
		if ring == 0 || (0 < open && open < ring) {
			ring = open
		}
	}
	return ring
}

// addLeader keeps the locations that all leaders have.
func (t *term) addLeader(locations []location) {
	if t.hasLeader {
		locations = common(t.locations, locations)
	}
	t.hasLeader, t.locations = true, locations
}

func closeRing(ring []*term) {
	first := ring[0]
	for _, t := range ring[1:] {
		first.pins = append(first.pins, t.pins...)
		if t.hasLeader {
			first.addLeader(t.locations)
		}
	}
	if !first.hasLeader {
		// The scheduler lets the first pod that matches its own term go anywhere, and the others join it.
		first.locations = []location{{term: first}}
		if pins := slices.Compact(first.pins); len(pins) == 1 {
			first.locations = append(first.locations, location{node: pins[0]})
		}
	}
	for _, t := range ring {
		t.locations, t.ring = first.locations, 0
	}
}

func (t *term) followedBy(g *Group) bool {
	return slices.ContainsFunc(g.Affinity, func(s Selector) bool { return s.text == t.selector.text })
}
