// Package manifest reads YAML and JSON as kubectl does, whose library gives the values. It adds
// what that lacks: lines, limits, and going on to the next document after a broken one.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/admitfn/admitfn/shared/kube/snapshot"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const maxErrors = 1000

// Error is a fault at a place in a file. Line is 0 for the file as a whole.
type Error struct {
	File  string
	Line  int
	Cause error
	// Foreign says that the document does not even resemble a manifest. It may be another tool's.
	Foreign bool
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
	// JSON is nil if an object only stands in for what could not be rendered.
	JSON jsontext.Value
	// text is the source from Line on, for finding a value's line. rendered says that it is not the file's.
	text     []byte
	rendered bool
	// item is set in place of text for an item of a list, and gives its part of the list's tree.
	item func() *yaml.Node
}

// Place puts the document on a line of the file that it was rendered from.
func (d *Document) Place(file string, line int) { d.File, d.Line, d.rendered = file, line, true }

// Object is a document that names its kind. Whoever renders it adds to the fields from Namespace on.
type Object struct {
	Document
	metav1.TypeMeta
	// Namespace is its own or, if it names none, where its deploy tool puts it.
	Name, Namespace string
	// Guesses say which of its values stand in for ones that were not given.
	Guesses []string
	// Unfollowed says what it deploys that could not be rendered.
	Unfollowed []string
	// InBase says that overlays build on its kustomization, and may supply what it lacks.
	InBase bool
	// AlsoState marks an object of the input whose file is named as state too. It is a fact for the others, but not for itself.
	AlsoState bool
}

// Set is the result of reading: every object, and every fault, in input order.
type Set struct {
	Objects []Object
	Errors  []*Error
	// Encrypted names the files in which SOPS has encrypted even a kind.
	Encrypted []string
	aliases   aliasBudget
}

// Read adds the objects of a stream. name is what errors call it.
func (s *Set) Read(name string, r io.Reader) { s.ReadRendered(name, r, nil) }

// ReadRendered is [Set.Read] for Helm's output. It places a document at line 1 of
// the file that template returns for the path in its "# Source:" comment.
func (s *Set) ReadRendered(name string, r io.Reader, template func(path string) string) {
	limit := len(s.Errors) + maxErrors
	for doc, fault := range documents(name, r, template, &s.aliases, false) {
		if fault != nil {
			s.Errors = append(s.Errors, fault)
		} else {
			s.addAll([]Document{doc}, metav1.TypeMeta{})
		}
		if len(s.Errors) >= limit {
			s.Errors = append(s.Errors[:limit], &Error{File: name, Cause: errors.New("too many errors; the rest of the file is not read")})
			return
		}
	}
}

// Settings reads a stream of settings. Unlike kubectl, it refuses a key that is
// given twice, and lets a mapping's own keys beat merged ones wherever they stand.
func Settings(name string, r io.Reader) (all []Document, _ error) {
	for doc, fault := range documents(name, r, nil, new(aliasBudget), true) {
		if fault != nil {
			return nil, fault
		}
		all = append(all, doc)
	}
	return all, nil
}

// addAll gives the implied type to documents that name none, as the items of a PodList may.
func (s *Set) addAll(docs []Document, implied metav1.TypeMeta) {
	for _, doc := range docs {
		if fault := s.add(doc, implied); fault != nil {
			fault.Foreign = !resemblesManifest(doc.JSON)
			s.Errors = append(s.Errors, fault)
		}
	}
}

