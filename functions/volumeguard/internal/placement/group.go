// Package placement tells whether pods are sure to run on one node, by the
// scheduler's rules for pins, pod affinity and pod anti-affinity.
//
// A [Group] is the pods of one template. A [Comparison] follows affinity from pod
// to pod through a namespace, to set the pods of one workload beside those of the others.
package placement

import "slices"

// Generated goes before a workload's Kind/name to stand for a label value that a controller
// will make up for its pods, such as a pod-template-hash. No real value has this character.
const Generated = "*"

// Group is a number of pods of one template. Its JSON is part of the reservation format.
type Group struct {
	Pods int `json:"pods"`
	// ReadOnly says how the pods mount the claim in question.
	ReadOnly bool `json:"readOnly,omitzero"`
	// Host is the one node that the pods are pinned to, if any.
	Host string `json:"host,omitempty"`
	// EveryNode is set for a DaemonSet that is not pinned.
	EveryNode bool `json:"everyNode,omitzero"`
	// Labels include those that the controller adds.
	Labels map[string]string `json:"labels,omitempty"`
	// Affinity and AntiAffinity select the pods whose node these must, or must not, run on.
	Affinity     []Selector `json:"near,omitempty"`
	AntiAffinity []Selector `json:"away,omitempty"`

	// ID tells the group from all others in its namespace.
	ID string `json:"-"`
	// HasNodeName is set if the scheduler has placed the pods already, or never will.
	HasNodeName bool `json:"-"`
	// Members has a StatefulSet's pods one by one, with the labels that are theirs alone.
	Members []Group `json:"-"`
}

// SelectedBy returns the group if the selector matches it, or else the members that it matches.
func (g *Group) SelectedBy(s *Selector) (selected []*Group) {
	if g.Members == nil && s.Matches(g.Labels) {
		return []*Group{g}
	}
	for i := range g.Members {
		selected = append(selected, g.Members[i].SelectedBy(s)...)
	}
	return selected
}

// Placed reports whether the pods have a pin or pod affinity.
func (g Group) Placed() bool { return g.Host != "" || g.Affinity != nil }

// FollowOneMember reports whether all that keeps a StatefulSet's pods together is affinity to one of them.
func (g *Group) FollowOneMember() bool {
	followsOthers := slices.ContainsFunc(g.Affinity, func(s Selector) bool { return len(g.SelectedBy(&s)) != 1 })
	return len(g.Members) > 1 && g.Host == "" && !followsOthers
}

// Excludes reports whether pins or anti-affinity keep a new pod of the group off the node of the other's pods.
func (g *Group) Excludes(other *Group) bool {
	pinnedApart := g.Host != "" && other.Host != "" && g.Host != other.Host
	if g.EveryNode || pinnedApart {
		return true
	}
	repelled := other.MatchesAny(g.AntiAffinity) || g.MatchesAny(other.AntiAffinity)
	return repelled && !g.HasNodeName
}

// MatchesAny reports whether one of the selectors matches a pod of the group.
func (g *Group) MatchesAny(selectors []Selector) bool {
	return slices.ContainsFunc(selectors, func(s Selector) bool { return g.SelectedBy(&s) != nil })
}
