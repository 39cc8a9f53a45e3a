package scan

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/snapshot"
)

// listedWhole are the resources of which a scan would get so many single objects that a list is
// cheaper. They are named, since a function that gets one Secret must not cause a list of them all.
var listedWhole = []string{"namespaces", "persistentvolumeclaims", "persistentvolumes", "storageclasses", "csidrivers"}

// reader keeps a scan's requests from growing with the number of namespaces. It answers the reads about the namespace
// that is being scanned from lists across all namespaces, of which it holds a page at a time. What such a
// list cannot give, because the user may not make it or it has expired, is asked of the cluster itself.
type reader struct {
	live http.RoundTripper
	// ctx is the whole scan's, as a list outlasts the request that starts it.
	ctx context.Context
	// namespace is set between the reads, in the order of [storageOrder].
	namespace string
	// lists has a *cursor for each path and query.
	lists sync.Map
}

// storageOrder is the order in which an API server lists the objects of two namespaces.
func storageOrder(a, b string) int { return strings.Compare(a+"/", b+"/") }

// RoundTrip implements [http.RoundTripper].
func (r *reader) RoundTrip(req *http.Request) (*http.Response, error) {
	collection, name, query := req.URL.Path, "", req.URL.Query()
	if !query.Has("limit") {
		collection, name = path.Dir(collection), path.Base(collection)
	}
	namespace := ""
	if group, resource, found := strings.Cut(collection, "/namespaces/"+r.namespace+"/"); found {
		collection, namespace = group+"/"+resource, r.namespace
	}
	list := name == "" && namespace != "" && !query.Has("continue")
	get := name != "" && slices.Contains(listedWhole, path.Base(collection)) && !strings.Contains(collection, "/namespaces/")
	if req.Method != http.MethodGet || (!list && !get) {
		return r.live.RoundTrip(req)
	}

	query.Set("limit", "500")
	stored, _ := r.lists.LoadOrStore(collection+"?"+query.Encode(), &cursor{})
	items, err := stored.(*cursor).seek(r.ctx, kube.New(r.live), collection, query, namespace)
	at, found := slices.BinarySearchFunc(items, name, func(i item, name string) int { return strings.Compare(i.Metadata.Name, name) })
	switch {
	case kube.IsStatus(err, http.StatusNotFound):
		return snapshot.Response(http.StatusNotFound, nil), nil
	case err != nil:
		return r.live.RoundTrip(req)
	case get && !found:
		return snapshot.Response(http.StatusNotFound, nil), nil
	case get:
		return snapshot.Response(http.StatusOK, items[at].raw), nil
	}
	var all [][]byte
	for _, i := range items {
		all = append(all, i.raw)
	}
	return snapshot.Response(http.StatusOK, slices.Concat([]byte(`{"metadata":{},"items":[`), bytes.Join(all, []byte(",")), []byte("]}"))), nil
}

type item struct {
	Metadata struct {
		Namespace     string         `json:"namespace"`
		Name          string         `json:"name"`
		ManagedFields jsontext.Value `json:"managedFields"`
	} `json:"metadata"`
	raw []byte
}

func (i *item) UnmarshalJSON(raw []byte) error {
	type fields item
	err := json.Unmarshal(raw, (*fields)(i), jsontext.AllowDuplicateNames(true))
	i.raw = bytes.Clone(raw)
	if managed := i.Metadata.ManagedFields; managed.Kind() == '[' { // half of a typical object, and nobody reads it
		i.raw, i.Metadata.ManagedFields = bytes.Replace(raw, managed, []byte("[]"), 1), nil
	}
	return err
}

// cursor is a list that is read as far as it has been needed.
type cursor struct {
	mu    sync.Mutex
	items []item
	next  string
	done  bool
	err   error
}

// seek returns the objects of a namespace, or with "" the cluster-wide ones, and forgets those before it.
func (c *cursor) seek(ctx context.Context, client *kube.Client, collection string, query url.Values, namespace string) ([]item, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := func(order int) int {
		return sort.Search(len(c.items), func(i int) bool { return storageOrder(c.items[i].Metadata.Namespace, namespace) >= order })
	}
	for {
		c.items = c.items[first(0):]
		if end := first(1); end < len(c.items) || c.done {
			return c.items[:end], c.err
		}
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []item          `json:"items"`
		}
		if c.next != "" {
			query.Set("continue", c.next)
		}
		c.err = client.Get(ctx, collection+"?"+query.Encode(), &page)
		c.items, c.next = append(c.items, page.Items...), page.Metadata.Continue
		if !slices.IsSortedFunc(c.items, func(a, b item) int { return storageOrder(a.Metadata.Namespace, b.Metadata.Namespace) }) {
			c.err = errors.New("the list is not in the order of its namespaces") // an aggregated API need not be
		}
		c.done = c.next == "" || c.err != nil
	}
}
