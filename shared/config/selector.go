package config

import (
	"fmt"
	"slices"
)

// Selector is a Kubernetes label selector.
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

func (s Selector) check(at string) error {
	for i, r := range s.MatchExpressions {
		at := fmt.Sprintf("%s.matchExpressions[%d]", at, i)
		if r.Key == "" {
			return fmt.Errorf("%s.key: is required", at)
		}
		if err := oneOf(at+".operator", r.Operator, []string{"In", "NotIn", "Exists", "DoesNotExist"}); err != nil {
			return err
		}
		if slices.Contains([]string{"In", "NotIn"}, r.Operator) != (len(r.Values) > 0) {
			return fmt.Errorf("%s.values: In and NotIn need values, and the other operators take none", at)
		}
	}
	return nil
}
