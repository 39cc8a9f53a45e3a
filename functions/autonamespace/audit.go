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

// verdict decides one event. It holds on to little, as a batch may have 50,000.
type verdict = func(context.Context) (admission.Decision, error)

func (a *auditTrigger) read(via admission.Delivery, body []byte) ([]admission.Event, error) {
	var events []admission.Event
	namespaces := map[string]*tried{}
	unreadable, err := audit.Read(via, body, func(r *audit.Refusal) {
		if reason := a.screenRefusal(r); reason != "" {
			events = append(events, admission.Event{Request: r.Request, Decide: pass(reason)})
			return
		}
		if namespaces[r.Namespace] == nil {
			namespaces[r.Namespace] = &tried{}
		}
		// An old event may still finish a namespace. Once that exists the client's requests
		// succeed, so the platform's retry of this very event is the only trigger to come.
		j := job{name: r.Namespace, user: r.User.Username, finishOnly: a.now().Sub(r.Time) > maxAge, settled: func() {}}
		events = append(events, admission.Event{Request: r.Request, Decide: a.once(j, namespaces[r.Namespace])})
	})
	if unreadable > 0 {
		// One line in the log stands for them all. A retry would find them no better.
		events = append(events, admission.Event{Decide: pass("unreadable-entries")})
	}
	return events, err
}

func pass(reason string) verdict {
	return func(context.Context) (admission.Decision, error) { return admission.Allow(reason), nil }
}

func (a *auditTrigger) once(j job, sofar *tried) verdict {
	return func(ctx context.Context) (admission.Decision, error) {
		if sofar.create || (j.finishOnly && sofar.finish) {
			return admission.Allow("repeated"), nil
		}
		sofar.create, sofar.finish = !j.finishOnly, true
		return a.plan(ctx, j)
	}
}

func (a *auditTrigger) screenRefusal(r *audit.Refusal) string {
	switch reason := a.screen(&r.Request); {
	case reason != "":
		return reason
	case r.DryRun:
		return "dry-run"
	case r.Unauthorized:
		return "unauthorized"
	case a.isOwn(r):
		return "own-request"
	}
	return ""
}

// isOwn recognises our write to a namespace that was deleted under us. The function
// is not told its own user name; a client that borrows our agent only opts itself out.
func (a *auditTrigger) isOwn(r *audit.Refusal) bool {
	agent, _, _ := strings.Cut(r.UserAgent, "/")
	return agent == manager && slices.ContainsFunc(a.Objects, func(m manifest) bool { return kube.Plural(m.Kind) == r.Resource.Resource })
}
