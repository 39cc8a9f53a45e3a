package clonetoken

import (
	"context"
	"errors"
	"fmt"

	"github.com/golang-jwt/jwt/v5"

	"github.com/admitfn/admitfn/shared/admission"
)

// verify is registered under Fail, so a tenant can learn its URL. It must sign
// nothing and ask nothing about a user's rights.
func (w *webhook) verify(ctx context.Context, req *admission.Request, dv, old *dataVolume) (admission.Decision, error) {
	target := dv.target(req)
	asked := dv.asked(target.Namespace)
	claimsAGrant := dv.hasToken() || dv.has(markerAnnotation)
	switch {
	case req.DryRun:
		return admission.Allow("dry-run"), nil
	case dv.Meta().DeletionTimestamp != "":
		return admission.Allow("being-deleted"), nil
	case asked.kind == noSource:
		return admission.Allow("not-a-clone"), nil
	case dv.has(prePopulated), dv.has(checkStaticVolume) && !claimsAGrant:
		return admission.Allow("token-optional"), nil
	case dv.startsClone(req, old), dv.bringsToken(old):
		return w.verifyClone(ctx, dv, asked, target)
	// CDI's controller makes this update only once. Refused, it tries again until the mint route is back.
	case dv.has(markerAnnotation) && dv.Status.Phase != "Succeeded":
		return admission.Deny("marker-not-exchanged", fmt.Sprintf("metadata.annotations[%s]: this update was to exchange the marker "+
			"for a clone token, but the mint webhook did not answer. %s", markerAnnotation, retry)), nil
	}
	return admission.Allow("source-unchanged"), nil
}

func (w *webhook) verifyClone(ctx context.Context, dv *dataVolume, asked source, target ref) (admission.Decision, error) {
	from, err := w.resolve(ctx, asked, target.Namespace)
	switch {
	case err != nil:
		return admission.Decision{}, err
	case from.kind == missing:
		return admission.Deny("no-datasource", noSuchDataSource(asked)), nil
	case from.kind == unresolved && !dv.hasToken():
		return admission.Allow("datasource-unresolved"), nil
	case from.kind == unresolved:
		return badToken("another-clone", "is for another source or target"), nil
	case dv.has(shortToken) || !dv.has(markerAnnotation):
		return w.verifyToken(ctx, dv.annotation(shortToken), clone{from, target})
	}
	// A marker counts under either trust, since instances of both run side by side while the setting changes.
	_, err = w.openMarker(ctx, dv.annotation(markerAnnotation), clone{from, target})
	if void, ok := errors.AsType[*voidMarker](err); ok {
		return notAuthorized(void.reason, markerAnnotation, void.Error()), nil
	}
	return admission.Allow("valid-marker"), err
}

func (w *webhook) verifyToken(ctx context.Context, token string, c clone) (admission.Decision, error) {
	if token == "" {
		return badToken("no-token", "is missing"), nil
	}
	keys, err := w.keys.Get(ctx)
	if err != nil {
		return admission.Decision{}, err
	}
	got, fault := keys.Value.open(token, w.now())
	if errors.Is(fault, jwt.ErrTokenSignatureInvalid) && keys.Stale != nil { // the key may be one that was added since
		return admission.Decision{}, fmt.Errorf("the token's key is unknown, and ours may be out of date: %w", keys.Stale)
	}
	return verdict(got, fault, c, keys.Value.signer().id), nil
}

// verdict turns the result of opening a token into a decision.
func verdict(got *claims, fault error, c clone, kid string) admission.Decision {
	switch {
	case errors.Is(fault, jwt.ErrTokenSignatureInvalid):
		return admission.Deny("another-key", fmt.Sprintf("metadata.annotations[%s]: the clone token is signed by another key. Retry; "+
			"if that fails too and CDI's own webhook is in place, the two keys differ: CDI's and admitfn's (kid %s) must be the same",
			shortToken, kid))
	case errors.Is(fault, jwt.ErrTokenExpired):
		return badToken("expired", "has expired")
	case errors.Is(fault, jwt.ErrTokenNotValidYet), errors.Is(fault, jwt.ErrTokenUsedBeforeIssued):
		return badToken("not-valid-yet", "is not valid yet")
	case fault != nil || !got.isClone():
		return badToken("invalid-token", "is not one of CDI's PS256 clone tokens")
	case !got.covers(c):
		return badToken("another-clone", "is for another source or target")
	}
	return admission.Allow("valid-token")
}

const retry = `Retry; if that fails too, ask an operator to run "admitfn doctor"`

func badToken(reason, fault string) admission.Decision {
	return notAuthorized(reason, shortToken, "the clone token "+fault)
}

func notAuthorized(reason, annotation, fault string) admission.Decision {
	return admission.Deny(reason, fmt.Sprintf("metadata.annotations[%s]: %s, so the clone was not authorized: "+
		"the mint webhook did not answer, or the clone changed after it. %s", annotation, fault, retry))
}
