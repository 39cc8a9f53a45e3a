package admission

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"

	"github.com/admitfn/admitfn/shared/config"
)

// Decision is a behaviour's verdict. The zero Decision admits nothing: it is a failure.
//
// A reason is a short fixed word such as "opted-out". It goes to the function's
// log and the cluster's audit log, so it holds nothing from the object.
type Decision struct {
	outcome  outcome
	reason   string
	message  string
	code     int
	patch    []operation
	warnings []string
	// cause and auditAnnotations are a wrapped handler's own.
	cause            statusCause
	auditAnnotations map[string]string
	effects          []func(context.Context) (Decision, error)
}

type outcome string

const (
	allowed    outcome = "allowed"
	patched    outcome = "patched"
	denied     outcome = "denied"
	wouldPatch outcome = "would-patch"
	wouldDeny  outcome = "would-deny"
	failed     outcome = "failed"
	rejected   outcome = "rejected"
)

func warningHead(function string) string { return "admitfn " + function + ": " }

var errNoDecision = errors.New("the behaviour made no decision")

// Allow admits the request as it is.
func Allow(reason string) Decision { return Decision{outcome: allowed, reason: reason} }

// Mutate admits the request with edits. The summary completes "would ..." in warn mode.
// It is logged, so it names what changes and holds no value of a variable or a Secret.
func Mutate(reason, summary string, patch *Patch) Decision {
	if patch.Empty() {
		return Allow(reason)
	}
	return Decision{outcome: patched, reason: reason, message: summary, patch: patch.operations}
}

// Deny refuses the request with 403. The message names the field, the cause and the cure.
func Deny(reason, message string) Decision {
	return Decision{outcome: denied, reason: reason, message: message, code: http.StatusForbidden}
}

// WithCode changes a denial's status code.
func (d Decision) WithCode(code int) Decision {
	d.code = code
	return d
}

// Warn adds warnings for the user. The core prefixes each with the function's name.
func (d Decision) Warn(warnings ...string) Decision {
	d.warnings = append(slices.Clip(d.warnings), warnings...)
	return d
}

// Then attaches a side effect, which runs only in enforce mode and never for a
// dry run. The effect has the last word on the verdict and the reason. If it allows,
// this decision's edits and warnings are kept, and the effect's own are added.
func (d Decision) Then(effect func(context.Context) (Decision, error)) Decision {
	d.effects = append(slices.Clip(d.effects), effect)
	return d
}

// followedBy joins a decision and the one that its first side effect returned.
func (d Decision) followedBy(next Decision) Decision {
	if next.outcome == denied {
		return next
	}
	next.effects = slices.Concat(next.effects, d.effects[1:])
	added := slices.DeleteFunc(slices.Clone(next.warnings), func(w string) bool { return slices.Contains(d.warnings, w) })
	next.warnings = slices.Concat(d.warnings, added)
	// An effect may return the same Patch again, perhaps with more edits.
	repeats := len(next.patch) >= len(d.patch) && reflect.DeepEqual(next.patch[:len(d.patch)], d.patch)
	if d.outcome == patched && !repeats {
		next.outcome, next.patch = patched, slices.Concat(d.patch, next.patch)
		// Two patches were each written with no knowledge of the other, and so must be resolved against the object.
		next.patch[0].unresolved = next.patch[0].unresolved || len(next.patch) > len(d.patch)
	}
	return next
}

// Would describes the side effect of an allowed request. The summary completes "would ..." in warn mode.
func (d Decision) Would(summary string) Decision {
	d.message = summary
	return d
}

// inMode turns a decision into what warn or audit mode sends: always allowed, with no patch.
func (d Decision) inMode(mode config.Mode) Decision {
	sent := Decision{outcome: d.outcome, reason: d.reason, message: d.message, warnings: d.warnings, auditAnnotations: d.auditAnnotations}
	switch d.outcome {
	case denied:
		sent.outcome = wouldDeny
		sent = sent.Warn("would deny: " + d.message)
	case patched:
		sent.outcome = wouldPatch
		sent = sent.Warn("would " + d.message)
	case allowed:
		if d.message != "" {
			sent = sent.Warn("would " + d.message)
		}
	}
	if mode == config.Audit {
		sent.warnings = nil
	}
	return sent
}
