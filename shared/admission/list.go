package admission

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// List is a slice for views that costs the same for each item to decode, however long it
// is. A plain one grows by a quarter at a time, and so is allocated five times over.
type List[T any] []T

// UnmarshalJSONFrom reads the items in chunks, and joins those once.
func (l *List[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	const chunkLength = 256
	if dec.PeekKind() != '[' {
		return json.UnmarshalDecode(dec, (*[]T)(l))
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	var full [][]T
	var chunk []T
	for dec.PeekKind() != ']' {
		if len(chunk) == chunkLength {
			full, chunk = append(full, chunk), make([]T, 0, chunkLength)
		}
		var item T
		chunk = append(chunk, item)
		if err := json.UnmarshalDecode(dec, &chunk[len(chunk)-1]); err != nil {
			return err
		}
	}
	if *l = chunk; full != nil {
		*l = slices.Concat(append(full, chunk)...)
	}
	_, err := dec.ReadToken()
	return err
}
