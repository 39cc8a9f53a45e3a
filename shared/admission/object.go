package admission

import (
	"cmp"
	"errors"

	"github.com/go-json-experiment/json/jsontext"
)

// Object is embedded in a behaviour's view: a struct with only those fields of
// the object that the behaviour reads.
type Object struct {
	// Metadata is nil if the object has none; [Object.Meta] is safe to read.
	Metadata *Meta `json:"metadata"`
}

// Meta is the part of an object's metadata that behaviours read.
type Meta struct {
	Name              string            `json:"name"`
	GenerateName      string            `json:"generateName"`
	Namespace         string            `json:"namespace"`
	UID               string            `json:"uid"`
	Generation        int64             `json:"generation"`
	DeletionTimestamp string            `json:"deletionTimestamp"`
	Labels            map[string]string `json:"labels"`
	Annotations       Annotations       `json:"annotations"`
	OwnerReferences   []Owner           `json:"ownerReferences"`
	// ManagedFields is always empty. Declaring it lets json.Unmarshal skip this large field faster than an unknown one.
	ManagedFields unread `json:"managedFields,omitzero"`
}

// Owner is an owner reference.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
	Controller bool   `json:"controller"`
}

// Meta returns the object's metadata, or empty metadata.
func (o *Object) Meta() *Meta {
	if o.Metadata == nil {
		return &Meta{}
	}
	return o.Metadata
}

// Controller returns the owner that controls the object, or the zero Owner.
func (m *Meta) Controller() Owner {
	for _, owner := range m.OwnerReferences {
		if owner.Controller {
			return owner
		}
	}
	return Owner{}
}

// unread skips a JSON value.
type unread struct{}

func (*unread) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	_, err := dec.ReadValue()
	return err
}

// Annotations are an object's annotations. kubectl's last-applied-configuration is slow to decode,
// so its value is left empty, unless it is over 16 KiB and so matters to [Annotations.Fit].
type Annotations map[string]string

const (
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	// maxBlanked is the size up to which that annotation's value is left out.
	maxBlanked = 16 << 10
)

// Fit reports whether this many more bytes of keys and values stay within the API
// server's limit of 256 KiB. A value that was left out counts as 16 KiB.
func (a Annotations) Fit(more int) bool {
	for key, value := range a {
		more += len(key) + len(value)
		if key == lastApplied && value == "" {
			more += maxBlanked
		}
	}
	return more <= 256<<10
}

// UnmarshalJSONFrom reads a map of strings.
func (a *Annotations) UnmarshalJSONFrom(dec *jsontext.Decoder) (err error) {
	if dec.PeekKind() == 'n' {
		return dec.SkipValue()
	}
	*a, err = readStrings(dec, true)
	return err
}

func readStrings(dec *jsontext.Decoder, blankLastApplied bool) (map[string]string, error) {
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return nil, cmp.Or(err, errNotStrings)
	}
	all := map[string]string{}
	for {
		token, err := dec.ReadToken()
		if err != nil || token.Kind() == '}' {
			return all, err
		}
		key, start := token.String(), dec.InputOffset()
		if token, err = dec.ReadToken(); err != nil {
			return nil, err
		}
		blank := blankLastApplied && key == lastApplied && dec.InputOffset()-start <= maxBlanked
		switch kind := token.Kind(); {
		case kind == 'n', kind == '"' && blank:
			all[key] = ""
		case kind == '"':
			all[key] = token.String()
		default:
			return nil, errNotStrings
		}
	}
}

var errNotStrings = errors.New("annotations must be a map of strings")
