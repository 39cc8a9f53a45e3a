package autonamespace

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/admitfn/admitfn/functions/autonamespace/internal/audit"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// maxAge keeps a late delivery from bringing back a namespace that someone has deleted since.
const maxAge = 5 * time.Minute

// auditTrigger provisions after the API server has refused the first request.
type auditTrigger struct {
	*provisioner
	now func() time.Time
}

// tried is what a batch has attempted for one namespace. Once is enough: if that
// fails, the whole batch comes again. It lasts no longer than the batch, since a
// later refusal is news that the namespace has gone.
type tried struct{ create, finish bool }

func (a *auditTrigger) read(via admission.Delivery, body []byte) ([]admission.Event, error) {
	var events []admission.Event
	namespaces := map[string]*tried{}
	unreadable, err := audit.Read(via, body, func(r *audit.Refusal) {
		sofar := namespaces[r.Namespace]
		if sofar == nil {
			sofar = &tried{}
			namespaces[r.Namespace] = sofar
		}
		events = append(events, admission.Event{
			Request: r.Request,
			Decide:  func(ctx context.Context) (admission.Decision, error) { return a.decide(ctx, r, sofar) },
		})
	})
	if unreadable > 0 {
		// One line in the log stands for them all. A retry would find them no better.
		events = append(events, admission.Event{
			Decide: func(context.Context) (admission.Decision, error) { return admission.Allow("unreadable-entries"), nil },
		})
	}
	return events, err
}

func (a *auditTrigger) decide(ctx context.Context, r *audit.Refusal, sofar *tried) (admission.Decision, error) {
	if reason := a.screen(&r.Request); reason != "" {
		return admission.Allow(reason), nil
	}
	old := a.now().Sub(r.Time) > maxAge
	switch {
	case r.DryRun:
		return admission.Allow("dry-run"), nil
	case r.Unauthorized:
		return admission.Allow("unauthorized"), nil
	case a.isOwn(r):
		return admission.Allow("own-request"), nil
	case sofar.create || (old && sofar.finish):
		return admission.Allow("repeated"), nil
	}
	sofar.create, sofar.finish = !old, true
	// An old event may still finish a namespace. Once that exists the client's requests
	// succeed, so the platform's retry of this very event is the only trigger to come.
	return a.plan(ctx, job{name: r.Namespace, user: r.User.Username, finishOnly: old, settled: func() {}})
}

// isOwn recognises our write to a namespace that was deleted under us. The function
// is not told its own user name; a client that borrows our agent only opts itself out.
func (a *auditTrigger) isOwn(r *audit.Refusal) bool {
	agent, _, _ := strings.Cut(r.UserAgent, "/")
	return agent == manager && slices.ContainsFunc(a.Objects, func(m manifest) bool { return kube.Plural(m.Kind) == r.Resource.Resource })
}
