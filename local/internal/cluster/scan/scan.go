// Package scan finds what admission missed in a cluster, and what it would refuse.
//
// It runs every function as if its mode were enforce, since that is what an
// operator in warn or audit mode wants to know. It only reads.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// Rule is for a function whose answers do not mean what an ordinary webhook's do. Any field may be empty.
type Rule struct {
	// OnlySearches keeps all stored objects from the function, and Ignores those of some resources.
	OnlySearches bool
	Ignores      []string
	// Missed is the problem of an object that the function would change, if that is no injection.
	Missed Problem
	// Problem says what an answer means for a stored object. It is zero if all is well.
	Problem func(simulate.Stored, simulate.Answer) Problem
	// Search finds what no answer shows, in each namespace that the function is on for.
	Search func(ctx context.Context, cluster *kube.Client, namespace *admission.Meta) ([]Finding, error)
	// Notes has, by an answer's reason, what to say of the objects that got it. They are no findings.
	Notes map[string]string
}

// Options say what to scan.
type Options struct {
	Catalog catalog.Catalog
	// Functions are those of --config. With nil, each of Catalog has its defaults.
	Functions []catalog.Enabled
	// Traits and Rules are keyed by function.
	Traits  map[string]simulate.Traits
	Rules   map[string]Rule
	Cluster api.Client
	// Network lends it to the functions that need it.
	Network bool
	// Namespace, if set, is the only one that is scanned.
	Namespace string
	// Progress is told of each namespace before it is read.
	Progress func(text string)
}

type scanner struct {
	Options
	report    *Report
	inspector *simulate.Inspector
	// judging has the functions that objects are put to.
	judging []catalog.Enabled
	// judges names, for each resource that is read, the functions whose answers count.
	judges map[admission.Resource][]string
	// unjudged names the objects that could not be judged, by the cause, and noted those that a [Rule] has a note for.
	unjudged, noted map[string][]string
	// failures has, once it is needed, each workload's last event about creating a pod. A success has no message.
	failures map[types.UID]corev1.Event
	// listed has those of the namespace's claims whose holders some finding names.
	listed map[string]bool
}

// Run holds one namespace in memory at a time. The error is for a scan that cannot start.
func Run(ctx context.Context, opts Options) (*Report, error) {
	pages := &reader{live: opts.Cluster.Transport, ctx: ctx}
	if opts.Namespace == "" {
		opts.Cluster.Transport = pages
	}
	s, err := newScanner(opts)
	if err != nil {
		return nil, err
	}
	namespaces, err := s.Cluster.Namespaces(ctx, s.Namespace)
	if err != nil {
		return nil, fmt.Errorf("read the namespaces: %w", err)
	}
	slices.SortFunc(namespaces, func(a, b *admission.Meta) int { return storageOrder(a.Name, b.Name) })

	namespaced, clusterWide := s.chooseResources(ctx)
	s.fail("cluster-wide objects", s.inspector.Inspect(ctx, nil, clusterWide, func(o simulate.Stored) { s.visit(ctx, "", o) }))
	for i, ns := range namespaces {
		opts.Progress(fmt.Sprintf("namespace %d of %d: %s", i+1, len(namespaces), ns.Name))
		pages.namespace, s.failures, s.listed = ns.Name, nil, map[string]bool{}
		s.fail("namespace "+ns.Name, s.scanNamespace(ctx, ns, namespaced))
	}
	s.reportGaps()
	return s.report, nil
}

func newScanner(opts Options) (_ *scanner, err error) {
	s := &scanner{
		Options: opts, report: &Report{}, listed: map[string]bool{},
		judges: map[admission.Resource][]string{}, unjudged: map[string][]string{}, noted: map[string][]string{},
	}
	setup := simulate.Setup{Traits: s.Traits, Cluster: s.Cluster.Transport, Network: s.Network}
	if s.Functions == nil {
		setup.Unconfigured = s.Catalog.Names()
		s.useDefaults()
	}
	for _, fn := range s.Functions {
		// Its Config keeps the real mode.
		fn.Settings, err = jsonpatch.MergePatch(fn.Settings, []byte(`{"mode":"enforce","overrides":null}`))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", fn.Name, err)
		}
		if !s.Rules[fn.Name].OnlySearches {
			s.judging = append(s.judging, fn)
		}
	}
	setup.Functions = s.judging
	s.inspector, err = simulate.NewInspector(setup)
	return s, err
}

