package simulate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/snapshot"
)

// These end a warning about an object that was not given, or whose copies disagree.
const (
	howToSupply = "add it to the input, or pass --state or --kubeconfig"
	howToSettle = "give the right one by --state, or leave out the others with --exclude"
)

// facts is the cluster that the functions see. Its lowest layer has what has been read, once, of the live cluster.
type facts struct {
	*snapshot.Snapshot
	live    http.RoundTripper
	fetched *snapshot.Snapshot
	// asked has the paths that the live cluster has answered.
	asked *sync.Map
	// permitAll answers every access review with yes.
	permitAll bool
	// required is from the [Traits] of the function that reads.
	required map[string]string
}

func liveFacts(live http.RoundTripper) facts {
	fetched := &snapshot.Snapshot{}
	return facts{Snapshot: fetched, live: live, fetched: fetched, asked: &sync.Map{}}
}

func (f facts) layer() facts {
	f.Snapshot = f.Layer()
	return f
}

// RoundTrip serves a function's calls. It may go on without what it has no right to read, but not after any other error.
func (f facts) RoundTrip(req *http.Request) (response *http.Response, err error) {
	ctx, at := req.Context(), req.URL.EscapedPath()
	switch {
	case req.Method == http.MethodPost && path.Base(at) == "subjectaccessreviews":
		var review jsontext.Value
		if review, err = f.accessReview(req); err == nil {
			return snapshot.Response(http.StatusCreated, review), nil
		}
	case req.Method != http.MethodGet: // the snapshot refuses it
	case req.URL.Query().Has("limit"):
		err = f.fetchList(ctx, at)
	default:
		err = f.lookUp(ctx, at)
	}
	if status, ok := errors.AsType[*kube.StatusError](err); ok && status.Code == http.StatusForbidden {
		return snapshot.Refusal(status.Code, status.Reason, status.Message)
	}
	if ctx.Err() != nil { // the function has lost interest, as after another of its calls was refused
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, giveUp(ctx, err)
	}
	return f.Snapshot.RoundTrip(req)
}

func (f facts) accessReview(req *http.Request) (review jsontext.Value, err error) {
	switch {
	case f.permitAll:
		return []byte(`{"status":{"allowed":true}}`), nil
	case f.live == nil:
		return nil, missingFactError("the requester's rights were not checked, as only the cluster knows them; pass --kubeconfig")
	}
	if err = json.UnmarshalRead(req.Body, &review); err == nil {
		err = kube.New(f.live).Create(req.Context(), req.URL.EscapedPath(), review.Clone(), &review)
	}
	return review, err
}

// lookUp runs before a function reads one object. It fetches the object from the live cluster or, with
// none, makes up a missing namespace and gives up on a missing object that the function requires.
func (f facts) lookUp(ctx context.Context, at string) error {
	object, err := f.get(ctx, at)
	if object != nil || f.live != nil {
		return err
	}
	name, err := url.PathUnescape(path.Base(at))
	switch resource := path.Base(path.Dir(at)); {
	case resource == "namespaces":
		f.makeUpNamespace(name)
	case f.required[resource] != "":
		return missingFactError(fmt.Sprintf(f.required[resource], name) + "; " + howToSupply)
	}
	return err
}

func (f facts) makeUpNamespace(name string) {
	f.Put(kube.NamespacePath(name), encode(tree{"apiVersion": "v1", "kind": "Namespace", "metadata": tree{"name": name}}))
}

// get returns an object, or nil if there is none.
func (f facts) get(ctx context.Context, at string) (jsontext.Value, error) {
	if object := f.Get(at); object != nil || !f.mayHave(path.Dir(at)) {
		return object, nil
	}
	err := f.ask(at, func(live *kube.Client) error {
		var object jsontext.Value
		err := live.Get(ctx, at, &object)
		f.fetched.Put(at, object)
		return err
	})
	return f.Get(at), err
}

// list returns a collection. A kind that the cluster does not have is an empty one.
func (f facts) list(ctx context.Context, collection string) (all []tree, err error) {
	err = f.fetchList(ctx, collection)
	for _, raw := range f.List(collection) {
		all = append(all, decode(raw))
	}
	return all, err
}

func (f facts) fetchList(ctx context.Context, collection string) error {
	return f.ask(collection, func(live *kube.Client) error {
		return kube.List(ctx, live, collection, func(item *tree) error {
			meta := item.at("metadata")
			delete(meta, "managedFields") // half of a typical object
			f.fetched.PutItem(collection, meta.text("namespace"), meta.text("name"), encode(*item))
			return nil
		})
	})
}

// mayHave reports whether there is a live cluster that has not been asked for a path.
func (f facts) mayHave(at string) bool {
	_, asked := f.asked.Load(at)
	return f.live != nil && !asked
}

// ask reads a path of the live cluster, unless that has been done.
func (f facts) ask(at string, read func(*kube.Client) error) error {
	if !f.mayHave(at) {
		return nil
	}
	if err := read(kube.New(f.live)); err != nil && !kube.IsStatus(err, http.StatusNotFound) {
		return err
	}
	f.asked.Store(at, true)
	return nil
}
