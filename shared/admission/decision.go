package admission

import (
	"context"
	"errors"
	"net/http"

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
	effect   func(context.Context) (Decision, error)
}

type outcome string

const (
	allowed     outcome = "allowed"
	patched     outcome = "patched"
	denied      outcome = "denied"
	wouldPatch  outcome = "would-patch"
	wouldDeny   outcome = "would-deny"
	failed      outcome = "failed"
	turnedAway  outcome = "rejected"
	warningHead         = "admitfn "
)

var errNoDecision = errors.New("the behaviour made no decision")

// Allow admits the request as it is.
func Allow(reason string) Decision { return Decision{outcome: allowed, reason: reason} }

// Mutate admits the request with edits. The summary completes "would ..." in warn mode.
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
	d.warnings = append(d.warnings[:len(d.warnings):len(d.warnings)], warnings...)
	return d
}

// Then attaches a side effect, which runs only in enforce mode and never for a
// dry run. The decision that it returns replaces this one.
func (d Decision) Then(effect func(context.Context) (Decision, error)) Decision {
	d.effect = effect
	return d
}

// Would describes the side effect of an allowed request. The summary completes "would ..." in warn mode.
func (d Decision) Would(summary string) Decision {
	d.message = summary
	return d
}

// under returns what is left of a decision in a mode that does not enforce.
func (d Decision) under(mode config.Mode) Decision {
	soft := Decision{outcome: d.outcome, reason: d.reason, warnings: d.warnings}
	switch d.outcome {
	case denied:
		soft.outcome = wouldDeny
		soft = soft.Warn("would deny: " + d.message)
	case patched:
		soft.outcome = wouldPatch
		soft = soft.Warn("would " + d.message)
	case allowed:
		if d.message != "" {
			soft = soft.Warn("would " + d.message)
		}
	}
	if mode == config.Audit {
		soft.warnings = nil
	}
	return soft
}
