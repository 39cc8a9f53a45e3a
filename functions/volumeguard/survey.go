package volumeguard

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/conflict"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/workload"
	"github.com/admitfn/admitfn/shared/admission"
)

// Facts is what a [Survey] found out, and failed to, for one request.
type Facts struct {
	// Missing names, as Kind/name, each object that does not exist and could decide
	// on a denial. The verdict is the one for a cluster that lacks them too.
	// "StorageClass/(default)" stands for the class of a claim that names none.
	Missing []string
	// Holders lists, after a denial, the stored workloads that hold each claim, as Kind/name. Answers share the lists.
	Holders map[string][]string
}

// Survey returns [Function] for one server that judges many objects. It lists a namespace
// only once, and neither reads nor writes reservations. observe, if not nil, is called before a review
// returns, on the same goroutine. Unlike [Function] it lists every pod and ReplicaSet, so it also
// finds holders that carry a controller's label and have no listed owner.
//
// The cluster is taken not to change, except as stored is told: pass it each object,
// of any kind and as JSON, that the cluster has gained or replaced, between reviews.
func Survey(observe func(*admission.Request, Facts)) (fn admission.Function, stored func(object []byte) error) {
	s := &survey{observe: observe, namespaces: map[string]*workload.Namespace{}, holders: map[string][]string{}}
	return function(s), s.stored
}

type survey struct {
	observe func(*admission.Request, Facts)

	// mu is held for a whole review.
	mu         sync.Mutex
	namespaces map[string]*workload.Namespace
	// holders remembers [Facts.Holders] by namespace/claim, until an object is stored.
	holders map[string][]string
}

func (s *survey) run(ctx context.Context, r *review, req *admission.Request, o, old *submitted) (admission.Decision, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Namespace = s.namespaces[r.namespace]
	d, err := r.admit(ctx, req, o, old)
	if r.Namespace != nil {
		s.namespaces[r.namespace] = r.Namespace
	}
	if err == nil && s.observe != nil {
		s.observe(req, s.facts(r))
	}
	return d, err
}

func (s *survey) stored(raw []byte) error {
	if len(s.namespaces) == 0 {
		return nil // a list will show it
	}
	var o workload.Object
	if err := json.Unmarshal(raw, &o); err != nil {
		return fmt.Errorf("read the stored object: %w", err)
	}
	meta := o.Meta()
	kind, guarded := workload.KindOf(o.APIVersion, o.Kind)
	if guarded && s.namespaces[meta.Namespace] != nil {
		s.namespaces[meta.Namespace].Put(workload.New(kind.Name, &o))
	}
	clear(s.holders)
	return nil
}

func (s *survey) facts(r *review) Facts {
	facts := Facts{Missing: r.missing, Holders: map[string][]string{}}
	judged := r.Subject != nil && r.Namespace != nil && !r.adopted
	denied := conflict.Denies(r.findings)
	for _, c := range r.claims {
		inDoubt := c.Absent != "" && (denied || !c.Class.Enforced())
		if judged && inDoubt && conflict.Denies(r.Find(c.AtWorst(), nil)) {
			facts.Missing = append(facts.Missing, c.Absent)
		}
		if denied {
			facts.Holders[c.Name] = s.holdersOf(r.namespace, c.Name)
		}
	}
	slices.Sort(facts.Missing)
	facts.Missing = slices.Compact(facts.Missing)
	return facts
}

func (s *survey) holdersOf(namespace, claim string) []string {
	key := namespace + "/" + claim
	if s.holders[key] == nil {
		var names []string
		for _, h := range s.namespaces[namespace].Holders(claim) {
			names = append(names, h.Root.String())
		}
		slices.Sort(names)
		s.holders[key] = slices.Compact(names)
	}
	return s.holders[key]
}
