package clonetoken

import (
	"context"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/admitfn/admitfn/shared/admission"
)

func (n *notary) mint(ctx context.Context, req *admission.Request, dv, old *dataVolume) (admission.Decision, error) {
	if dv.Meta().DeletionTimestamp != "" {
		return admission.Allow("being-deleted"), nil
	}
	// Only the update that asks is served. Any other may come from CDI's own
	// controller, which can read every disk.
	if dv.keepsSource(req, old) && (!dv.has(remint) || old.has(remint)) {
		return admission.Allow("source-unchanged"), nil
	}
	target := dv.target(req)
	asked := dv.asked(target.Namespace)
	from, err := n.resolve(ctx, asked, target.Namespace)
	switch {
	case err != nil:
		return admission.Decision{}, err
	case from.kind == noSource:
		return withoutToken(dv, "not-a-clone"), nil
	case from.kind == missing:
		return refuse(dv, "no-datasource", noSuchDataSource(asked)), nil
	case from.kind == unresolved:
		return withoutToken(dv, "datasource-unresolved").Warn(fmt.Sprintf("DataSource %s names no disk yet, so there is no token "+
			"and a clone across namespaces will stall; once it does, add the annotation %s", asked.ref, remint)), nil
	case from.Namespace == target.Namespace:
		return n.grant(ctx, req, dv, clone{from, target}, "same-namespace")
	}
	switch access, err := n.authorize(ctx, req.User, from); {
	case err != nil:
		return admission.Decision{}, err
	case !access.permitted: // first, so that only those with a right there learn whether it exists
		return refuse(dv, "not-permitted", notPermitted(req.User.Username, asked, from)), nil
	case !access.namespaceExists:
		return refuse(dv, "no-source-namespace", fmt.Sprintf("%s: the source namespace %.*q does not exist; correct it, "+
			"or mark a restored volume with the annotation cdi.kubevirt.io/storage.prePopulated", asked.field(), maxName, from.Namespace)), nil
	}
	return n.grant(ctx, req, dv, clone{from, target}, "permitted")
}

// refuse withholds the token. That is a denial, with CDI's code, unless the volume can do without one.
func refuse(dv *dataVolume, reason, message string) admission.Decision {
	if dv.tokenOptional() {
		return withoutToken(dv, "token-optional")
	}
	return admission.Deny(reason, message).WithCode(http.StatusUnprocessableEntity)
}

func withoutToken(dv *dataVolume, reason string) admission.Decision {
	patch := cleanUp(dv)
	patch.Unannotate(&dv.Object, shortToken)
	return admission.Mutate(reason, "remove the clone tokens", patch)
}

// cleanUp removes a long token, which belongs to another object or source and would
// keep CDI's controller from making the right one, and the request to mint again.
func cleanUp(dv *dataVolume) *admission.Patch {
	patch := &admission.Patch{}
	patch.Unannotate(&dv.Object, longToken)
	patch.Unannotate(&dv.Object, remint)
	return patch
}

// grant writes the token of a clone that has been authorized.
func (n *notary) grant(ctx context.Context, req *admission.Request, dv *dataVolume, c clone, reason string) (admission.Decision, error) {
	patch := cleanUp(dv)
	if prefix := dv.Meta().GenerateName; c.to.Name == "" && prefix != "" {
		c.to.Name = generateName(prefix)
		patch.SetName(&dv.Object, c.to.Name)
	}
	if c.to.Name == "" { // the API server refuses this, in its own words
		return withoutToken(dv, "no-name"), nil
	}
	if req.DryRun {
		patch.Unannotate(&dv.Object, shortToken)
		return admission.Mutate("would-mint", "authorize the clone", patch), nil
	}
	keys, err := n.keys.Get(ctx)
	if err != nil {
		return admission.Decision{}, err
	}
	key, now := keys.Value.signer(), n.now()
	if dv.has(remint) || !key.justSigned(dv.Meta().Annotations[shortToken], c, now, n.lifetime) {
		token, err := key.sign(c, now, n.lifetime)
		if err != nil {
			return admission.Decision{}, err
		}
		patch.Annotate(&dv.Object, shortToken, token)
	}
	return admission.Mutate(reason, "add a clone token", patch), nil
}

// generateName does what the API server would do after us, too late for the token.
func generateName(prefix string) string {
	const maxPrefix, suffix = 58, 5
	return prefix[:min(len(prefix), maxPrefix)] + rand.String(suffix)
}
