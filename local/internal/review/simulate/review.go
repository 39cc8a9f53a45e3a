// Package simulate works out what admission would do to a set of manifests, by running the functions
// as an API server would, as dry runs. It reads a live cluster if it is given one. It never writes and never signs.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/snapshot"

	"k8s.io/pod-security-admission/policy"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/admitfn/admitfn/local/internal/manifest"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// Options say where the manifests go, and who sends them.
type Options struct {
	Setup
	User admission.User
	// Namespace is for the objects that name none. Empty means "default".
	Namespace string
	// State is what the cluster holds already. The live cluster has the facts that it and the input lack.
	State []manifest.Object
	// Served and Version, such as "v1.34.3", are the cluster's. Either may be empty.
	Served  []snapshot.Resource
	Version string
	// Progress, if set, is told of the work now and then.
	Progress func(text string)
}

// reviewer applies objects to a cluster in memory. Each group gets a copy, with a layer of its own.
type reviewer struct {
	Options
	functions   []function
	podSecurity policy.Evaluator
	// disputed has the paths on which the groups disagree, and for which the state does not say who is right.
	disputed map[string]bool

	chain      chain
	facts      facts
	namespaces map[string]*namespace
}

// Run reviews each group of objects as if it alone were applied, beside the namespaces and the storage of the others.
// Only the first group is known to be for the state's cluster. An object that the state or the cluster holds already is an update.
// The error is for a review that cannot start.
func Run(ctx context.Context, opts Options, groups ...[]manifest.Object) (report Report, err error) {
	r := &reviewer{Options: opts, podSecurity: newPodSecurity(opts.Version), facts: liveFacts(opts.Cluster)}
	if r.functions, err = opts.prepare(config.Audit); err != nil { // that mode tells only a log, and a review has none
		return report, err
	}
	if r, err = r.layer(); err != nil {
		return report, err
	}
	state, input := r.read(ctx, groups)
	if err := r.share(ctx, state, input); err != nil {
		return report, err
	}

	for _, e := range state {
		if e.err != nil {
			report.Errors = append(report.Errors, e.fault())
		}
	}
	earlier := map[string][]*Result{}
	for _, group := range groups {
		own, err := r.layer()
		if err != nil {
			return report, err
		}
		own.apply(ctx, input[:len(group)])
		report.add(input[:len(group)], earlier)
		input = input[len(group):]
	}
	return report, nil
}

func (r reviewer) layer() (_ *reviewer, err error) {
	r.facts, r.namespaces = r.facts.layer(), map[string]*namespace{}
	r.chain, err = newChain(r.functions, r.facts)
	return &r, err
}

// read stores the state, and prepares the input's writes.
func (r *reviewer) read(ctx context.Context, groups [][]manifest.Object) (state, input []*entry) {
	groups = slices.Concat([][]manifest.Object{r.State}, groups)
	served := r.chain.served(slices.Concat(groups...), r.Served)
	var all []*entry
	for i, group := range groups {
		for _, o := range group {
			k := kind{o.APIVersion, o.Kind}
			all = append(all, &entry{Object: o, served: served[k], write: write{kind: k}, serial: len(all), group: i})
		}
	}
	state, input = all[:len(r.State)], all[len(r.State):]

	r.each("reading", state, 1, r.keep)
	r.each("reading", input, runtime.GOMAXPROCS(0), func(e *entry) error {
		if err := e.identify(r.Namespace); err != nil {
			return err
		}
		e.request.User = impersonated(r.User)
		return cmp.Or(e.apply(ctx, r.chain, r.facts), e.complete())
	})
	return state, input
}

// keep stores an object of the state.
func (r *reviewer) keep(e *entry) error {
	if err := e.identify(r.Namespace); err != nil {
		return err
	}
	e.edit().at("metadata").fill("name", e.finalName)
	err := e.complete()
	r.facts.Put(e.path, e.json())
	return err
}

// each runs a step on the entries that have no error yet. One worker keeps their order.
func (r *reviewer) each(doing string, entries []*entry, workers int, step func(*entry) error) {
	var running errgroup.Group
	running.SetLimit(workers)
	for batch := range slices.Chunk(entries, 64) { // to grow a new goroutine's stack costs as much as a step
		if r.Progress != nil {
			r.Progress(doing + " " + batch[0].File + ": " + batch[0].Name)
		}
		running.Go(func() error {
			for _, e := range batch {
				if e.err == nil {
					e.err = step(e)
					e.raw, e.tree = e.json(), nil // a tree takes ten times the memory
				}
			}
			return nil
		})
	}
	_ = running.Wait() // each entry keeps its own error
}

// apply gives each entry of a group a result or an error.
func (r *reviewer) apply(ctx context.Context, group []*entry) {
	r.each("judging", group, 1, func(e *entry) error {
		if !r.waits(e) {
			return r.store(ctx, e)
		}
		r.facts.Put(e.path, e.old) // the group's own is not there before its turn
		return nil
	})
	r.each("judging", slices.SortedStableFunc(slices.Values(group), inTurn), 1, func(e *entry) error { return r.review(ctx, e) })
	r.each("judging the pods of", group, runtime.GOMAXPROCS(0), func(e *entry) error { return r.reviewPods(ctx, e) })
}

