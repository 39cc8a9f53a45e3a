// Package kubejson has the options under which JSON v2 reads and writes Kubernetes' own types rightly.
package kubejson

import (
	"bytes"
	stdjson "encoding/json"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Encoding writes values as encoding/json does. By its own rules, omitempty would
// drop "emptyDir: {}" and a pointer to "", and so change what an object means.
var Encoding = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false), json.WithMarshalers(json.MarshalFunc(writeNumber)))

// Decoding refuses a quantity such as 1e-999999999, on which exact arithmetic never ends.
var Decoding = json.JoinOptions(jsonv1.FormatDurationAsNano(true),
	json.WithUnmarshalers(json.JoinUnmarshalers(json.UnmarshalFromFunc(ReadQuantity), json.UnmarshalFunc(readNumber))))

// To JSON v2, encoding/json's Number is a string like any other.
func writeNumber(n stdjson.Number) ([]byte, error)   { return stdjson.Marshal(n) }
func readNumber(raw []byte, n *stdjson.Number) error { return stdjson.Unmarshal(raw, n) }

// Quantity is *resource.Quantity, known by its methods so that a function with no use for that package need not link it.
type Quantity interface {
	json.Unmarshaler
	MilliValue() int64
}

// ReadQuantity decodes a quantity of at most 64 characters, whose exponent has at most three digits.
func ReadQuantity(dec *jsontext.Decoder, into Quantity) error {
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	text := bytes.Trim(raw, `" `)
	var exponent []byte
	if at := bytes.LastIndexAny(text, "eE"); at >= 0 {
		exponent = bytes.TrimLeft(text[at+1:], "+-")
	}
	if len(text) > 64 || len(exponent) > 3 {
		return errors.New("the quantity is out of range")
	}
	return into.UnmarshalJSON(raw)
}
