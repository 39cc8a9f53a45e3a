package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// NamespaceNameLabel is the label in which the API server keeps a namespace's name.
const NamespaceNameLabel = "kubernetes.io/metadata.name"

// Selector is a Kubernetes label selector. It is matched here, as apimachinery's package would slow every cold start.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// Requirement is one expression of a selector.
type Requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

// Empty reports whether the selector asks for nothing, and so matches all labels.
func (s Selector) Empty() bool { return len(s.MatchLabels)+len(s.MatchExpressions) == 0 }

// Matches reports whether the labels meet every requirement.
func (s Selector) Matches(labels map[string]string) bool { return s.Unmet(labels) == "" }

// Unmet returns the first requirement that the labels do not meet, in kubectl's notation, or "".
func (s Selector) Unmet(labels map[string]string) string {
	for _, r := range s.Requirements() {
		if !r.matches(labels) {
			return r.String()
		}
	}
	return ""
}

// Requirements returns matchLabels and matchExpressions in one form.
func (s Selector) Requirements() []Requirement {
	if len(s.MatchLabels) == 0 {
		return s.MatchExpressions
	}
	var all []Requirement
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		all = append(all, Requirement{Key: key, Operator: "In", Values: []string{s.MatchLabels[key]}})
	}
	return append(all, s.MatchExpressions...)
}

func (r Requirement) matches(labels map[string]string) bool {
	value, exists := labels[r.Key]
	listed := exists && slices.Contains(r.Values, value)
	switch r.Operator {
	case "In":
		return listed
	case "NotIn":
		return !listed
	case "Exists":
		return exists
	}
	return !exists
}

// String gives the requirement in kubectl's notation.
func (r Requirement) String() string {
	switch {
	case r.Operator == "Exists":
		return r.Key
	case r.Operator == "DoesNotExist":
		return "!" + r.Key
	case r.Operator == "In" && len(r.Values) == 1:
		return r.Key + "=" + r.Values[0]
	}
	return r.Key + " " + strings.ToLower(r.Operator) + " (" + strings.Join(r.Values, ",") + ")"
}

func validateRequirement(at string, r Requirement) error {
	takesValues := r.Operator == "In" || r.Operator == "NotIn"
	return cmp.Or(
		required(at+".key", len(r.Key)),
		oneOf(at+".operator", r.Operator, []string{"In", "NotIn", "Exists", "DoesNotExist"}),
		refuseIf(takesValues != (len(r.Values) > 0), at+".values", "In and NotIn need values, and the other operators take none"),
	)
}

// NamespacesOf returns the selector of the namespaces for which a route is called.
func (c *Config) NamespacesOf(route Route) Selector {
	system := Requirement{Key: NamespaceNameLabel, Operator: "NotIn", Values: c.Declaration.ExcludedNamespaces}
	return Selector{
		MatchLabels:      c.NamespaceSelector.MatchLabels,
		MatchExpressions: slices.Concat([]Requirement{system}, route.NamespaceExpressions, c.NamespaceSelector.MatchExpressions),
	}
}

// namesOnly reports whether a selector of namespaces picks by name, and picks none but the given ones.
func (s Selector) namesOnly(namespaces []string) bool {
	other := func(name string) bool { return !slices.Contains(namespaces, name) }
	return slices.ContainsFunc(s.Requirements(), func(r Requirement) bool {
		byName := r.Key == NamespaceNameLabel && r.Operator == "In"
		return byName && !slices.ContainsFunc(r.Values, other)
	})
}
