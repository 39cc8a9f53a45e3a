package images

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestAnOutageIsAFailureAndNeverUnsigned(t *testing.T) {
	faults := map[string]http.HandlerFunc{
		"401 Unauthorized":        answer(http.StatusUnauthorized, ""),
		"403 Forbidden":           answer(http.StatusForbidden, ""),
		"429 Too Many Requests":   answer(http.StatusTooManyRequests, ""),
		"503 Service Unavailable": answer(http.StatusServiceUnavailable, strings.Repeat("x", 2<<20)),
		"EOF":                     func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	}
	for cause, fault := range faults {
		// Each of these is on the way to the only signature.
		for _, place := range []string{"/manifests/1", "/referrers/", "/manifests/sha256:", "/blobs/"} {
			t.Run(cause+" at "+place, func(t *testing.T) {
				b := newBed(t)
				p := b.push("acme/web", "1")
				b.attachBundle(p, b.key.bundle(statement(p.digest, signPredicate)))
				b.intercept(place, fault)
				b.fails(cause, b.tagged(p))

				b.intercept("/", b.store.ServeHTTP)
				b.admitted(b.tagged(p))
			})
		}
	}
}

func TestAProxysErrorPageIsAFailure(t *testing.T) {
	b := newBed(t)
	p := b.pushSigned("acme/web", "1")
	b.intercept("/", answer(http.StatusOK, "<html>Back soon</html>"))
	b.fails("not a manifest", b.tagged(p))
	b.fails("not a manifest", b.pinned(p))
}

func TestAFailureInOnePlaceDoesNotHideASignatureInAnother(t *testing.T) {
	b := newBed(t)
	signed, unsigned := b.pushSigned("acme/web", "1"), b.push("acme/web", "2")
	b.intercept("/referrers/", hang)
	b.admitted(b.tagged(signed))
	b.intercept("/referrers/", answer(http.StatusInternalServerError, ""))
	b.fails("500", b.tagged(unsigned))
}

func TestWhatWasVerifiedOutlastsAnOutage(t *testing.T) {
	// An ingress answers 404 to everything while the registry behind it is away.
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusNotFound} {
		b := newBed(t)
		known, unknown := b.pushSigned("acme/web", "1"), b.pushSigned("acme/web", "2")
		b.admitted(b.tagged(known))
		b.intercept("/", answer(status, "no backend"))
		b.now = b.now.Add(30 * 24 * time.Hour)

		b.admitted(b.pinned(known))
		result, err := b.admit(pod(b.tagged(known)), "")
		must(t, err)
		admissiontest.Want{
			Warnings: []string{"pinned to what the tag last named, since the registry fails"},
			Fields:   map[string]jsontext.Value{"/spec/containers/0/image": encode(t, b.pinned(known))},
		}.Check(t, result, false)
		b.fails(http.StatusText(status), b.tagged(unknown))
		b.fails(http.StatusText(status), b.pinned(unknown))
	}
}

func TestAnUpdateThatLeavesTheImagesAloneAsksNothing(t *testing.T) {
	b := newBed(t)
	p := b.push("acme/web", "1")
	for _, c := range []struct{ now, old, want string }{
		{b.tagged(p), b.tagged(p), b.tagged(p)},
		{"unmatched.invalid/web", "unmatched.invalid/web", "unmatched.invalid/web"},
		// The pod's manifest is applied again.
		{b.tagged(p), b.pinned(p), b.pinned(p)},
	} {
		result, err := b.admit(pod(c.now), pod(c.old))
		must(t, err)
		equal(t, "allowed", result.Allowed, true)
		equal(t, "the image", admissiontest.Field(t, result.Object, "/spec/containers/0/image"), any(c.want))
	}
	equal(t, "requests", b.count(""), 0)
}

func TestOneRegistrysOutageStopsNoOther(t *testing.T) {
	const settings = "rules: [{prefix: $HOST/acme, keys: [$KEY]}, {prefix: $HOST/hub}]"
	for name, fault := range map[string]http.HandlerFunc{"fails": answer(http.StatusBadGateway, ""), "hangs": hang} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.configure(settings)
			ours, theirs := b.pushSigned("acme/web", "1"), b.push("hub/proxy", "1")
			b.admitted(b.tagged(ours))
			b.intercept("/hub/", fault)
			b.timeout = 2 * time.Second

			result, err := b.admit(pod(b.tagged(ours), b.tagged(theirs)), "")
			must(t, err)
			admissiontest.Want{
				Warnings: []string{"spec.containers[1].image: not pinned: look up the tag of " + b.tagged(theirs)},
				Fields:   map[string]jsontext.Value{"/spec/containers/0/image": encode(t, b.pinned(ours))},
			}.Check(t, result, false)
		})
	}

	t.Run("unless the operator chose Fail", func(t *testing.T) {
		b := newBed(t)
		b.configure(settings + "\nfailurePolicy: Fail")
		b.intercept("/hub/", answer(http.StatusBadGateway, ""))
		_, err := b.review("pin", "pods", pod(b.tagged(b.pushSigned("acme/web", "1")), b.name+"/hub/proxy:1"), "")
		if err == nil || !strings.Contains(err.Error(), "502") {
			t.Errorf("got %v, want the registry's 502", err)
		}
	})
}

func TestAnImageThatCannotBeReadCarriesNoUnsignedOneIn(t *testing.T) {
	b := newBed(t)
	b.intercept("/acme/down/", answer(http.StatusBadGateway, ""))
	b.denied("is not signed", b.name+"/acme/down:1", b.tagged(b.push("acme/web", "1")))
}

func TestAnImageIsMirroredAlsoWhileItCannotBePinned(t *testing.T) {
	b := newBed(t)
	b.configure("rules: [{prefix: upstream.invalid/acme, mirror: $HOST/copy}]")
	b.intercept("/copy/", answer(http.StatusServiceUnavailable, ""))
	result, err := b.admit(pod("upstream.invalid/acme/web:1"), "")
	must(t, err)
	admissiontest.Want{
		Warnings: []string{"not pinned: look up the tag"},
		Fields:   map[string]jsontext.Value{"/spec/containers/0/image": encode(t, b.name+"/copy/web:1")},
	}.Check(t, result, false)
}

func TestASignatureWhoseBlobIsGoneIsAFailure(t *testing.T) {
	b := newBed(t)
	p := b.push("acme/web", "1")
	b.attachBundle(p, b.key.bundle(statement(p.digest, signPredicate)))
	b.intercept("/blobs/", answer(http.StatusNotFound, ""))
	b.fails("lacks the blob", b.tagged(p))
}
