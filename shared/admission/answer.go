package admission

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/internal/kubejson"
)

// answer is an AdmissionReview with a response: our own, or a wrapped handler's.
type answer struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Response   *response `json:"response"`
}

type response struct {
	UID              string           `json:"uid"`
	Allowed          bool             `json:"allowed"`
	Status           status           `json:"status,omitzero"`
	PatchType        string           `json:"patchType,omitzero"`
	Patch            []byte           `json:"patch,omitzero"`
	Warnings         []string         `json:"warnings,omitzero"`
	AuditAnnotations auditAnnotations `json:"auditAnnotations"`
}

type auditAnnotations struct {
	Outcome outcome `json:"outcome"`
	Reason  string  `json:"reason"`
	// Others are a wrapped handler's own.
	Others map[string]string `json:",embed"`
}

type status struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	statusCause
}

// statusCause is what a wrapped handler tells a client's program of a denial.
type statusCause struct {
	Reason  string         `json:"reason,omitzero"`
	Details jsontext.Value `json:"details,omitzero"`
}

var answerOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), repeatsAllowed)

// encode writes the AdmissionReview that answers this one, in the version that was asked.
func (rv *review) encode(function string, d Decision) ([]byte, error) {
	r := response{UID: rv.request.UID, Allowed: d.outcome != denied}
	r.AuditAnnotations = auditAnnotations{d.outcome, d.reason, d.auditAnnotations}
	for _, warning := range d.warnings {
		r.Warnings = append(r.Warnings, warningHead(function)+strings.Map(printable, warning))
	}
	switch d.outcome {
	case denied:
		r.Status = status{d.code, d.message, d.cause}
	case patched:
		patch, err := encodeValue(d.patch)
		if err != nil {
			return nil, fmt.Errorf("encode the patch: %w", err)
		}
		r.PatchType, r.Patch = "JSONPatch", patch
	}
	return json.Marshal(&answer{rv.apiVersion, "AdmissionReview", &r}, answerOptions)
}

// encodeValue writes a value of the behaviour's, whose own method to encode it may panic.
func encodeValue(value any) (jsontext.Value, error) {
	return guarded(func() (jsontext.Value, error) { return json.Marshal(value, kubejson.Encoding) })
}

// printable replaces control characters: the API server drops a warning that has one.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}
