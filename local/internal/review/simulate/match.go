package simulate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/admitfn/admitfn/shared/admission/matchcondition"
)

// Step is one of the tests that an API server makes before it calls a webhook.
type Step string

// The steps, in the order in which they are made.
const (
	Rule              Step = "rule"
	Paused            Step = "paused"
	NamespaceSelector Step = "namespace-selector"
	ObjectSelector    Step = "object-selector"
	MatchCondition    Step = "match-condition"
)

// Skip says why a request is not sent to a webhook.
type Skip struct {
	Step Step
	// Name is that of the match condition.
	Name string
	// Test is the selector's requirement that is not met, or the condition's expression.
	Test string
	// Failure is set if the condition raised an error. The failurePolicy then decides on the request.
	Failure error
}

// match returns nil if an API server would send the write to the webhook. The error
// is for a condition that cannot be evaluated here, when no other step decides.
func (h *hook) match(w *write) (*Skip, error) {
	switch {
	case !w.request.Matches(h.Rules):
		return &Skip{Step: Rule}, nil
	case h.Paused():
		return &Skip{Step: Paused}, nil
	}
	ns := w.namespace
	if w.kind == namespaceKind { // it is tested against itself
		ns = newNamespace(w.request.Name, w.versions()[0])
	}
	if ns != nil { // every selector lets any other cluster-wide object through
		if unmet := h.NamespaceSelector.Unmet(ns.labels); unmet != "" {
			return &Skip{Step: NamespaceSelector, Test: unmet}, nil
		}
	}
	if unmet := h.unmetByObjects(w); unmet != "" {
		return &Skip{Step: ObjectSelector, Test: unmet}, nil
	}
	return h.matchConditions(w)
}

// versions returns those that there are of the new and the old object.
func (w *write) versions() []tree {
	return slices.DeleteFunc([]tree{w.read(), decode(w.old)}, func(object tree) bool { return object == nil })
}

// unmetByObjects is empty if either the new or the old object meets the objectSelector.
func (h *hook) unmetByObjects(w *write) (unmet string) {
	if h.ObjectSelector.Empty() {
		return ""
	}
	for _, object := range w.versions() {
		unmet = h.ObjectSelector.Unmet(object.at("metadata", "labels").texts())
		if unmet == "" {
			break
		}
	}
	return unmet
}

// matchConditions lets a false condition win over one that fails, as an API server does.
func (h *hook) matchConditions(w *write) (failed *Skip, unknown error) {
	if len(h.MatchConditions) == 0 {
		return nil, nil
	}
	request := w.request
	request.DryRun = false // only the function is told that it is one
	variables, err := matchcondition.For(request, w.kind.name, w.json(), w.old)
	if err != nil {
		return nil, err
	}
	for _, condition := range h.MatchConditions {
		skip := &Skip{Step: MatchCondition, Name: condition.Name, Test: condition.Expression}
		switch holds, err := variables.Evaluate(condition.Expression); {
		case errors.Is(err, matchcondition.ErrUnsupported), errors.Is(err, matchcondition.ErrSyntax):
			unknown = fmt.Errorf("the match condition %s %w", condition.Name, err)
		case err != nil:
			skip.Failure, failed = err, skip
		case !holds:
			return skip, nil
		}
	}
	if failed != nil {
		return failed, nil
	}
	return nil, unknown
}
