package images

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// pinning is what becomes of one image.
type pinning struct {
	image   string
	warning string
	err     error
}

// toPointer turns spec.containers[0].image into spec/containers/0/image.
var toPointer = strings.NewReplacer(".", "/", "[", "/", "]", "")

// pin refuses nothing, since a later webhook may yet replace an image, as Istio's does with "auto".
func (b *behaviour) pin(ctx context.Context, _ *admission.Request, pod, old *object) (admission.Decision, error) {
	changed := changes(pod, old)
	if len(changed) > maxImages {
		return admission.Allow("too-many-images"), nil
	}
	var patch admission.Patch
	var written, warnings []string
	var failure error
	for i, p := range inParallel(ctx, changed, b.pinImage) {
		c := changed[i]
		failure = cmp.Or(failure, p.err)
		if p.warning != "" {
			warnings = append(warnings, c.fields[0]+": "+p.warning)
		}
		if p.image == c.image {
			continue
		}
		written = append(written, p.image)
		for _, field := range c.fields {
			patch.Set(admission.Path("/"+toPointer.Replace(field)), p.image)
		}
	}

	if failure != nil {
		if patch.Empty() || b.cfg.FailurePolicy == config.Fail {
			return admission.Decision{}, failure
		}
		// To fail would drop the other digests and the mirrors too, and verify would then refuse images whose registry is well.
		b.log.Error("pinning only some of a pod's images", "error", failure.Error())
	}
	if patch.Empty() {
		return admission.Allow("nothing-to-pin").Warn(warnings...), nil
	}
	return admission.Mutate("pinned", "write "+strings.Join(written, ", "), &patch).Warn(warnings...), nil
}

func (b *behaviour) pinImage(ctx context.Context, c *change) pinning {
	written, err := parseImage(c.image)
	if err != nil {
		return pinning{image: c.image}
	}
	r, img := b.rules.match(written)
	if !r.pins() || img.digest != "" {
		return pinning{image: img.String()}
	}
	// To apply a pod's manifest again puts back the tag that was pinned. That must not restart it, even if the tag has moved.
	was, _ := parseImage(c.was)
	was.digest = ""
	if was == img {
		return pinning{image: c.was}
	}

	digest, err := b.resolve(ctx, img)
	switch {
	case err != nil:
		return pinning{image: img.String(), warning: "not pinned: " + err.Error(), err: err}
	case digest.Value == "":
		return pinning{image: img.String(), warning: fmt.Sprintf("not pinned: %s is not in the registry", img)}
	}
	img.digest = digest.Value
	p := pinning{image: img.String()}
	if digest.Stale != nil {
		p.warning = fmt.Sprintf("pinned to what the tag last named, since the registry fails: %v", digest.Stale)
	}
	return p
}
