package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// Question asks what a cluster's own webhooks would do with one stored object.
type Question struct {
	Setup
	// Webhooks are those of admitfn that the cluster has registered, in the order in which it calls them.
	Webhooks []catalog.Webhook
	// User makes the requests that no controller makes.
	User     admission.User
	Resource Resource
	Object   jsontext.Value
}

// Call is what becomes of one request at one webhook. If neither Skip, Answers nor
// Err is set, the request was refused before the webhook's turn.
type Call struct {
	Webhook *catalog.Webhook
	Request admission.Request
	// OfPods marks the request for a workload's next pod.
	OfPods bool
	Skip   *Skip
	// Answers has two entries if the webhook was called again.
	Answers []Answer
	// Summary is what the function says in warn mode, where it puts its changes and denials into words.
	Summary []string
	// Err says why the result cannot be known.
	Err error
}

// Explain follows four requests through the webhooks: the object's creation, that of
// its next pod if it is a workload, an update that changes nothing, and its deletion.
func Explain(ctx context.Context, q Question) (calls []*Call, err error) {
	cluster := liveFacts(q.Cluster)
	registered, err := q.registered(cluster)
	if err != nil {
		return nil, err
	}
	object := decode(q.Object)
	var ns *namespace
	if q.Resource.Namespaced {
		if ns, err = cluster.namespace(ctx, object.at("metadata").text("namespace")); err != nil {
			return nil, fmt.Errorf("read the namespace and its LimitRanges: %w", err)
		}
	}

	create := creation(q.Resource, object, ns)
	update, remove := *create, *create
	update.request.Operation, update.request.User, update.old = admission.Update, q.User, create.raw
	remove.request.Operation, remove.request.User, remove.old, remove.raw = admission.Delete, q.User, create.raw, nil
	for _, w := range slices.Concat([]*write{create}, create.kind.podCreations(object, create.request.Name, ns), []*write{&update, &remove}) {
		if w.request.User.Username == "" {
			w.request.User = q.User
		}
		calls = append(calls, registered.follow(ctx, w)...)
	}
	return calls, nil
}

// registered puts the functions behind the cluster's webhooks. One whose route this command lacks gets none.
func (q Question) registered(cluster facts) (c chain, _ error) {
	functions, err := q.prepare()
	if err != nil {
		return nil, err
	}
	declared, err := newChain(functions, cluster)
	for _, live := range q.Webhooks {
		h := &hook{Webhook: live}
		for _, own := range declared {
			if own.Function == live.Function && own.Route == live.Route {
				h.fn = own.fn
			}
		}
		c = append(c, h)
	}
	return c, err
}

// follow sends one request through the chain. A function whose result cannot be known does not stop the others.
func (c chain) follow(ctx context.Context, w *write) (calls []*Call) {
	for i, h := range c {
		calls = append(calls, &Call{Webhook: &h.Webhook, Request: w.request, OfPods: w.ofWorkload})
		if !w.request.Matches(h.Rules) {
			calls[i].Skip = &Skip{Step: Rule} // also if a refusal comes first
		}
	}
	w.runPlugins(ctx)
	_ = c.admit(ctx, w, func(ctx context.Context, h *hook, w *write) error { // it has no error of its own
		calls[slices.Index(c, h)].make(ctx, h, w)
		return nil
	})
	return calls
}

// make decides by the live registration whether a write is sent, and records what comes of it.
func (call *Call) make(ctx context.Context, h *hook, w *write) {
	if skip, err := h.match(w); skip != nil || err != nil {
		if call.Answers == nil { // or else this is the second round
			call.Skip, call.Err = skip, err
		}
		return
	}
	if h.fn == nil {
		call.Err = errors.New("the API server would call it, but this command cannot run the route: use the command that was built with the function, and the --config that is deployed")
		return
	}
	warning, same := *h.fn, write{request: w.request, draft: draft{raw: w.json()}, old: w.old}
	warning.warnInstead(config.Enforce, config.Audit)
	if warning.start() == nil && same.call(ctx, &hook{h.Webhook, &warning}) == nil { // the real call reports any error
		for _, a := range same.answers {
			call.Summary = append(call.Summary, a.Warnings...)
		}
	}

	before := len(w.answers)
	w.missingFacts = nil
	call.Err = w.call(ctx, h)
	call.Answers = append(call.Answers, w.answers[before:]...)
	if call.Err == nil && call.Answers == nil { // it needed something that it was not lent
		call.Err = errors.New(strings.Join(w.missingFacts, "; "))
	}
}
