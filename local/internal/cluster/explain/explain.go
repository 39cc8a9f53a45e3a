// Package explain says what each function would do with one stored object now, and
// which single step decides it.
//
// The rules, selectors and match conditions are the cluster's own. The functions run
// in this process, as dry runs, with the given settings. It only reads.
package explain

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/cluster/registration"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/local/internal/terminal"
	"github.com/admitfn/admitfn/shared/admission"
)

// Hints put one function's match conditions and reasons, by name, into words that a person can act on.
// Without one, explain shows a condition's expression and the bare reason.
type Hints map[string]string

// Options name the object.
type Options struct {
	// Kind is written as for kubectl: pod, pods, po or deployments.apps.
	Kind, Name, Namespace string

	Catalog catalog.Catalog
	// Functions are those of --config, or nil if none was given.
	Functions []catalog.Enabled
	// Traits and Hints are keyed by function.
	Traits  map[string]simulate.Traits
	Hints   map[string]Hints
	Cluster api.Client
	// Network lends it to the functions that need it.
	Network bool
}

// Report has at least one verdict for each function, in the order of their names.
type Report struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// User is taken to make the requests that no controller makes.
	User     string    `json:"user"`
	Verdicts []Verdict `json:"verdicts"`
	Notes    []string  `json:"notes"`
}

type explainer struct {
	simulate.Question
	hints    map[string]Hints
	webhooks registration.Webhooks
	calls    []*simulate.Call
}

// Run explains one object. The error is for an object or a registration that cannot be read.
func Run(ctx context.Context, opts Options) (*Report, error) {
	webhooks, err := registration.Registered(ctx, opts.Cluster.Kube())
	if err != nil {
		return nil, err
	}
	resource, err := findKind(ctx, opts.Cluster, opts.Kind, webhooks)
	if err != nil {
		return nil, err
	}
	r := &Report{Kind: resource.Kind, Name: opts.Name}
	if resource.Namespaced {
		r.Namespace = opts.Namespace
	}
	e := &explainer{hints: opts.Hints, webhooks: webhooks}
	e.Resource = resource
	if err := opts.Cluster.Kube().Get(ctx, resource.Path(opts.Namespace, opts.Name), &e.Object); err != nil {
		return nil, fmt.Errorf("read %s: %w", r.title(), err)
	}
	if e.User, err = opts.Cluster.WhoAmI(ctx); err != nil {
		return nil, err
	}
	r.User = e.User.Username
	r.Notes = []string{`This is what would happen now, not what happened then. It holds if each function is up and runs these settings, which "admitfn doctor" checks.`}

	e.Setup = simulate.Setup{Functions: opts.Functions, Traits: opts.Traits, Cluster: selfReviews{opts.Cluster.Transport, r.User}, Network: opts.Network}
	for _, fn := range opts.Catalog {
		if catalog.Lookup(opts.Functions, fn.Name).Config != nil || len(webhooks.Of(fn.Name)) == 0 {
			continue
		}
		e.Unconfigured = append(e.Unconfigured, fn.Name)
		// The calls of one that needs further settings are reported as unknown.
		if assumed := webhooks.Assume(fn); assumed.Config != nil {
			e.Functions = append(e.Functions, assumed)
		}
	}
	if e.Unconfigured != nil {
		r.Notes = append(r.Notes, "No --config names "+strings.Join(e.Unconfigured, ", ")+", so each has its default settings here.")
	}

	names := opts.Catalog.Names()
	for _, h := range webhooks {
		names = append(names, h.Function)
		e.Webhooks = append(e.Webhooks, h.Webhook)
	}
	if e.calls, err = simulate.Explain(ctx, e.Question); err != nil {
		return nil, err
	}
	slices.Sort(names)
	for _, function := range slices.Compact(names) {
		r.Verdicts = append(r.Verdicts, e.verdicts(function)...)
	}
	return r, nil
}

