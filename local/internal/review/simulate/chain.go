package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/shared/kube"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// chain calls the functions as an API server does.
type chain []*hook

// hook is a webhook, with the function behind it.
type hook struct {
	catalog.Webhook
	fn *function
}

// write is one request on its way through the chain.
type write struct {
	draft
	request admission.Request
	kind    kind
	old     jsontext.Value
	// finalName is what the API server would make of a generateName before it validates.
	finalName string
	namespace *namespace
	// ofWorkload marks what a workload's controller makes, such as a pod from its template.
	ofWorkload bool

	answers []Answer
	// missingFacts say what a verdict needed to know and could not be told.
	missingFacts []string
}

// Answer is what one function said to one call.
type Answer struct {
	Function, Route string
	// Outcome and Reason are those of the audit log, such as "would-patch" and "opted-out".
	Outcome, Reason string
	Patched, Denied bool
	// Message is the denial's.
	Message  string
	Warnings []string
	// Failure says why the function could not decide. Denied then says whether a cluster refuses the write for that.
	Failure error
	Evidence
}

// handles reports whether any rule covers a request.
func (c chain) handles(req admission.Request) bool {
	return slices.ContainsFunc(c, func(h *hook) bool { return req.Matches(h.Rules) })
}

// sender gives a write to one hook. Its error is for a review that cannot go on, and not for a function that fails.
type sender func(context.Context, *hook, *write) error

// admit sends a write to the mutating hooks, and unless they deny it to the validating ones. A second round of the
// first starts with the built-in plugins again, and calls a hook only if it asks for that and the object has changed since its call.
func (c chain) admit(ctx context.Context, w *write, send sender) (err error) {
	lastSeen := map[*hook]int{}
	round := func(isDue func(*hook) bool) {
		for _, h := range c {
			if err != nil || !isDue(h) {
				continue
			}
			answers := len(w.answers)
			err = send(ctx, h, w)
			if len(w.answers) > answers && h.ReinvocationPolicy == "IfNeeded" {
				lastSeen[h] = w.revision
			}
		}
	}
	round(func(h *hook) bool { return h.Type == config.Mutating && !w.denied() })
	if w.changes != nil {
		w.runPlugins(ctx)
		round(func(h *hook) bool {
			seen, asks := lastSeen[h]
			return asks && seen != w.revision && !w.denied()
		})
	}
	if w.denied() {
		return err
	}
	if w.request.Name == "" {
		w.request.Name = w.finalName
		w.edit().make("metadata").fill("name", w.finalName)
	}
	round(func(h *hook) bool { return h.Type == config.Validating })
	return err
}

// asRegistered calls a hook if an API server would. A match condition that only that can evaluate is taken to hold.
func asRegistered(ctx context.Context, h *hook, w *write) error {
	if w.ofWorkload && (h.fn.Indexed != nil || h.Route == h.fn.OnlyWarns) {
		return nil
	}
	skip, err := h.match(w)
	if err != nil {
		w.lacks("%s: %v; it is taken to hold", h.Function, err)
	}
	if skip == nil {
		return w.call(ctx, h)
	}
	if skip.Failure != nil {
		w.fail(h, fmt.Errorf("its match condition %s fails: %w", skip.Name, skip.Failure), h.FailurePolicy == config.Fail)
	}
	return nil
}

// call makes a dry run.
func (w *write) call(ctx context.Context, h *hook) error {
	request := w.request
	request.UID, request.DryRun = "simulated", true
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	answer, err := h.fn.server.Review(context.WithValue(ctx, cancelKey{}, cancel), h.Route, request.Review(w.json(), w.old))
	cause := context.Cause(ctx)
	if why, isMissing := errors.AsType[missingFactError](cause); isMissing {
		w.lacks("%s", why)
		return nil
	}
	if err == nil {
		return w.take(h, answer)
	}

	// The kinds that [check] cannot read in full are checked here, as far as a function reads them.
	const object jsontext.Pointer = "/request/object"
	if bad, ok := errors.AsType[*json.SemanticError](err); ok && object.Contains(bad.JSONPointer) {
		return invalid(bad.JSONPointer[len(object):], "%s cannot read this value", h.Function)
	}
	if cause != nil || kube.IsStatus(err, http.StatusForbidden) { // the deployed function has a connection and rights of its own
		return fmt.Errorf("%s could not decide: %w", h.Function, cmp.Or(cause, err))
	}
	// A mutating function leaves every failure to its registration.
	failsClosed := h.Type == config.Mutating && h.FailurePolicy == config.Fail && h.fn.Config.Mode(w.request.Namespace) == config.Enforce
	w.fail(h, err, failsClosed || h.fn.server.Refuses(h.Route, &w.request, err))
	return nil
}

type cancelKey struct{}

// giveUp ends the call that ctx belongs to, so that the function does not decide on a guess.
func giveUp(ctx context.Context, cause error) error {
	if cancel, ok := ctx.Value(cancelKey{}).(context.CancelCauseFunc); ok {
		cancel(cause)
	}
	return cause
}

// missingFactError says what a function needs and cannot be told.
type missingFactError string

func (e missingFactError) Error() string { return string(e) }

// fail records that a function could not decide. If a cluster then skips it, the object has not been fully judged.
func (w *write) fail(h *hook, cause error, refused bool) {
	a := Answer{Function: h.Function, Route: h.Route, Outcome: "failed", Reason: "error", Failure: cause, Denied: refused}
	if refused {
		a.Message = fmt.Sprintf("it could not decide, and so the write is refused: %v", cause)
	} else {
		w.lacks("%s could not decide, and a cluster goes on without it: %v", h.Function, cause)
	}
	w.answers = append(w.answers, a)
}

// take records an answer, and applies its patch.
func (w *write) take(h *hook, answer []byte) error {
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(answer, &review); err != nil {
		return err
	}
	r := review.Response
	a := Answer{
		Function: h.Function, Route: h.Route, Outcome: r.AuditAnnotations["outcome"], Reason: r.AuditAnnotations["reason"],
		Patched: r.Patch != nil, Denied: !r.Allowed, Message: cmp.Or(r.Result, &metav1.Status{}).Message, Warnings: r.Warnings,
	}
	if h.fn.Indexed != nil {
		a.Evidence, h.fn.evidence = h.fn.evidence, Evidence{}
	}
	if a.Reason == NotConfigured && h.fn.unconfigured {
		a.Denied, a.Warnings = false, nil
		w.lacks("%s cannot judge this object without its settings; pass the --config that is deployed", h.Function)
	}
	w.answers = append(w.answers, a)
	if !a.Patched {
		return nil
	}
	if err := w.patch(r.Patch); err != nil {
		return fmt.Errorf("apply the patch of %s: %w", h.Function, err)
	}
	setDefaults(w.edit()) // as an API server does after every patch
	return nil
}

func (w *write) denied() bool {
	return slices.ContainsFunc(w.answers, func(a Answer) bool { return a.Denied })
}

func (w *write) lacks(format string, args ...any) {
	w.missingFacts = addOnce(w.missingFacts, fmt.Sprintf(format, args...))
}

// addOnce appends the texts that are neither empty nor there already.
func addOnce(list []string, texts ...string) []string {
	for _, text := range texts {
		if text != "" && !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}
