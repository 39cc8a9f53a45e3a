// Package manifest reads YAML and JSON as people have them, and as kubectl reads
// them: many documents, lists, anchors, YAML 1.1 booleans, any line ending, and
// UTF-8, UTF-16 or UTF-32.
//
// A broken document is reported with its line, and the others are still read.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The limits on one document. docs/commands.md states them.
const (
	maxSize  = 16 << 20
	maxDepth = 200
	// Aliases may add aliasFactor times the document's own size, or minAliased bytes if
	// that is more. A fixed allowance alone would let many small documents add up.
	aliasFactor = 10
	minAliased  = 256 << 10
)

// Error is a fault at a place in a file. Line is 0 for the file as a whole.
type Error struct {
	File  string
	Line  int
	Cause error
}

func (e *Error) Error() string {
	switch {
	case e.Line == 0:
		return e.File + ": " + e.Cause.Error()
	case e.File == "":
		return fmt.Sprintf("line %d: %v", e.Line, e.Cause)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }

// Document is a value and the place it came from.
type Document struct {
	File string
	Line int
	// JSON breaks its lines where the source did, which is how [Document.Fault] finds a line.
	JSON jsontext.Value
}

// Fault returns an error at the line of a value or, if it is absent, of its nearest parent.
func (d Document) Fault(at jsontext.Pointer, cause error) *Error {
	decoder := jsontext.NewDecoder(bytes.NewReader(d.JSON))
	var offset int64
	var nearest jsontext.Pointer
	// Within a value that is off the way, only the depth is looked at.
	const onTheWay = math.MaxInt
	for aside := onTheWay; nearest != at; {
		token, err := decoder.ReadToken()
		if err != nil {
			break
		}
		if decoder.StackDepth() >= aside {
			continue
		}
		here := decoder.StackPointer()
		if aside = onTheWay; !here.Contains(at) && (token.Kind() == '{' || token.Kind() == '[') {
			aside = decoder.StackDepth()
		} else if len(here) > len(nearest) && here.Contains(at) {
			nearest, offset = here, decoder.InputOffset()
		}
	}
	return &Error{d.File, d.Line + lines(d.JSON[:offset]), cause}
}

func lines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// Object is a document that names its kind.
type Object struct {
	Document
	APIVersion, Kind string
}

// Set is the result of reading: every object, and every fault, in input order.
type Set struct {
	Objects []Object
	Errors  []*Error
}

// Read adds the objects of a stream. name is what errors call it.
func (s *Set) Read(name string, r io.Reader) {
	for _, p := range documents(name, r, false) {
		if p.fault != nil {
			s.Errors = append(s.Errors, p.fault)
		}
		for _, doc := range p.docs {
			s.add(doc, Object{}, 0)
		}
	}
}

// Settings reads a stream of settings. Unlike kubectl, it refuses a key that is
// given twice, and lets a mapping's own keys beat merged ones wherever they stand.
func Settings(name string, r io.Reader) ([]Document, error) {
	var all []Document
	for _, p := range documents(name, r, true) {
		if p.fault != nil {
			return nil, p.fault
		}
		all = append(all, p.docs...)
	}
	return all, nil
}

// add takes an object, or the items of a list. Those of a PodList and the like may leave their kind out.
func (s *Set) add(doc Document, implied Object, depth int) {
	const maxLists = 8 // each level reads its items again
	var head struct {
		APIVersion string         `json:"apiVersion"`
		Kind       string         `json:"kind"`
		Items      jsontext.Value `json:"items"`
	}
	fault := func(at jsontext.Pointer, cause string) { s.Errors = append(s.Errors, doc.Fault(at, errors.New(cause))) }
	switch kind := doc.JSON.Kind(); {
	case depth > maxLists:
		fault("", "lists are nested more than "+strconv.Itoa(maxLists)+" deep")
		return
	case kind == 'n':
		return
	case kind == '[':
		s.addItems(doc, implied, depth)
		return
	case kind != '{':
		fault("", fmt.Sprintf("want a Kubernetes object, got %.40s", doc.JSON))
		return
	}
	if bad, ok := errors.AsType[*json.SemanticError](json.Unmarshal(doc.JSON, &head)); ok {
		fault(bad.JSONPointer, bad.JSONPointer.LastToken()+": want a string")
		return
	}
	item, isList := strings.CutSuffix(head.Kind, "List")
	switch {
	case head.APIVersion == "" && head.Kind == "" && len(bytes.Trim(doc.JSON, "{} \t\n")) == 0:
	case head.APIVersion == "" && head.Kind == "" && implied.Kind != "":
		implied.Document = doc
		s.Objects = append(s.Objects, implied)
	case head.Kind == "":
		fault("/kind", "not a Kubernetes object: it has no kind")
	case isList && head.Items.Kind() == '[':
		items := Document{doc.File, doc.Fault("/items/0", nil).Line, head.Items}
		items.Line -= lines(head.Items[:len(head.Items)-len(bytes.TrimLeft(head.Items, "[ \t\n"))])
		s.addItems(items, Object{APIVersion: head.APIVersion, Kind: item}, depth)
	case head.Kind == "List" && len(head.Items) > 0 && head.Items.Kind() != 'n':
		fault("/items", "items: want a list")
	case head.Kind == "List":
	case head.APIVersion == "":
		fault("/apiVersion", "the "+head.Kind+" has no apiVersion")
	default:
		s.Objects = append(s.Objects, Object{doc, head.APIVersion, head.Kind})
	}
}

func (s *Set) addItems(list Document, implied Object, depth int) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(list.JSON))
	_, _ = decoder.ReadToken() // the bracket; the text is known to be valid
	items, _ := values(list, decoder)
	for _, item := range items {
		s.add(item, implied, depth+1)
	}
}

// values returns what a decoder of doc has left before the end of the text or of its list.
func values(doc Document, decoder *jsontext.Decoder) ([]Document, error) {
	var all []Document
	for line, counted := doc.Line, 0; decoder.StackDepth() == 0 || decoder.PeekKind() != ']'; {
		value, err := decoder.ReadValue()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a value cut short
			break
		} else if err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		start := end - len(value)
		line, counted = line+lines(doc.JSON[counted:start]), start
		all = append(all, Document{doc.File, line, doc.JSON[start:end:end]})
	}
	return all, nil
}