// waits is true for an object that admission may refuse or change. Any other is a fact wherever it stands.
func (r *reviewer) waits(e *entry) bool {
	isWorkload := e.kind == podKind || e.kind.template() != nil
	return isWorkload || e.kind == claimKind || r.chain.handles(e.request)
}

// review gives an entry its result, and stores the object if it is admitted.
func (r *reviewer) review(ctx context.Context, e *entry) (err error) {
	if e.Namespace != "" && (e.makesPods || r.waits(e)) {
		if r.namespaces[e.Namespace] == nil {
			r.namespaces[e.Namespace], err = r.facts.namespace(ctx, e.Namespace)
		}
		e.namespace = r.namespaces[e.Namespace]
	}
	if err := cmp.Or(err, r.facts.setDefaultClass(ctx, &e.write)); err != nil {
		return err
	}
	e.result = e.newResult()
	isMadeUp := e.namespace != nil && !e.namespace.given
	if isMadeUp && r.Cluster != nil && !r.disputed[kube.NamespacePath(e.Namespace)] {
		e.result.warn(fmt.Sprintf("%sthe cluster has no namespace %q; it is taken to exist, with no labels", NoteHead, e.Namespace))
	}
	e.missingFacts = slices.Concat(e.missingFacts, []string{e.unchecked}, e.Unfollowed)
	sent := e.json()
	if err := r.admit(ctx, &e.write, &e.result.Outcome); err != nil {
		return cmp.Or(e.incomplete, err)
	}
	if e.unmerged != nil {
		e.result.Object = e.patchUnmerged(sent)
	}
	if e.Name == "" { // a manifest leaves that to the cluster
		delete(e.edit().at("metadata"), "name")
		e.result.Object = e.json()
	}
	if !e.result.Allowed {
		return nil
	}

	// An API server validates only now, so a function may add what was missing.
	if e.changes != nil {
		e.incomplete = validate(e.kind, e.read())
	}
	// The deploy tool waits for such a hook, so it has let go of its claims when the next object comes.
	hasEnded := e.isHook && (e.Kind == "Job" || e.Kind == "Pod")
	if e.incomplete != nil || hasEnded || !r.waits(e) {
		return e.incomplete
	}
	return r.store(ctx, e)
}

// reviewPods adds to an admitted workload's result what happens to its pods.
func (r *reviewer) reviewPods(ctx context.Context, e *entry) error {
	if !e.makesPods || !e.result.Allowed {
		return nil
	}
	for _, w := range e.kind.podCreations(decode(e.result.Object), e.finalName, e.namespace) {
		e.result.Pod = cmp.Or(e.result.Pod, &Outcome{Allowed: true})
		err := r.admit(ctx, w, e.result.Pod)
		if field, ok := errors.AsType[*fieldError](err); ok && e.kind.known() {
			field.at = jsontext.Pointer("/"+strings.Join(e.kind.template(), "/")) + field.at
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// admit takes a write through the plugins, the functions and Pod Security. It adds their answers to an outcome in an
// API server's words. Of several pods, that shows the first which is denied or else the first, with the findings of all.
func (r *reviewer) admit(ctx context.Context, w *write, o *Outcome) (err error) {
	w.runPlugins(ctx)
	if err := r.chain.admit(ctx, w, asRegistered); err != nil {
		return err
	}
	for _, a := range w.answers {
		o.Withheld = addOnce(o.Withheld, r.Traits[a.Function].DryRunChanges[a.Reason])
		o.warn(a.Warnings...)
		if a.Denied {
			o.Denials = addOnce(o.Denials, fmt.Sprintf(`admission webhook "%s.%s.admitfn" denied the request: %s`, a.Route, a.Function, a.Message))
		}
		for _, note := range a.Missing {
			if len(r.disputed) > 0 {
				w.lacks("%s, or its copies disagree; %s", note, howToSettle)
			} else if r.Cluster == nil { // what a live cluster lacks does not exist, which is a fact too
				w.lacks("%s; %s", note, howToSupply)
			}
		}
	}
	if w.isNewPod() && !w.denied() {
		if !w.namespace.given && r.disputed[kube.NamespacePath(w.namespace.name)] {
			w.lacks("the namespace %s has different labels in different places; %s", w.namespace.name, howToSettle)
		}
		err = checkPodSecurity(r.podSecurity, w, o)
	}
	o.MissingFacts = addOnce(o.MissingFacts, w.missingFacts...)
	isFirstDenied := o.Allowed && o.Denials != nil
	if o.Object == nil || isFirstDenied {
		o.Object, o.Changes, o.Allowed = w.json(), w.changes, o.Denials == nil
	}
	return err
}

// store adds an object to the cluster in memory, with what that gives it: a name, and for a claim its class and volume.
func (r *reviewer) store(ctx context.Context, e *entry) error {
	stored := write{kind: e.kind, draft: draft{raw: e.json()}}
	err := r.facts.setDefaultClass(ctx, &stored)
	if e.Name == "" {
		stored.edit().at("metadata").fill("name", e.finalName)
	}
	if e.volume != "" {
		stored.edit().at("spec").fill("volumeName", e.volume)
	}
	r.facts.Put(e.path, stored.json())

	if e.Kind == "LimitRange" {
		delete(r.namespaces, e.Namespace)
	}
	for _, h := range r.chain {
		if h.fn.stored != nil && e.kind.known() {
			err = cmp.Or(err, h.fn.stored(stored.json()))
		}
	}
	return err
}
