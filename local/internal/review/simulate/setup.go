package simulate

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// NotConfigured is the reason that a function gives when it cannot judge an object without settings.
const NotConfigured = "not-configured"

// Setup says which functions to run, and what to lend them.
type Setup struct {
	Functions []catalog.Enabled
	// Traits is keyed by function. One that has an entry must be silent on
	// whatever its match conditions drop, since they are then not evaluated.
	Traits map[string]Traits
	// Unconfigured names the functions whose settings were not given.
	Unconfigured []string
	// Cluster is a live one, which is only read. A review needs none.
	Cluster http.RoundTripper
	// Network lends it to the functions that need it. Without, each call is a missing fact.
	Network bool
}

// Traits is what a simulation must know of a function beyond its declaration. An ordinary webhook needs none.
type Traits struct {
	// Indexed returns a version of the function that lists each namespace only once. That version calls
	// observe with what each verdict rested on, and is told through stored of each object that is
	// admitted afterwards. It is not sent the pods of templates, which its match conditions must drop.
	Indexed func(observe func(*admission.Request, Evidence)) (fn admission.Function, stored func(object []byte) error)
	// OnlyWarns names a route that never denies or patches, and is silent on what a controller makes. An [Inspector] leaves it out.
	OnlyWarns string
	// DryRunChanges maps a decision's reason to a change that only a real write would get.
	DryRunChanges map[string]string
	// Required maps a resource whose absence the function would deny to the note to give instead. %s is the name.
	Required map[string]string
}

// Evidence is what one verdict rested on.
type Evidence struct {
	// Missing has a note for each object that was looked for in vain, if that could change the verdict.
	Missing []string
	// Holders names, as Kind/name, the workloads on each claim.
	Holders map[string][]string
}

// function is one whose declaration and settings have been read.
type function struct {
	catalog.Enabled
	Traits
	webhooks     []catalog.Webhook
	unconfigured bool
	env          admission.Env
	// One that reads the cluster gets a server for each chain, since it may remember what it has read.
	server *admission.Server
	// An indexed one has stored, and leaves the evidence of each call here.
	stored   func(object []byte) error
	evidence Evidence
}

// prepare returns the functions in the order in which an API server calls the mutating ones.
func (s Setup) prepare(warnFor ...config.Mode) (all []function, err error) {
	env := admission.Env{HTTP: &http.Client{Transport: noNetwork{}}, Key: func(ctx context.Context) ([]byte, error) {
		return nil, giveUp(ctx, missingFactError("a function needs its key for this object, and only the deployed function has it"))
	}}
	if s.Network {
		env.HTTP = admission.NewHTTPClient()
	}
	for _, enabled := range s.Functions {
		traits, hasTraits := s.Traits[enabled.Name]
		fn := function{Enabled: enabled, Traits: traits, env: env, unconfigured: slices.Contains(s.Unconfigured, enabled.Name)}
		if fn.Config, err = fn.Configure(fn.Settings); err != nil {
			return nil, err
		}
		if warnFor != nil {
			fn.warnInstead(warnFor...)
		}
		for _, route := range fn.Config.Routes() {
			if hasTraits {
				route.MatchConditions = nil
			}
			webhook, err := catalog.NewWebhook(fn.Config, route, false)
			if err != nil { // so it is deployed with bearer tokens
				webhook.FailurePolicy = config.Fail
			}
			fn.webhooks = append(fn.webhooks, webhook)
		}
		if !fn.Config.Declaration.Need("cluster") {
			if err := fn.start(); err != nil {
				return nil, err
			}
		}
		all = append(all, fn)
	}
	slices.SortStableFunc(all, func(a, b function) int { return cmp.Compare(a.Config.Order, b.Config.Order) })
	return all, nil
}

func (fn *function) start() (err error) {
	if fn.Indexed != nil {
		fn.Function, fn.stored = fn.Indexed(func(_ *admission.Request, found Evidence) { fn.evidence = found })
	}
	fn.server, err = admission.NewServer(fn.Function, admission.Options{Config: fn.Config, NoAuth: true, Env: fn.env})
	return err
}

type noNetwork struct{}

func (noNetwork) RoundTrip(req *http.Request) (*http.Response, error) {
	return nil, giveUp(req.Context(), missingFactError("a function must ask "+req.URL.Host+" to judge this object; pass --network"))
}

// newChain returns the functions as they would be registered, with a cluster to read.
func newChain(functions []function, cluster facts) (c chain, _ error) {
	for _, fn := range functions {
		if fn.server == nil {
			cluster.required = fn.Required
			fn.env.Cluster = kube.New(cluster)
			if err := fn.start(); err != nil {
				return nil, err
			}
		}
		for _, webhook := range fn.webhooks {
			c = append(c, &hook{webhook, &fn})
		}
	}
	return c, nil
}

// warnInstead puts the function and its overrides that are in one of some modes into warn, if it has that.
func (fn *function) warnInstead(modes ...config.Mode) {
	settings := decode(fn.Settings)
	for _, part := range append(settings.items("overrides"), settings) {
		if part != nil && slices.Contains(modes, cmp.Or(config.Mode(part.text("mode")), config.Enforce)) {
			part["mode"] = config.Warn
		}
	}
	if cfg, err := fn.Configure(encode(settings)); err == nil {
		fn.Config = cfg
	}
}
