package admissiontest

import (
	"cmp"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission"
)

// Result is an answer to a review, with its patch applied.
type Result struct {
	Allowed  bool
	Code     int
	Message  string
	Reason   string
	Warnings []string
	Patch    []byte
	// Object is the object as admitted.
	Object jsontext.Value
}

// Body returns a v1 AdmissionReview. old may be nil. For a DELETE, object is the one being deleted.
func Body(_ testing.TB, req admission.Request, object, old jsontext.Value) []byte {
	return req.Review(asReviewed(req, object, old))
}

// asReviewed makes the object of a DELETE the old one.
func asReviewed(req admission.Request, object, old jsontext.Value) (_, _ jsontext.Value) {
	if req.Operation == admission.Delete && old == nil {
		return nil, object
	}
	return object, old
}

// Review sends a write to a route, or to the main one if route is empty. The
// error is the function's failure.
func Review(t testing.TB, s *admission.Server, route string, req admission.Request, object, old jsontext.Value) (Result, error) {
	t.Helper()
	if routes := s.Config().Routes(); route == "" && len(routes) > 0 {
		route = routes[0].Name
	}
	answer, err := s.Review(t.Context(), route, Body(t, req, object, old))
	if err != nil {
		return Result{}, err
	}
	return Apply(t, answer, object), nil
}

// Apply reads an answer and applies its patch with an independent library.
func Apply(t testing.TB, answer []byte, object jsontext.Value) Result {
	t.Helper()
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(answer, &review); err != nil || review.Response == nil {
		t.Fatalf("the answer %q is not a review: %v", answer, err)
	}
	r, status := review.Response, cmp.Or(review.Response.Result, &metav1.Status{})
	result := Result{r.Allowed, int(status.Code), status.Message, r.AuditAnnotations["reason"], r.Warnings, r.Patch, object}
	if r.Patch == nil {
		return result
	}
	patch, err := jsonpatch.DecodePatch(r.Patch)
	if err == nil {
		result.Object, err = patch.Apply(object)
	}
	if err != nil {
		t.Fatalf("the patch does not apply: %v\npatch: %s\nobject: %s", err, r.Patch, object)
	}
	return result
}