// add takes an object, or the items of a list.
func (s *Set) add(doc Document, implied metav1.TypeMeta) *Error {
	switch kind := doc.JSON.Kind(); {
	case kind == 'n' || len(bytes.Trim(doc.JSON, "{} \t\n")) == 0:
		return nil
	case kind == '[':
		s.addAll(doc.items("", doc.JSON), implied)
		return nil
	case kind != '{':
		return doc.Fault("", fmt.Errorf("want a Kubernetes object, got %.40s", doc.JSON))
	}

	head := struct {
		metav1.TypeMeta
		Metadata jsontext.Value `json:"metadata"`
		Items    jsontext.Value `json:"items"`
		Sops     jsontext.Value `json:"sops"`
	}{TypeMeta: implied}
	if bad, ok := errors.AsType[*json.SemanticError](json.Unmarshal(doc.JSON, &head)); ok {
		return doc.Fault(bad.JSONPointer, errors.New(bad.JSONPointer.LastToken()+": want a string"))
	}
	itemKind, isList := strings.CutSuffix(head.Kind, "List")
	switch {
	case head.Kind == "":
		return doc.Fault("/kind", errors.New("not a Kubernetes object: it has no kind"))
	case IsEncrypted(head.Kind):
		s.Encrypted = append(s.Encrypted, doc.File)
	case isList && head.Items.Kind() == '[':
		s.addAll(doc.items("/items", head.Items), metav1.TypeMeta{APIVersion: head.APIVersion, Kind: itemKind})
	case head.Kind == "List":
		if head.Items != nil && head.Items.Kind() != 'n' {
			return doc.Fault("/items", errors.New("items: want a list"))
		}
	case head.APIVersion == "":
		return doc.Fault("/apiVersion", errors.New("the "+head.Kind+" has no apiVersion"))
	default:
		var meta struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
		}
		_ = json.Unmarshal(head.Metadata, &meta) // the review says what is wrong with it
		o := Object{Document: doc, TypeMeta: head.TypeMeta, Name: meta.Name, Namespace: meta.Namespace}
		if head.Sops != nil {
			o.Guesses = []string{"SOPS has encrypted some of its values; leave it out with --exclude, and pipe it decrypted to admitfn review -"}
		}
		s.Objects = append(s.Objects, o)
	}
	return nil
}

// items returns the elements of an array that stands at a pointer.
func (d Document) items(at jsontext.Pointer, array jsontext.Value) (items []Document) {
	var values []jsontext.Value
	_ = json.Unmarshal(array, &values) // it is known to be one
	list, _ := d.locate(at)
	hasLines := d.text != nil && !d.rendered && list != nil
	// The tree is too large to keep, so it is parsed again if an item has a fault.
	again := sync.OnceValues(func() (*yaml.Node, int) { return d.locate(at) })
	for i, value := range values {
		item := Document{File: d.File, Line: d.Line, JSON: value}
		if hasLines && len(list.Content) == len(values) {
			item.Line += list.Content[i].Line - 1
			item.item = func() *yaml.Node {
				list, _ := again()
				return list.Content[i]
			}
		}
		items = append(items, item)
	}
	return items
}

// resemblesManifest is true for a JSON object with two of a manifest's keys, since many tools
// have a "kind" or an "apiVersion" of their own. Other text need only mention one of those words.
func resemblesManifest(text []byte) bool {
	var object map[string]jsontext.Value
	if json.Unmarshal(text, &object) != nil {
		text = bytes.ReplaceAll(text, []byte{0}, nil) // a wide encoding must not hide them
		return bytes.Contains(text, []byte("apiVersion")) || bytes.Contains(text, []byte("kind"))
	}
	keys := 0
	for key := range object {
		switch strings.ToLower(key) {
		case "apiversion", "kind", "metadata", "spec", "items":
			keys++
		}
	}
	return keys >= 2
}

// IsEncrypted reports whether a value is one that SOPS has encrypted.
func IsEncrypted(value string) bool { return strings.HasPrefix(value, "ENC[") }

// Defined returns what the CustomResourceDefinitions among some objects make a cluster serve.
func Defined(objects []Object) (all []snapshot.Resource) {
	for _, o := range objects {
		all = append(all, snapshot.Defined(o.Kind, o.JSON)...)
	}
	return all
}
