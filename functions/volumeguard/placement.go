package volumeguard

import (
	"slices"

	"github.com/admitfn/admitfn/shared/config"
)

const (
	hostnameLabel  = "kubernetes.io/hostname"
	namespaceLabel = "kubernetes.io/metadata.name"
)

// placement is what the specs prove about where pods run, from best to worst.
type placement int

const (
	together placement = iota
	free
	apart
)

// group is a number of pods of one template. It is part of the reservation format.
type group struct {
	Pods     int  `json:"pods"`
	ReadOnly bool `json:"readOnly,omitzero"`
	// Host is the one node that the pods are pinned to, if any.
	Host      string            `json:"host,omitempty"`
	EveryNode bool              `json:"everyNode,omitzero"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Near and Away select the pods whose node these must, or must not, run on.
	Near []selector `json:"near,omitempty"`
	Away []selector `json:"away,omitempty"`
}

func newGroup(namespace string, t *template, pods int) group {
	g := group{Pods: pods, Labels: t.Metadata.Labels, Host: t.Spec.NodeName}
	if g.Host == "" {
		g.Host = t.Spec.NodeSelector[hostnameLabel]
	}
	if g.Host == "" {
		g.Host = t.Spec.Affinity.Node.Required.onlyHost(func(key string) bool { return key == hostnameLabel })
	}
	// Where a term turns on the namespace's labels, which are not read, the workload gets the benefit of the doubt.
	g.Near = t.Spec.Affinity.Pod.selectors(namespace, g.Labels, true)
	g.Away = t.Spec.Affinity.PodAnti.selectors(namespace, g.Labels, false)
	return g
}

// beside returns what two groups' own specs prove. What keeps pods apart comes
// first: if other rules also hold them together, one of them never runs.
func (g *group) beside(other *group) placement {
	pinned := g.Host != "" && other.Host != ""
	switch {
	case g.EveryNode || other.EveryNode || (pinned && g.Host != other.Host) || selects(g.Away, other) || selects(other.Away, g):
		return apart
	case pinned || selects(g.Near, other) || selects(other.Near, g):
		return together
	}
	return free
}

func selects(selectors []selector, g *group) bool {
	for i := range selectors {
		if selectors[i].matches(g.Labels) {
			return true
		}
	}
	return false
}

// onlyHost returns the node that every term names alone, or "".
func (s *nodeSelector) onlyHost(namesNode func(label string) bool) (host string) {
	for _, term := range s.Terms {
		named := onlyValue(term.MatchExpressions, namesNode)
		if named == "" {
			named = onlyValue(term.MatchFields, func(field string) bool { return field == "metadata.name" })
		}
		if named == "" || (host != "" && named != host) {
			return ""
		}
		host = named
	}
	return host
}

func onlyValue(requirements []config.Requirement, wanted func(key string) bool) string {
	for _, r := range requirements {
		if wanted(r.Key) && r.Operator == "In" && len(r.Values) == 1 {
			return r.Values[0]
		}
	}
	return ""
}

// selectors returns the terms that are about single nodes and reach into the namespace.
func (a podAffinity) selectors(namespace string, own map[string]string, inDoubt bool) (found []selector) {
	for _, term := range a.Required {
		if term.TopologyKey == hostnameLabel && term.LabelSelector != nil && term.reaches(namespace, inDoubt) {
			s := *term.LabelSelector
			s.MatchExpressions = slices.Concat(s.MatchExpressions, ownValues(term.MatchLabelKeys, "In", own), ownValues(term.MismatchLabelKeys, "NotIn", own))
			found = append(found, s)
		}
	}
	return found
}

func ownValues(keys []string, operator string, own map[string]string) (requirements []config.Requirement) {
	for _, key := range keys {
		if value, ok := own[key]; ok {
			requirements = append(requirements, config.Requirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
	return requirements
}

func (t *affinityTerm) reaches(namespace string, inDoubt bool) bool {
	s := t.NamespaceSelector
	switch {
	case slices.Contains(t.Namespaces, namespace):
		return true
	case s == nil:
		return len(t.Namespaces) == 0
	case !s.readsOnly(namespaceLabel):
		return inDoubt
	}
	return s.matches(map[string]string{namespaceLabel: namespace})
}

// selector is a label selector. Matching is done here because apimachinery's
// labels package brings a logger and compiles patterns at every cold start.
type selector config.Selector

func (s *selector) matches(labels map[string]string) bool {
	for key, want := range s.MatchLabels {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	for _, r := range s.MatchExpressions {
		value, present := labels[r.Key]
		if r.Operator == "In" || r.Operator == "NotIn" {
			present = present && slices.Contains(r.Values, value)
		}
		if present != (r.Operator == "In" || r.Operator == "Exists") {
			return false
		}
	}
	return true
}

func (s *selector) readsOnly(key string) bool {
	for other := range s.MatchLabels {
		if other != key {
			return false
		}
	}
	return !slices.ContainsFunc(s.MatchExpressions, func(r config.Requirement) bool { return r.Key != key })
}
