package volumeguard

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// Facts is what a [Survey] found out, and failed to, for one request.
type Facts struct {
	// Missing names, as Kind/name, each object that the verdict turns on and that
	// does not exist. The verdict is the one for a cluster that lacks them too.
	// "StorageClass/(default)" stands for the class of a claim that names none.
	Missing []string
	// Holders lists, as Kind/name and sorted, the workloads that hold each claim that
	// was judged, including the request's own if it is stored. The lists belong to the
	// survey: do not change them, and copy what is needed after the next call of stored.
	Holders map[string][]string
}

// Survey returns [Function] for one server that judges many objects, at a cost in
// proportion to their number. It reads an object or lists a namespace only once, and
// neither reads nor writes reservations. observe, if not nil, is called before a
// review returns, on the same goroutine.
//
// The cluster is taken not to change, except as stored is told: pass it each object,
// of any kind and as JSON, that the cluster has gained or replaced, but not during a review.
func Survey(observe func(*admission.Request, Facts)) (fn admission.Function, stored func(object []byte) error) {
	memory := &remembered{}
	return function(func(g *guard) {
		if g.client != nil {
			memory.source = g.source
		}
		g.Reservations, g.observe, g.source = false, observe, memory
	}), memory.stored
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

func (r *remembered) stored(raw []byte) error {
	var head struct {
		admission.Object
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	if err := json.Unmarshal(raw, &head); err != nil {
		return fmt.Errorf("read the object's kind and name: %w", err)
	}
	meta := head.Meta()
	r.objects.cells.Delete(kube.Path(head.APIVersion, kube.Plural(head.Kind), meta.Namespace, meta.Name))
	k, guarded := kindOf(head.APIVersion, head.Kind)
	listed := r.namespaces.peek(meta.Namespace)
	if !guarded || listed == nil {
		return nil
	}
	var o object
	if err := json.Unmarshal(raw, &o); err != nil {
		return fmt.Errorf("read %s: %w", ref{k.name, meta.Name}, err)
	}
	listed.put(newWorkload(k.name, meta.Namespace, &o))
	return nil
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

// peek returns the zero value if the key has not been loaded. It must not run during a load.
func (m *memo[T]) peek(key string) (value T) {
	if stored, ok := m.cells.Load(key); ok {
		value = stored.(*cell[T]).value
	}
	return value
}
