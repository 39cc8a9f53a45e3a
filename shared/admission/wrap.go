package admission

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/internal/recorder"
)

// HandleHTTP makes a handler from one that speaks AdmissionReview over HTTP, such as
// controller-runtime's admission.Webhook. It is called in this process, at the path "/ROUTE".
//
// Outside enforce mode it is told that each request is a dry run, so that it writes nothing.
// An HTTP error is a failure. So is a denial coded 500, which is how controller-runtime answers a panic.
func HandleHTTP(handler http.Handler) Handler {
	return Handler{decode: func(body []byte) (*review, error) {
		rv, object, _, err := decodeReview[typedObject](body)
		if err != nil {
			return nil, err
		}
		body = bytes.Clone(body) // the handler may outlive the request's buffer
		rv.decide = func(ctx context.Context, route string, enforced bool) (Decision, error) {
			whole, err := wholeReview(body, rv.request, object, rv.request.DryRun || !enforced)
			if err != nil {
				return Decision{}, err
			}
			return callHandler(ctx, handler, route, whole)
		}
		return rv, nil
	}}
}

type typedObject struct {
	Object
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type groupVersionKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// wholeReview sets dryRun, and adds what an API server always sends but the commands and the golden cases leave out.
func wholeReview(body []byte, req *Request, object *typedObject, dryRun bool) ([]byte, error) {
	var whole struct {
		Request struct {
			Kind               groupVersionKind `json:"kind"`
			RequestKind        groupVersionKind `json:"requestKind"`
			RequestResource    Resource         `json:"requestResource"`
			RequestSubResource string           `json:"requestSubResource,omitempty"`
			DryRun             bool             `json:"dryRun"`
			Rest               jsontext.Value   `json:",embed"`
		} `json:"request"`
		Rest jsontext.Value `json:",embed"`
	}
	r := &whole.Request
	r.Kind = groupVersionKind{Version: object.APIVersion, Kind: object.Kind}
	if group, version, ok := strings.Cut(object.APIVersion, "/"); ok {
		r.Kind.Group, r.Kind.Version = group, version
	}
	r.RequestKind, r.RequestResource, r.RequestSubResource = r.Kind, req.Resource, req.SubResource
	if err := json.Unmarshal(body, &whole, repeatsAllowed); err != nil {
		return nil, decodeError{err}
	}
	r.DryRun = dryRun
	return json.Marshal(whole, repeatsAllowed)
}

func callHandler(ctx context.Context, handler http.Handler, route string, body []byte) (Decision, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "/"+route, bytes.NewReader(body))
	if err != nil {
		return Decision{}, err
	}
	r.Header.Set("Content-Type", "application/json")
	w := recorder.New()
	handler.ServeHTTP(w, r)
	if w.Status/100 != 2 {
		return Decision{}, fmt.Errorf("the handler answered %d: %s", w.Status, bytes.TrimSpace(w.Bytes()))
	}
	var given answer
	if json.Unmarshal(w.Bytes(), &given) != nil || given.Response == nil {
		return Decision{}, errors.New("the handler's answer is not an AdmissionReview with a response")
	}
	d, err := given.Response.decision()
	d.cause, d.auditAnnotations = given.Response.Status.statusCause, given.Response.AuditAnnotations.Others
	return d.Warn(given.Response.Warnings...), err
}

// valuesAsGiven keeps the text of a patch's values, so that null stays and no number is rounded.
var valuesAsGiven = json.WithUnmarshalers(json.UnmarshalFunc(func(raw []byte, into *any) error {
	*into = jsontext.Value(bytes.Clone(raw))
	return nil
}))

func (r *response) decision() (Decision, error) {
	message := cmp.Or(r.Status.Message, r.Status.Reason, "the handler gave no reason")
	switch {
	case !r.Allowed && r.Status.Code == http.StatusInternalServerError:
		return Decision{}, errors.New("the handler failed: " + message)
	case !r.Allowed:
		return Deny("handler", message).WithCode(max(r.Status.Code, http.StatusBadRequest)), nil // as an API server does
	case len(r.Patch) == 0:
		return Allow("handler"), nil
	}
	var patch Patch
	if json.Unmarshal(r.Patch, &patch.operations, valuesAsGiven) != nil {
		return Decision{}, errors.New("the handler's patch is not a JSON Patch")
	}
	var paths []string
	for _, edit := range patch.operations {
		paths = append(paths, string(edit.Path))
	}
	slices.Sort(paths)
	return Mutate("handler", shorten("change "+strings.Join(slices.Compact(paths), ", ")), &patch), nil
}
