package admission

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/admitfn/admitfn/shared/config"
)

// Handler serves one route. Make one with [Handle], [HandleHTTP] or [HandleEvents].
type Handler struct {
	decode func(body []byte) (*review, error)
	read   func(Delivery, []byte) ([]Event, error)
}

// review is a decoded AdmissionReview, bound to the behaviour that will decide it.
type review struct {
	apiVersion string
	request    *Request
	body       []byte
	// object is nil if it could not be read. old is nil unless the operation is an UPDATE.
	object, old *Meta
	isProbe     bool
	// decide is told the route, and whether the function acts on its decision.
	decide func(ctx context.Context, route string, enforced bool) (Decision, error)
}

// selectedBy reports whether an API server would send the review to a route with this objectSelector.
func (rv *review) selectedBy(selector config.Selector) bool {
	if rv.object == nil || selector.Matches(rv.object.Labels) {
		return true
	}
	return rv.old != nil && selector.Matches(rv.old.Labels)
}

type envelope[T any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Request    *struct {
		Request
		Object    *T `json:"object"`
		OldObject *T `json:"oldObject"`
	} `json:"request"`
}

// view is a type that embeds [Object].
type view interface{ Meta() *Meta }

// Handle makes a handler from a function that decides on an object. T is any type that JSON decodes into,
// such as corev1.Pod. The fastest is a view: a struct that embeds [Object] and has only the fields that are read.
//
// The object is never nil: for a DELETE it is the one being deleted. The old one is nil unless the operation is an UPDATE.
func Handle[T any](admit func(ctx context.Context, req *Request, object, old *T) (Decision, error)) Handler {
	return Handler{decode: func(body []byte) (*review, error) {
		rv, object, old, err := decodeReview[T](body)
		if err == nil && rv.object == nil {
			rv, _, _, err = decodeReview[Object](body) // T is no view, so the metadata takes a pass of its own
		}
		if err != nil {
			return nil, err
		}
		rv.decide = func(ctx context.Context, _ string, _ bool) (Decision, error) {
			return admit(ctx, rv.request, object, old)
		}
		return rv, nil
	}}
}

// looseTags takes the tags that only encoding/json does, such as ",inline,omitempty". It comes second, as its errors do not say where they are.
var looseTags = json.JoinOptions(viewOptions, jsonv1.ReportErrorsWithLegacySemantics(true), jsonv1.StringifyWithLegacySemantics(true))

// decodeReview reads a review and its objects in one pass. It finds their metadata only if T is a view.
func decodeReview[T any](body []byte) (rv *review, object, old *T, err error) {
	if len(body) == 0 {
		return nil, nil, nil, errors.New("the body is empty")
	}
	var e envelope[T]
	if err := decodeView(body, &e); err != nil {
		e = envelope[T]{}
		if json.Unmarshal(body, &e, looseTags) != nil {
			return nil, nil, nil, decodeError{err}
		}
	}
	if err := e.check(); err != nil {
		return nil, nil, nil, err
	}
	if object, old, err = e.objects(); err != nil {
		return nil, nil, nil, err
	}
	rv = &review{apiVersion: e.APIVersion, request: &e.Request.Request, body: body, object: metaOf(object), old: metaOf(old)}
	if rv.object != nil {
		_, annotated := rv.object.Annotations[ProbeAnnotation]
		rv.isProbe = annotated && rv.request.DryRun
	}
	return rv, object, old, nil
}

func metaOf[T any](object *T) *Meta {
	if v, ok := any(object).(view); ok && object != nil {
		return v.Meta()
	}
	return nil
}

func (e *envelope[T]) check() error {
	switch {
	case e.APIVersion != "admission.k8s.io/v1" && e.APIVersion != "admission.k8s.io/v1beta1":
		return fmt.Errorf("unknown apiVersion %.64q: want admission.k8s.io/v1 or v1beta1", e.APIVersion)
	case e.Kind != "AdmissionReview":
		return fmt.Errorf("unknown kind %.64q: want AdmissionReview", e.Kind)
	case e.Request == nil:
		return errors.New("the review has no request")
	case e.Request.UID == "":
		return errors.New("the review has no request.uid")
	}
	return nil
}

func (e *envelope[T]) objects() (object, old *T, err error) {
	req := e.Request
	switch {
	case req.Operation == Delete && req.OldObject == nil:
		return nil, nil, errors.New("the review of a DELETE has no request.oldObject")
	case req.Operation == Delete:
		return req.OldObject, nil, nil
	case req.Object == nil:
		return nil, nil, errors.New("the review has no request.object")
	case req.Operation == Update && req.OldObject == nil:
		return nil, nil, errors.New("the review of an UPDATE has no request.oldObject")
	}
	return req.Object, req.OldObject, nil
}

// unreadable makes a review that fails with the cause, so that it can still be exempted or answered.
// head need only be the start of the body, since an API server sends the request before its
// objects. If that does not say which write this is, the cause is returned.
func unreadable(head []byte, cause error) (*review, error) {
	var e envelope[unread]
	_ = json.Unmarshal(head, &e, repeatsAllowed) // it keeps what it read before the error
	if e.check() != nil || e.Request.Operation == "" || e.Request.Resource.Resource == "" {
		return nil, cause
	}
	fail := func(context.Context, string, bool) (Decision, error) { return Decision{}, cause }
	return &review{apiVersion: e.APIVersion, request: &e.Request.Request, decide: fail}, nil
}

// maxListed bounds the memory for decoding: the three bytes "{}," can stand for a container of 400.
const maxListed = 50_000

// checkListed refuses a review whose lists hold too many objects.
func checkListed(body []byte) error {
	if len(body) <= len("{},")*maxListed {
		return nil
	}
	if bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("null")) <= maxListed {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(body), repeatsAllowed)
	for listed := 0; listed <= maxListed; {
		parent, _ := dec.StackIndex(dec.StackDepth())
		token, err := dec.ReadToken()
		if err != nil {
			return nil //nolint:nilerr // the end, or a fault that decoding will name
		}
		isObject := token.Kind() == '{' || token.Kind() == 'n'
		if parent == '[' && isObject {
			listed++
		}
	}
	return reject(http.StatusRequestEntityTooLarge, "the review's lists hold over 50,000 objects")
}

// decodeError says where decoding stopped. The library's own text quotes values,
// which must not reach a log.
type decodeError struct{ cause error }

func (e decodeError) Unwrap() error { return e.cause }

func (e decodeError) Error() string {
	if bad, ok := errors.AsType[*json.SemanticError](e.cause); ok {
		return fmt.Sprintf("malformed review: unexpected value at %.200q", bad.JSONPointer)
	}
	bad, ok := errors.AsType[*jsontext.SyntacticError](e.cause)
	switch {
	case !ok:
		return "malformed JSON"
	case bad.Err != nil && strings.Contains(bad.Err.Error(), "max depth"):
		return "the JSON is nested too deep"
	}
	return fmt.Sprintf("malformed JSON at byte %d", bad.ByteOffset)
}