func (s *scanner) useDefaults() {
	s.report.Notes = []string{"Without --config every function has its default settings, so nothing that needs another setting was looked for."}
	for _, fn := range s.Catalog {
		enabled, err := catalog.Catalog{fn}.Load("")
		s.fail(fn.Name+" was left out", err)
		s.Functions = append(s.Functions, enabled...)
	}
}

func (s *scanner) scanNamespace(ctx context.Context, ns *admission.Meta, resources []simulate.Resource) error {
	off := map[string]bool{}
	for _, fn := range s.judging {
		if reason := leftOut(fn.Config, ns); reason != "" {
			off[fn.Name] = true
			s.skip(fn.Name, ns.Name, reason)
		}
	}
	if len(off) == 0 || len(off) < len(s.judging) {
		if err := s.inspector.Inspect(ctx, ns, resources, func(o simulate.Stored) { s.visit(ctx, ns.Name, o) }); err != nil {
			return err
		}
		s.report.Namespaces++
	} else if s.Namespace != "" {
		return errors.New("every function leaves it out, so nothing was looked at")
	}

	for _, fn := range s.Functions {
		search := s.Rules[fn.Name].Search
		if search == nil || off[fn.Name] {
			continue
		}
		findings, err := search(ctx, s.Cluster.Kube(), ns)
		for _, f := range findings {
			f.Namespace, f.Function = ns.Name, fn.Name
			s.report.Findings = append(s.report.Findings, f)
		}
		s.fail("namespace "+ns.Name+", for "+fn.Name, err)
	}
	return nil
}

func (s *scanner) visit(ctx context.Context, namespace string, object simulate.Stored) {
	at := Finding{Namespace: namespace, Kind: object.Resource.Kind, Name: object.Name}
	if object.Err != nil {
		s.fail(at.title(), object.Err)
		return
	}
	s.report.Objects++
	for _, cause := range object.Unknown {
		s.unjudged[cause] = append(s.unjudged[cause], at.title())
	}
	if _, static := object.Annotations["kubernetes.io/config.mirror"]; static {
		return // it runs from a file on its node, whatever admission says
	}
	for _, function := range s.judges[object.Resource.ID()] {
		s.judge(at, function, object)
	}
	if object.MakesPods {
		s.judgePods(ctx, at, object)
	}
}

// judge adds one function's finding for the object that f names. Its last route wins: a refusal matters more than a missed change.
func (s *scanner) judge(f Finding, function string, object simulate.Stored) {
	rule := s.Rules[function]
	var heard []string // a route's second call is about what another function would add, not about what is stored
	for _, a := range object.Answers {
		if a.Function != function || slices.Contains(heard, a.Route) {
			continue
		}
		heard = append(heard, a.Route)
		if note := rule.Notes[a.Reason]; note != "" {
			s.noted[note] = append(s.noted[note], f.title())
		}
		if problem := rule.problem(object, a); problem.ID != "" {
			f.Function, f.Problem, f.Message, f.Holders = function, problem, a.Message, s.unlisted(a.Holders)
		}
	}
	if f.ID != "" {
		s.report.Findings = append(s.report.Findings, f)
	}
}

// unlisted leaves out a long list that an earlier finding has, or the output would grow with the square of a claim's holders.
func (s *scanner) unlisted(holders map[string][]string) map[string][]string {
	const long = 100
	kept := map[string][]string{}
	for claim, names := range holders {
		if len(names) <= long || !s.listed[claim] {
			kept[claim], s.listed[claim] = names, true
		}
	}
	return kept
}

func (r Rule) problem(object simulate.Stored, a simulate.Answer) Problem {
	switch {
	case r.Problem != nil:
		return r.Problem(object, a)
	case a.Denied:
		return wouldRefuse
	case a.Patched:
		return cmp.Or(r.Missed, missedInjection)
	}
	return Problem{}
}
