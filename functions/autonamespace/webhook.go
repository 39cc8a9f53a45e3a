package autonamespace

import (
	"context"
	"sync"
	"time"

	"github.com/admitfn/admitfn/shared/admission"
)

// memory is how long a namespace is taken to exist. It spares a read for each object
// of one apply, and is about the least time that a cluster takes to delete a namespace.
const memory = 5 * time.Second

// webhookTrigger provisions while the API server holds the first request.
type webhookTrigger struct {
	*provisioner
	now func() time.Time

	mu sync.Mutex
	// known is dropped whole when it grows old, which also bounds its size.
	known map[string]bool
	since time.Time
}

func (w *webhookTrigger) admit(ctx context.Context, req *admission.Request, _, _ *admission.Object) (admission.Decision, error) {
	if isChatter(req.Resource) {
		return admission.Allow("not-handled"), nil
	}
	if reason := w.screen(req); reason != "" {
		return admission.Allow(reason), nil
	}
	if w.knows(req.Namespace) {
		return admission.Allow("exists"), nil
	}
	return w.plan(ctx, job{name: req.Namespace, user: req.User.Username, settled: func() { w.remember(req.Namespace) }})
}

// isChatter repeats a match condition, for callers that evaluate none.
func isChatter(r admission.Resource) bool {
	return (r.Group == "coordination.k8s.io" && r.Resource == "leases") ||
		(r.Group == "authorization.k8s.io" && r.Resource == "localsubjectaccessreviews")
}

func (w *webhookTrigger) knows(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current()[name]
}

func (w *webhookTrigger) remember(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current()[name] = true
}

func (w *webhookTrigger) current() map[string]bool {
	if now := w.now(); w.known == nil || now.Sub(w.since).Abs() >= memory {
		w.known, w.since = map[string]bool{}, now
	}
	return w.known
}
