// Package doctor finds out whether a cluster really calls each function, and if not, why.
// Given the configuration, it also finds settings and registrations that differ from it.
//
// It sends each route's probe through the API server as a dry run. Under
// failurePolicy Ignore every failure looks like success there, so when no answer
// comes back it calls the registered URL itself. Nothing that it returns holds a secret.
package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/cluster/registration"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// Options say what to check.
type Options struct {
	// Catalog has every function that could be registered.
	Catalog catalog.Catalog
	// Functions are those of --config, or nil if none was given.
	Functions []catalog.Enabled
	// Extras has the checks that only one function needs, by its name.
	Extras map[string]Extra
	// SourceDigest returns that of a function as it would be built now, or "" if its source is not at hand.
	SourceDigest func(function string) string
	Cluster      api.Client
	// Namespace is where probes go, if the webhook selects it.
	Namespace string
}

// Extra adds checks to the examination of a function whose routes have been probed.
type Extra func(context.Context, *Exam)

// Exam is the examination of one function.
type Exam struct {
	Cluster api.Client
	// Wanted has its settings in --config, Report is its first answer, and
	// Namespace is where its first probe went. Each is empty if there is none.
	Wanted    *config.Config
	Report    *admission.Report
	Namespace string

	function string
	own      registration.Webhooks
	// probes has one for each declared route.
	probes []*probe
	checks []Check
}

// Add records a check of a route or of another subject.
func (e *Exam) Add(subject string, c Check) {
	c.Function, c.Route, c.Cure = e.function, subject, strings.ReplaceAll(c.Cure, "FUNCTION", e.function)
	e.checks = append(e.checks, c)
}

// Run checks every function, side by side. The error is for a cluster whose registrations cannot be read.
func Run(ctx context.Context, opts Options) (*Report, error) {
	webhooks, err := registration.Registered(ctx, opts.Cluster.Kube())
	if err != nil {
		return nil, err
	}
	exams := map[string]*Exam{}
	var probes []*probe
	for _, fn := range opts.Catalog {
		declaration, err := config.ReadDeclaration(fn.Name, fn.Declaration)
		if err != nil {
			return nil, err
		}
		e := &Exam{Cluster: opts.Cluster, function: fn.Name, own: webhooks.Of(fn.Name)}
		for _, route := range declaration.Routes {
			e.probes = append(e.probes, &probe{cluster: opts.Cluster, route: route, hook: e.own.Route(route.Name)})
		}
		exams[fn.Name], probes = e, append(probes, e.probes...)
	}
	probeAll(ctx, opts, slices.DeleteFunc(probes, func(p *probe) bool { return p.hook == nil }))
	sideBySide(opts.Catalog, func(fn admission.Function) { opts.examine(ctx, exams[fn.Name], fn, webhooks) })

	for _, hook := range webhooks {
		if _, unknown := opts.Catalog.Find(hook.Function); unknown == nil {
			continue
		}
		c := NotCheckable.Because("this command does not know the function; use the command that was built with it")
		if hook.Paused() {
			c = Paused.Because("the API server does not call it")
		}
		exams[hook.Function] = cmp.Or(exams[hook.Function], &Exam{function: hook.Function})
		exams[hook.Function].Add(hook.Route, c)
	}
	r := &Report{}
	for _, function := range slices.Sorted(maps.Keys(exams)) {
		for _, c := range exams[function].checks {
			c.Detail = webhooks.Redact(c.Detail)
			r.Checks = append(r.Checks, c)
		}
	}
	if opts.Functions == nil {
		r.Notes = []string{"Without --config, doctor cannot know whether the settings and the registration are those that you committed."}
	}
	return r, nil
}

func sideBySide[T any](items []T, do func(T)) {
	var running sync.WaitGroup
	for _, item := range items {
		running.Go(func() { do(item) })
	}
	running.Wait()
}

func (opts Options) examine(ctx context.Context, e *Exam, fn admission.Function, all registration.Webhooks) {
	configured := opts.Functions != nil
	e.Wanted = catalog.Lookup(opts.Functions, fn.Name).Config
	expected := e.Wanted
	if !configured {
		expected = all.Assume(fn).Config
	}

	takesEvents := false
	for _, p := range e.probes {
		alwaysOn := !configured && p.route.When.Setting == ""
		shouldBeOn := alwaysOn || (expected != nil && expected.Holds(p.route.When))
		switch {
		case p.hook != nil:
			e.Report, e.Namespace = cmp.Or(e.Report, p.report), cmp.Or(e.Namespace, p.namespace)
		case !shouldBeOn:
			continue
		case p.route.Type == config.Events:
			takesEvents = true
			p.result = NotCheckable.Because("an audit trigger ignores dry runs; create an object in a missing namespace to try it")
		case !configured && len(e.own) == 0 && len(all) > 0:
			p.result = Off.Because("it is not registered; if it should be, pass --config")
		default:
			p.result = NotRegistered.Because("the cluster has no webhook %s", registration.WebhookName(fn.Name, p.route.Name))
		}
		e.Add(p.route.Name, p.result)
	}
	if extra := opts.Extras[fn.Name]; extra != nil && e.Namespace != "" {
		extra(ctx, e)
	}
	if e.Report != nil {
		e.compareBuild(opts.SourceDigest)
	}

	mayTakeEvents := slices.ContainsFunc(e.probes, func(p *probe) bool { return p.route.Type == config.Events })
	leftOut := configured && e.Wanted == nil
	switch onlyEvents := takesEvents && len(e.own) == 0; {
	case configured && len(e.own) > 0:
		e.compare(ctx)
	case configured && onlyEvents:
		e.compareRegistration(ctx)
		e.checkBinding(ctx)
	case onlyEvents:
		e.checkPause(ctx, expected)
		e.checkBinding(ctx)
	// One that takes events has no webhook to be known by.
	case leftOut && mayTakeEvents && e.getRBAC(ctx, "clusterrolebindings", nil) == nil:
		e.Add("settings", Drifted.Because("it has its rights and so may run, but --config leaves it out"))
	}
}

// compareBuild tells when a function runs other code than this command's own.
func (e *Exam) compareBuild(sourceDigest func(string) string) {
	version, _ := admission.Build()
	var source string
	if e.Report.Source != "" {
		source = sourceDigest(e.function)
	}
	switch {
	case source == "" && e.Report.Version != version:
		e.Add("build", NotCheckable.Because("it runs version %s, and this command is %s; to compare their source, run doctor in their module", e.Report.Version, version))
	case source != "" && e.Report.Source != source:
		e.Add("build", OtherBuild.Because("it runs version %s, which was built from other source than this module has now", e.Report.Version))
	}
}
