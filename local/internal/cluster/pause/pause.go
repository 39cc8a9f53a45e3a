// Package pause stops and restarts an API server's calls to functions, and lifts the
// admission policies that wait for one. It calls no function, so it works while all are down.
//
// A pause is one more match condition, always false, on each webhook and policy.
// Nothing else changes, so nothing has to be saved for resume to restore. The API server
// merges match conditions by name, so a tool that applies the registration again keeps it.
package pause

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/cluster/registration"
	"github.com/admitfn/admitfn/local/internal/terminal"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// policyLabel names the function whose pause lifts a ValidatingAdmissionPolicy. A policy
// without it, such as the one that authorizes clone markers, guards the cluster at all times.
const policyLabel = "admitfn/paused-with"

// Advice is what is known of one function. It may be empty.
type Advice struct {
	// Cost says what goes wrong while it is paused.
	Cost string
	// HasPolicy says that the pause is not whole unless the policies can be read.
	HasPolicy bool
}

// Options say what to pause or resume.
type Options struct {
	// Function is empty for every one that the cluster has registered.
	Function string
	Paused   bool
	Cluster  api.Client
	// Advice is keyed by function.
	Advice map[string]Advice
}

// target is a webhook or a policy.
type target struct {
	name, path string
	// patch has a %s for the list of match conditions. It names nothing else, so it cannot undo another's change.
	patch string
}

// Set pauses or resumes, and says what it did. One function's failure does not stop the others.
func Set(ctx context.Context, opts Options, w io.Writer) error {
	webhooks, err := registration.Registered(ctx, opts.Cluster.Kube())
	if err != nil {
		return err
	}
	targets, failure := findTargets(ctx, opts.Cluster, webhooks)
	if opts.Function != "" && !opts.Advice[opts.Function].HasPolicy && kube.IsStatus(failure, http.StatusForbidden) {
		failure = nil
	}
	functions := slices.Sorted(maps.Keys(targets))
	switch {
	case len(functions) == 0:
		return errors.Join(failure, errors.New("this cluster has no webhook or policy of any function; check the kubeconfig's context"))
	case targets[opts.Function] != nil:
		functions = []string{opts.Function}
	case opts.Function != "":
		return errors.Join(failure, fmt.Errorf("this cluster has no webhook or policy of a function %q, only of %s", opts.Function, strings.Join(functions, ", ")))
	}

	out := terminal.NewPrinter(w)
	for _, function := range functions {
		names, err := opts.change(ctx, targets[function])
		if err != nil {
			failure = errors.Join(failure, errors.New(webhooks.Redact(err.Error())))
			continue
		}
		if opts.Paused {
			out.Linef(terminal.Bold, "%s is paused: %s.", function, names)
			out.Linef(terminal.Yellow, "Cost: %s", cmp.Or(opts.Advice[function].Cost, "writes go through without its changes and checks, and are not sent to it later."))
		} else {
			out.Linef(terminal.Bold, "%s is resumed: %s.", function, names)
		}
	}
	if failure == nil && opts.Paused {
		out.Linef(terminal.Plain, "To end it: admitfn resume %s", cmp.Or(opts.Function, "--all"))
		out.Linef(terminal.Plain, "An apply of the registration keeps the pause. A replace ends it, and a route that an upgrade adds is not paused.")
	} else if failure == nil {
		out.Linef(terminal.Plain, `"admitfn scan --config FILE" finds what got through meanwhile, and says how to repair it.`)
	}
	return errors.Join(out.Flush(), failure)
}

// findTargets returns each function's in the order in which an API server applies them.
// If the policies cannot be read, it still returns the webhooks.
func findTargets(ctx context.Context, cluster api.Client, webhooks registration.Webhooks) (map[string][]target, error) {
	targets := map[string][]target{}
	for _, h := range webhooks {
		patch := `{"webhooks":[{"name":"` + h.Name + `","matchConditions":%s}]}`
		targets[h.Function] = append(targets[h.Function], target{h.Name, registration.ConfigurationPath(h.Type, h.Configuration), patch})
	}
	policies := kube.Path(registration.APIVersion, "validatingadmissionpolicies", "", "")
	err := kube.List(ctx, cluster.Kube(), policies+"?labelSelector="+policyLabel, func(p *admission.Object) error {
		name, function := p.Meta().Name, p.Meta().Labels[policyLabel]
		targets[function] = append(targets[function], target{"policy " + name, policies + "/" + name, `{"spec":{"matchConditions":%s}}`})
		return nil
	})
	if err != nil {
		err = fmt.Errorf("read the admission policies, which were left as they are: %w", err)
	}
	return targets, err
}

// change stops at the first failure. A pause goes from last to first, since a validating
// webhook or a policy may refuse whatever lacks the work of a mutating webhook.
func (opts Options) change(ctx context.Context, targets []target) (names string, _ error) {
	condition := `[{"name":"` + catalog.PauseCondition + `","$patch":"delete"}]`
	if opts.Paused {
		condition = `[{"name":"` + catalog.PauseCondition + `","expression":"false"}]`
		slices.Reverse(targets)
	}
	var changed []string
	for _, t := range targets {
		reply, err := opts.Cluster.Do(ctx, http.MethodPatch, t.path+"?fieldManager=admitfn-pause", "application/strategic-merge-patch+json", fmt.Appendf(nil, t.patch, condition))
		if err := cmp.Or(err, reply.Err()); err != nil {
			return "", fmt.Errorf("change %s: %w; others may have changed, so run the command again to finish", t.name, err)
		}
		changed = append(changed, t.name)
	}
	slices.Sort(changed)
	return strings.Join(slices.Compact(changed), ", "), nil
}
