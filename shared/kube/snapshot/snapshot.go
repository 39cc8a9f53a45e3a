// Package snapshot answers a [kube.Client]'s reads from a set of manifests, so
// that a behaviour can decide with no cluster. It refuses every write.
package snapshot

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/kube"
)

// Snapshot is an [http.RoundTripper] for [kube.New]. The zero value is an empty cluster.
type Snapshot struct {
	collections map[string]map[string]jsontext.Value
}

// Add stores an object under the namespace in its metadata, replacing one of the same name.
func (s *Snapshot) Add(object jsontext.Value) error {
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(object, &head); err != nil {
		return fmt.Errorf("read the object's kind and name: %w", err)
	}
	collection := kube.Path(head.APIVersion, kube.Plural(head.Kind), head.Metadata.Namespace, "")
	s.Put(collection+"/"+url.PathEscape(head.Metadata.Name), object)
	return nil
}

// Put stores an object at a path that [kube.Path] made.
func (s *Snapshot) Put(at string, object jsontext.Value) {
	collection, name := path.Split(at)
	if s.collections == nil {
		s.collections = map[string]map[string]jsontext.Value{}
	}
	if s.collections[collection] == nil {
		s.collections[collection] = map[string]jsontext.Value{}
	}
	s.collections[collection][name] = object
}

// Get returns the object at a path, or nil.
func (s *Snapshot) Get(at string) jsontext.Value {
	collection, name := path.Split(at)
	return s.collections[collection][name]
}

// List returns a collection's objects in the order of their names.
func (s *Snapshot) List(collection string) []jsontext.Value {
	objects := s.collections[collection+"/"]
	items := make([]jsontext.Value, 0, len(objects))
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		items = append(items, objects[name])
	}
	return items
}

// RoundTrip answers a GET of one object, or a list in one page.
func (s *Snapshot) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return respond(http.StatusMethodNotAllowed, []byte(`{"message":"a snapshot is read-only"}`)), nil
	}
	if req.URL.Query().Has("limit") {
		body := []byte(`{"metadata":{},"items":[`)
		for _, item := range s.List(req.URL.EscapedPath()) {
			body = append(append(body, item...), ',')
		}
		return respond(http.StatusOK, append(bytes.TrimSuffix(body, []byte(",")), "]}"...)), nil
	}
	if object := s.Get(req.URL.EscapedPath()); object != nil {
		return respond(http.StatusOK, object), nil
	}
	return respond(http.StatusNotFound, []byte(`{"reason":"NotFound","message":"not found"}`)), nil
}

func respond(status int, body []byte) *http.Response {
	return &http.Response{StatusCode: status, Body: io.NopCloser(bytes.NewReader(body))}
}
