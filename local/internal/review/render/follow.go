package render

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// A deployer may deploy itself under ever new names, so both their depth and their number are limited.
const maxDeployerDepth, maxDeployers = 10, 10_000

var errNoSource = errors.New("it has no source; if this is a patch, review the kustomization that uses it")

// deployer is an object that makes a controller apply others.
type deployer struct {
	*manifest.Object
	in   *group
	spec deployerSpec
	// key is the same for two that do the same.
	key string
}

// deployerSpec is the spec of one kind of deployer.
type deployerSpec interface {
	// plan goes by the objects that are known so far.
	plan(*follower, *deployer) plan
}

// plan is what a deployer applies.
type plan struct {
	// turn is higher for one that reads what others may apply.
	turn int
	// cluster is empty for the deployer's own. namespace is for the objects that name none.
	cluster, namespace string
	// metadata has labels and annotations for each object, and namespaceMetadata those of a Namespace to make.
	metadata, namespaceMetadata json.RawMessage
	parts                       []part
}

// part is a source, and how to render it.
type part struct {
	source
	render func(ctx context.Context, at location, into *group) error
}

// specOf returns an empty spec for a deployer that is followed, and the cure for one that is not. For other kinds it returns neither.
func specOf(t metav1.TypeMeta) (_ deployerSpec, cure string) {
	switch t.GroupVersionKind().GroupKind().String() {
	case "Kustomization.kustomize.toolkit.fluxcd.io":
		return &fluxKustomization{}, ""
	case "HelmRelease.helm.toolkit.fluxcd.io":
		return &helmRelease{}, ""
	case "Application.argoproj.io":
		return &application{}, ""
	case "ApplicationSet.argoproj.io":
		return nil, "an ApplicationSet is not followed; " + pipeIt + `, as from "argocd appset generate FILE -o yaml"`
	case "ResourceSet.fluxcd.controlplane.io", "HelmChart.helm.cattle.io", "HelmRelease.helm.fluxcd.io", "Release.helm.crossplane.io", "GitRepo.fleet.cattle.io", "App.kappctrl.k14s.io":
		return nil, "what it deploys is not followed; " + pipeIt
	}
	return nil, ""
}

// follower follows the deployers of one input.
type follower struct {
	*loader
	// references has what Flux's objects may refer to.
	references map[lookup][]reference
	// done has the first deployer with each key, and applied the real paths of all files that deployers have used.
	done     map[string]*deployer
	applied  map[string]bool
	deployed []*group
}

// follow marks the units that deployers apply, and returns what they apply in their place.
// It starts from the units that nothing else leads to, so that each deployer is followed as its parent leaves it.
func (l *loader) follow(ctx context.Context, units []*unit) []*group {
	f := &follower{loader: l, references: map[lookup][]reference{}, done: map[string]*deployer{}, applied: map[string]bool{}}
	f.index(&group{Set: manifest.Set{Objects: l.State}}, nil)
	deployers := map[*unit][]*deployer{}
	for _, u := range units {
		f.index(&u.group, u)
		deployers[u] = deployersIn(&u.group)
	}
	for {
		waiting := slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return deployers[u] == nil || u.isRoot || u.deployed })
		if len(waiting) == 0 {
			return f.deployed
		}
		var first []*deployer
		for _, u := range f.roots(waiting, deployers) {
			u.isRoot, first = true, append(first, deployers[u]...)
		}
		f.followAll(ctx, first, units)
	}
}

// roots returns the waiting units that no other one uses or points to. If they form a ring, it returns the first.
func (f *follower) roots(waiting []*unit, deployers map[*unit][]*deployer) []*unit {
	reachedFrom := map[string][]*unit{}
	for _, u := range waiting {
		reached := slices.Clone(u.sources)
		for _, d := range deployers[u] {
			for _, part := range d.spec.plan(f, d).parts {
				at, _ := u.here(part.source)
				reached = append(reached, at.path)
			}
		}
		for _, path := range reached {
			reachedFrom[path] = append(reachedFrom[path], u)
		}
	}
	roots := slices.DeleteFunc(slices.Clone(waiting), func(u *unit) (reached bool) {
		for at := u.resolved; filepath.IsAbs(at) && at != filepath.Dir(at); at = filepath.Dir(at) {
			reached = reached || slices.ContainsFunc(reachedFrom[at], func(other *unit) bool { return other != u })
		}
		return reached
	})
	if len(roots) == 0 {
		return waiting[:1]
	}
	return roots
}

// deployersIn returns those of a group that can be followed, and marks the others.
func deployersIn(g *group) (all []*deployer) {
	for i := range g.Objects {
		o := &g.Objects[i]
		spec, cure := specOf(o.TypeMeta)
		if cure != "" {
			o.Unfollowed = []string{cure}
		}
		if spec == nil {
			continue
		}
		d := &deployer{Object: o, in: g, spec: spec}
		if err := json.Unmarshal(o.JSON, &struct{ Spec deployerSpec }{spec}); err != nil {
			d.fail(g, fmt.Errorf("read its spec: %w", err))
			continue
		}
		text, _ := json.Marshal(spec) // it came from JSON
		d.key = strings.Join([]string{g.cluster, o.Kind, o.Namespace, o.Name, string(text)}, "\n")
		all = append(all, d)
	}
	return all
}

