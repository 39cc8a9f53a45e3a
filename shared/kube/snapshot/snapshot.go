// Package snapshot answers a [kube.Client]'s reads from a set of manifests, so
// that a behaviour can decide with no cluster. It refuses every write.
package snapshot

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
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
	if s.collections == nil {
		s.collections = map[string]map[string]jsontext.Value{}
	}
	if s.collections[collection] == nil {
		s.collections[collection] = map[string]jsontext.Value{}
	}
	s.collections[collection][head.Metadata.Name] = object
	return nil
}

// RoundTrip answers a GET of one object, or a list in one page.
func (s *Snapshot) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return respond(http.StatusMethodNotAllowed, []byte(`{"message":"a snapshot is read-only"}`)), nil
	}
	if req.URL.Query().Has("limit") {
		objects := s.collections[req.URL.Path]
		items := make([][]byte, 0, len(objects))
		for _, name := range slices.Sorted(maps.Keys(objects)) {
			items = append(items, objects[name])
		}
		return respond(http.StatusOK, slices.Concat([]byte(`{"metadata":{},"items":[`), bytes.Join(items, []byte(",")), []byte("]}"))), nil
	}
	if object, ok := s.collections[path.Dir(req.URL.Path)][path.Base(req.URL.Path)]; ok {
		return respond(http.StatusOK, object), nil
	}
	return respond(http.StatusNotFound, []byte(`{"reason":"NotFound","message":"not found"}`)), nil
}

func respond(status int, body []byte) *http.Response {
	return &http.Response{StatusCode: status, Body: io.NopCloser(bytes.NewReader(body))}
}
