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
func (n *notary) verify(ctx context.Context, req *admission.Request, dv, old *dataVolume) (admission.Decision, error) {
	switch {
	case req.DryRun:
		return admission.Allow("dry-run"), nil
	case dv.Meta().DeletionTimestamp != "":
		return admission.Allow("being-deleted"), nil
	case dv.keepsSource(req, old):
		return admission.Allow("source-unchanged"), nil
	case dv.tokenOptional():
		return admission.Allow("token-optional"), nil
	}
	target := dv.target(req)
	asked := dv.asked(target.Namespace)
	from, err := n.resolve(ctx, asked, target.Namespace)
	switch {
	case err != nil:
		return admission.Decision{}, err
	case from.kind == noSource:
		return admission.Allow("not-a-clone"), nil
	case from.kind == unresolved:
		return admission.Allow("datasource-unresolved"), nil
	case from.kind == missing:
		return admission.Deny("no-datasource", noSuchDataSource(asked)), nil
	}
	return n.judge(ctx, dv.Meta().Annotations[shortToken], clone{from, target})
}

func (n *notary) judge(ctx context.Context, token string, c clone) (admission.Decision, error) {
	if token == "" {
		return unproven("no-token", "is missing"), nil
	}
	keys, err := n.keys.Get(ctx)
	if err != nil {
		return admission.Decision{}, err
	}
	got, fault := keys.Value.open(token, n.now())
	if errors.Is(fault, errForeignKey) && keys.Stale != nil { // the key may be one that was added since
		return admission.Decision{}, fmt.Errorf("the token's key is unknown, and ours may be out of date: %w", keys.Stale)
	}
	return verdict(got, fault, c, keys.Value.signer().id), nil
}

// verdict turns the result of opening a token into a decision.
func verdict(got *claims, fault error, c clone, kid string) admission.Decision {
	switch {
	case errors.Is(fault, errForeignKey):
		return admission.Deny("another-key", fmt.Sprintf("metadata.annotations[%s]: the clone token is signed by another key. Retry; "+
			"if that fails too and CDI's own webhook is in place, the two keys differ: CDI's and admitfn's (kid %s) must be the same",
			shortToken, kid))
	case errors.Is(fault, jwt.ErrTokenExpired):
		return unproven("expired", "has expired")
	case errors.Is(fault, jwt.ErrTokenNotValidYet), errors.Is(fault, jwt.ErrTokenUsedBeforeIssued):
		return unproven("not-valid-yet", "is not valid yet")
	case fault != nil || !got.isClone():
		return unproven("invalid-token", "is not one of CDI's PS256 clone tokens")
	case !got.covers(c):
		return unproven("another-clone", "is for another source or target")
	}
	return admission.Allow("valid-token")
}

func unproven(reason, fault string) admission.Decision {
	return admission.Deny(reason, fmt.Sprintf("metadata.annotations[%s]: the clone token %s, so the clone was not authorized: "+
		"the mint webhook did not answer, or the clone changed after it. Retry; if that fails too, ask an operator to run \"admitfn doctor\"",
		shortToken, fault))
}
