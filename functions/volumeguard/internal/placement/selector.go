package placement

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/shared/config"
)

// Selector is a label selector, prepared for being matched and compared many times.
type Selector struct {
	config.Selector
	// Requirements has matchLabels and matchExpressions in one form.
	Requirements []config.Requirement `json:"-"`
	text         string
}

// NewSelector prepares one.
func NewSelector(given config.Selector) Selector {
	s := Selector{Selector: given, Requirements: slices.Clone(given.Requirements())}
	slices.SortFunc(s.Requirements, func(a, b config.Requirement) int { return strings.Compare(a.String(), b.String()) })
	var parts []string
	for _, r := range s.Requirements {
		parts = append(parts, r.String())
	}
	s.text = strings.Join(slices.Compact(parts), ",")
	return s
}

// UnmarshalJSON prepares what it reads.
func (s *Selector) UnmarshalJSON(raw []byte) error {
	err := json.Unmarshal(raw, &s.Selector)
	*s = NewSelector(s.Selector)
	return err
}

// String returns the selector as a list request's labelSelector.
func (s Selector) String() string { return s.text }

// Matches reports whether the labels meet every requirement.
func (s *Selector) Matches(labels map[string]string) bool {
	return config.Selector{MatchExpressions: s.Requirements}.Matches(labels)
}

// RequiresOneValue reports whether only one value of its label meets a requirement.
func RequiresOneValue(r config.Requirement) bool { return r.Operator == "In" && len(r.Values) == 1 }

// UsesGeneratedValue reports whether matchLabelKeys or mismatchLabelKeys has put
// a [Generated] value into the selector. It then differs in each revision or run.
func (s Selector) UsesGeneratedValue() bool { return strings.Contains(s.text, Generated) }
