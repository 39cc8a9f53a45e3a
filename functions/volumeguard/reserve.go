package volumeguard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/admitfn/admitfn/shared/admission"
)

// maxAttempts ends the retries of a request that has no deadline.
const maxAttempts = 64

// reservation is the entries that one request has to write, by Lease.
type reservation struct {
	pending map[string][]entry
	written map[string][]entry
}

// grown returns the claims on which an allowed workload takes more than it had.
func (h *hearing) grown() (names []string) {
	for _, name := range h.exclusive {
		if h.old == nil || !h.subject.uses[name].within(h.old.uses[name]) {
			names = append(names, name)
		}
	}
	return names
}

// reserve records an allowed workload's claims. If a rival wrote first, the
// workload is judged again, so the decision may turn into a denial. After a
// failure the entries stay, as failurePolicy may still let the workload in.
func (h *hearing) reserve(ctx context.Context, v *verdict) (admission.Decision, error) {
	r := reservation{pending: map[string][]entry{}, written: map[string][]entry{}}
	expires := h.now().Add(life).UTC().Truncate(time.Millisecond)
	for _, claim := range h.grown() {
		name := leaseName(h.namespace, claim)
		r.pending[name] = append(r.pending[name], newEntry(h.namespace, claim, h.subject, expires))
	}
	for attempt := range maxAttempts {
		err := h.write(ctx, r, v)
		if err == nil {
			return v.decision, nil
		}
		if errors.Is(err, errContended) {
			err = pause(ctx, attempt)
		}
		if err == nil {
			v, err = h.hear(ctx)
		}
		if err != nil {
			return admission.Decision{}, fmt.Errorf("reserve the claims: %w", err)
		}
		if !v.takes {
			h.withdraw(ctx, r, v.ledger)
			return v.decision, nil
		}
	}
	return admission.Decision{}, fmt.Errorf("reserve the claims: gave up after %d attempts: %w", maxAttempts, errContended)
}

// write goes in the order of the Leases' names. Side by side, two rivals could each win one.
func (h *hearing) write(ctx context.Context, r reservation, v *verdict) error {
	for _, name := range slices.Sorted(maps.Keys(r.pending)) {
		l := v.ledger.leases[name]
		// Whoever reads the Lease without a fulfilled entry lists later still, and finds its object.
		l.entries = slices.DeleteFunc(l.entries, func(e entry) bool { return v.ledger.fulfilled(&e, v.listed) })
		l.entries = append(l.entries, r.pending[name]...)
		if err := l.write(ctx, h.client); err != nil {
			return err
		}
		r.written[name] = r.pending[name]
		delete(r.pending, name)
	}
	return nil
}

// withdraw tries once to remove what was written. It spends at most half of the
// time left, since the denial matters more: an entry that stays runs out by itself.
func (h *hearing) withdraw(ctx context.Context, r reservation, book *ledger) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	for name, written := range r.written {
		l, own := book.leases[name], written[0]
		l.entries = slices.DeleteFunc(l.entries, func(e entry) bool {
			return e.UID == own.UID && e.Namespace == own.Namespace && e.Kind == own.Kind && e.Name == own.Name && e.Expires.Equal(own.Expires)
		})
		_ = l.write(ctx, h.client)
	}
}