// deployersAmong returns the whole Kustomizations and Applications in the files of a kustomization that
// cannot be built. They still tell where their folders go, which else would be judged in the wrong namespace.
func (s scope) deployersAmong(files []string) (found []manifest.Object) {
	for _, file := range slices.Compact(slices.Sorted(slices.Values(files))) {
		for _, d := range deployersIn(&group{Set: s.readFound(file)}) {
			isWhole := func(p part) bool { return !errors.Is(p.unfetchable, errNoSource) }
			if d.Kind != "HelmRelease" && slices.ContainsFunc(d.spec.plan(&follower{}, d).parts, isWhole) {
				found = append(found, *d.Object)
			}
		}
	}
	return found
}

// fail records why a deployer gave nothing. One that holds a guess, or that overlays build on, may have failed for that alone.
func (d *deployer) fail(into *group, err error) {
	if isMissingFact(err) || d.InBase || len(d.Guesses)+len(into.guesses) > 0 {
		d.Unfollowed = append(d.Unfollowed, err.Error())
		return
	}
	into.Errors = append(into.Errors, d.Fault("", fmt.Errorf("%s %s: %w", d.Kind, d.Name, err)))
}

// followAll follows some deployers, and all that they deploy in turn.
func (f *follower) followAll(ctx context.Context, queue []*deployer, units []*unit) {
	var repeats []*deployer
	for len(queue) > 0 {
		turnOf := func(d *deployer) int { return d.spec.plan(f, d).turn }
		turn := turnOf(slices.MinFunc(queue, func(a, b *deployer) int { return turnOf(a) - turnOf(b) }))
		var now, later []*deployer
		for _, d := range queue {
			switch {
			case turnOf(d) > turn:
				later = append(later, d)
			case f.done[d.key] != nil:
				repeats = append(repeats, d)
			default:
				f.done[d.key] = d
				now = append(now, d)
			}
		}

		groups := make([]*group, len(now))
		f.renderEach(len(now), func(i int) { groups[i] = f.deploy(ctx, now[i]) })
		for _, g := range groups {
			f.index(g, nil)
			later = append(later, deployersIn(g)...)
			for _, source := range g.sources {
				f.applied[source] = true
			}
		}
		for _, u := range units {
			u.deployed = u.resolved != "" && f.applied[u.resolved]
		}
		f.deployed, queue = append(f.deployed, groups...), later
	}
	for _, d := range repeats {
		d.Unfollowed = f.done[d.key].Unfollowed
	}
}

func (f *follower) deploy(ctx context.Context, d *deployer) *group {
	p := d.spec.plan(f, d)
	g := &group{cluster: cmp.Or(p.cluster, d.in.cluster), scope: d.in.scope, depth: d.in.depth + 1}
	if g.depth > maxDeployerDepth || len(f.done) > maxDeployers {
		d.fail(g, fmt.Errorf("no more than %d objects of Flux and Argo CD are followed, and none deeper than %d", maxDeployers, maxDeployerDepth))
		return g
	}
	err := f.render(ctx, p, g)
	if err != nil {
		d.fail(g, err)
	}
	if err == nil || len(g.guesses) > 0 {
		d.Unfollowed = slices.Concat(d.Unfollowed, d.Guesses, g.guesses)
	}

	// What was downloaded is gone when the user reads of it.
	for i := range g.Objects {
		o := &g.Objects[i]
		o.InBase = d.InBase
		if o.File == "" || within(o.File, f.scratch) {
			o.Place(d.File, d.Line)
		}
		if bytes.Contains(o.JSON, []byte("${")) {
			o.Guesses = append(o.Guesses, d.Guesses...)
		}
	}
	for _, err := range g.Errors {
		if within(err.File, f.scratch) {
			err.File, err.Line = d.File, d.Line
		}
	}
	return g
}

func (f *follower) render(ctx context.Context, p plan, into *group) (first error) {
	if p.namespaceMetadata != nil && p.namespace != "" {
		name, _ := json.Marshal(p.namespace) // it is a text
		namespace := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%s}}`, name)
		into.Read("", bytes.NewReader(withMetadata(namespace, p.namespaceMetadata)))
	}
	for _, part := range p.parts {
		at, err := f.open(ctx, into.scope, part.source)
		if err == nil && !at.excludedBelow(at.top, at.path) {
			err = part.render(ctx, at, into)
		}
		first = cmp.Or(first, err)
	}
	for i := range into.Objects {
		o := &into.Objects[i]
		o.JSON, o.Namespace = withMetadata(o.JSON, p.metadata), cmp.Or(o.Namespace, p.namespace)
	}
	return first
}

// withMetadata does not reach a pod template.
func withMetadata(object, metadata []byte) []byte {
	if !bytes.HasPrefix(metadata, []byte("{")) {
		return object
	}
	patched, _ := jsonpatch.MergePatch(object, fmt.Appendf(nil, `{"metadata":%s}`, metadata)) // both are objects
	return patched
}