// Faults returns what could not be evaluated, and whether anything is denied.
func (r *Report) Faults() (unknown []error, denied bool) {
	for _, v := range r.Verdicts {
		if v.Outcome == Unknown {
			unknown = append(unknown, fmt.Errorf("route %s of %s could not be evaluated", v.Route, v.Function))
		}
		denied = denied || v.Outcome == Denied
	}
	return unknown, denied
}

func (r *Report) title() string { return r.Kind + " " + path.Join(r.Namespace, r.Name) }

// WriteText writes a line for each verdict, and under it the advice.
func (r *Report) WriteText(w io.Writer) error {
	out := terminal.NewPrinter(w)
	out.Linef(terminal.Bold, "%s, if it were created now:", r.title())
	width := 0
	for _, v := range r.Verdicts {
		width = max(width, len(v.Function))
	}
	styles := map[Outcome]terminal.Style{Changed: terminal.Green, Denied: terminal.Red, Unknown: terminal.Yellow}
	for _, v := range r.Verdicts {
		subject := map[string]string{admission.Update: "if updated: ", admission.Delete: "if deleted: "}[v.Operation]
		if v.OfPods {
			subject = "its pods: "
		}
		out.Linef(styles[v.Outcome], "%-*s  %-10s  %s%s", width, v.Function, v.Outcome, subject, v.Detail)
		if v.Advice != "" {
			out.Linef(terminal.Plain, "%-*s  %-10s  %s", width, "", "", v.Advice)
		}
	}
	out.Linef(terminal.Plain, "")
	for _, note := range r.Notes {
		out.Linef(terminal.Plain, "%s", note)
	}
	out.Linef(terminal.Plain, "A controller is taken to create its pods, and you (%s) everything else.", r.User)
	return out.Flush()
}

// findKind resolves a kind as kubectl does. An API server converts an object to the version
// that a webhook's rules name, so of its versions the one that most webhooks name is taken.
func findKind(ctx context.Context, cluster api.Client, written string, webhooks registration.Webhooks) (api.Resource, error) {
	name, group, grouped := strings.Cut(strings.ToLower(written), ".")
	served, err := cluster.Resources(ctx, func(string) bool { return true })
	served = slices.DeleteFunc(served, func(r api.Resource) bool {
		id := r.ID()
		inGroup := !grouped || group == id.Group || group == id.Version+"."+id.Group
		return !inGroup || !slices.Contains(append(r.Aliases, r.Name), name)
	})
	if len(served) == 0 { // otherwise a group that did not answer is some other one
		return api.Resource{}, cmp.Or(err, fmt.Errorf(`the cluster has no kind %q; "kubectl api-resources" lists those it has`, written))
	}
	naming := func(r api.Resource) (n int) {
		for _, h := range webhooks {
			for _, rule := range h.Rules {
				if r.ID().Group == served[0].ID().Group && slices.Contains(rule.Resources, r.Name) && slices.Contains(rule.APIVersions, r.ID().Version) {
					n++
				}
			}
		}
		return n
	}
	return slices.MaxFunc(served, func(a, b api.Resource) int { return naming(a) - naming(b) }), nil
}

// selfReviews turns a function's access review of the kubeconfig's own user into a
// SelfSubjectAccessReview, which gives the same answer and which every user may create.
type selfReviews struct {
	next http.RoundTripper
	user string
}

func (s selfReviews) RoundTrip(req *http.Request) (*http.Response, error) {
	const group = "/apis/authorization.k8s.io/v1/"
	if req.URL.Path != group+"subjectaccessreviews" {
		return s.next.RoundTrip(req)
	}
	var review authorizationv1.SubjectAccessReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	if review.Spec.User == s.user {
		req.URL.Path, review.Kind = group+"selfsubjectaccessreviews", "SelfSubjectAccessReview"
		review.Spec = authorizationv1.SubjectAccessReviewSpec{ResourceAttributes: review.Spec.ResourceAttributes}
	}
	body, _ := json.Marshal(review) // it was decoded from JSON
	req.Body, req.GetBody, req.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	return s.next.RoundTrip(req)
}
