package catalog

import (
	"slices"

	"github.com/admitfn/admitfn/shared/config"
)

// PauseCondition names the match condition, always false, that pauses a webhook or a policy.
const PauseCondition = "admitfn-paused"

// Webhook is the part of a route's registration that says which writes an API server sends to it.
type Webhook struct {
	Function, Route string `json:"-"`
	// Type is [config.Mutating] or [config.Validating].
	Type string `json:"-"`

	FailurePolicy      string                  `json:"failurePolicy"`
	ReinvocationPolicy string                  `json:"reinvocationPolicy,omitempty"`
	Rules              []config.Rule           `json:"rules"`
	NamespaceSelector  config.Selector         `json:"namespaceSelector,omitzero"`
	ObjectSelector     config.Selector         `json:"objectSelector,omitzero"`
	MatchConditions    []config.MatchCondition `json:"matchConditions,omitempty"`
}

// NewWebhook has the declaration's match conditions, but not those that come from the settings.
// bearer and the error are those of [config.Config.RegisteredFailurePolicy].
func NewWebhook(cfg *config.Config, route config.Route, bearer bool) (Webhook, error) {
	policy, err := cfg.RegisteredFailurePolicy(route, bearer)
	return Webhook{
		Function: cfg.Function, Route: route.Name, Type: route.Type,
		FailurePolicy: policy, ReinvocationPolicy: route.ReinvocationPolicy, Rules: route.Rules,
		NamespaceSelector: cfg.NamespacesOf(route), ObjectSelector: route.ObjectSelector, MatchConditions: route.MatchConditions,
	}, err
}

// IsPause reports whether a match condition is the one that "admitfn pause" adds.
func IsPause(c config.MatchCondition) bool {
	return c.Name == PauseCondition && c.Expression == "false"
}

// Paused reports whether "admitfn pause" has stopped the calls.
func (h *Webhook) Paused() bool { return slices.ContainsFunc(h.MatchConditions, IsPause) }
