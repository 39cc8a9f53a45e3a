package volumeguard

import (
	"context"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission"
)

// Facts is what a [Survey] found out, and failed to, for one request.
type Facts struct {
	// Missing names, as Kind/name, each object that the verdict turns on and that
	// does not exist. The verdict is the one for a cluster that lacks them too.
	// "StorageClass/(default)" stands for the class of a claim that names none.
	Missing []string
	// Holders lists, as Kind/name, the workloads that hold each claim that was judged,
	// including the request's own if it is stored. The lists must not be changed.
	Holders map[string][]string
}

// Survey returns [Function] for a cluster that does not change, to judge many
// objects at a cost in proportion to their number. Each server made from it reads
// an object or lists a namespace only once, and neither reads nor writes reservations.
// observe, if not nil, is called before a review returns, on the same goroutine.
func Survey(observe func(*admission.Request, Facts)) admission.Function {
	return function(func(g *guard) {
		g.Reservations, g.observe = false, observe
		g.source = &remembered{source: g.source}
	})
}

func (h *hearing) facts() Facts {
	facts := Facts{Holders: map[string][]string{}}
	if h.missingTarget != "" {
		facts.Missing = append(facts.Missing, h.missingTarget)
	}
	for _, c := range h.claims {
		if missing := c.missing(); missing != "" {
			facts.Missing = append(facts.Missing, missing)
		}
		facts.Holders[c.name] = h.listed.crowd(c.name).names
	}
	slices.Sort(facts.Missing)
	facts.Missing = slices.Compact(facts.Missing)
	return facts
}

// remembered asks its source for each thing once.
type remembered struct {
	source     source
	objects    memo[jsontext.Value]
	namespaces memo[*namespace]
}

func (r *remembered) get(ctx context.Context, path string, into any) (bool, error) {
	raw, err := r.objects.load(path, func() (raw jsontext.Value, err error) {
		_, err = r.source.get(ctx, path, &raw)
		return raw, err
	})
	if err != nil || raw == nil {
		return false, err
	}
	return true, json.Unmarshal(raw, into, jsontext.AllowDuplicateNames(true))
}

func (r *remembered) namespace(ctx context.Context, name string) (*namespace, error) {
	return r.namespaces.load(name, func() (*namespace, error) { return r.source.namespace(ctx, name) })
}

// memo keeps values, but not errors.
type memo[T any] struct{ cells sync.Map }

type cell[T any] struct {
	sync.Mutex
	value T
	known bool
}

func (m *memo[T]) load(key string, fetch func() (T, error)) (_ T, err error) {
	stored, _ := m.cells.LoadOrStore(key, &cell[T]{})
	c := stored.(*cell[T])
	c.Lock()
	defer c.Unlock()
	if !c.known {
		c.value, err = fetch()
		c.known = err == nil
	}
	return c.value, err
}
