package admissiontest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/snapshot"
)

// Suite is a behaviour under test.
type Suite struct {
	Function admission.Function
	// Key is the signing key, for a function that needs one.
	Key []byte
	// Authorize answers a SubjectAccessReview, given as JSON. Nil allows all.
	Authorize func(review []byte) bool
}

// Run checks each case in testdata for its wanted result and against the laws:
// the patch applies, a second pass changes nothing, unknown fields survive, a dry
// run gets the same verdict and writes nothing, and a failing cluster gives a failure.
func (s Suite) Run(t *testing.T) {
	for _, c := range Load(t, "testdata") {
		t.Run(c.Name, func(t *testing.T) {
			req := c.Request(t)
			first, used := s.mustReview(t, c, req, c.Object)
			c.Want.Check(t, first, false)
			s.secondPassIsEmpty(t, c, req, first)
			s.unknownFieldsSurvive(t, c, req, first)
			s.dryRunWritesNothing(t, c, req, first)
			if used.calls.Load() > 0 {
				s.failingClusterFails(t, c, req)
			}
		})
	}
}

func (s Suite) secondPassIsEmpty(t *testing.T, c Case, req admission.Request, first Result) {
	if first.Patch == nil {
		return
	}
	if second, _ := s.mustReview(t, c, req, first.Object); second.Patch != nil || !second.Allowed {
		t.Errorf("a second pass gave allowed = %v and the patch %s", second.Allowed, second.Patch)
	}
}

func (s Suite) unknownFieldsSurvive(t *testing.T, c Case, req admission.Request, first Result) {
	object, err := jsonpatch.MergePatch(c.Object, []byte(`{"future":"a","metadata":{"future":"a"},"spec":{"future":"a"}}`))
	if err != nil {
		t.Fatal(err)
	}
	got, _ := s.mustReview(t, c, req, object)
	if got.Allowed != first.Allowed {
		t.Errorf("unknown fields changed the verdict to allowed = %v", got.Allowed)
	}
	for _, pointer := range []string{"/future", "/metadata/future", "/spec/future"} {
		if Field(t, got.Object, pointer) != "a" {
			t.Errorf("the unknown field %s was lost", pointer)
		}
	}
}

func (s Suite) dryRunWritesNothing(t *testing.T, c Case, req admission.Request, first Result) {
	req.DryRun = true
	got, used := s.mustReview(t, c, req, c.Object)
	if got.Allowed != first.Allowed || got.Message != first.Message || !slices.Equal(got.Warnings, first.Warnings) {
		t.Errorf("a dry run gave allowed = %v, %q, %q; the real one %v, %q, %q",
			got.Allowed, got.Message, got.Warnings, first.Allowed, first.Message, first.Warnings)
	}
	if n := used.writes.Load(); n > 0 {
		t.Errorf("a dry run wrote %d times", n)
	}
}

func (s Suite) failingClusterFails(t *testing.T, c Case, req admission.Request) {
	if got, err := Review(t, s.server(t, c, &cluster{down: true}), c.Route, req, c.Object, c.OldObject); err == nil {
		t.Errorf("with the cluster down the answer was allowed = %v, %q; want a failure", got.Allowed, got.Message)
	}
}

func (s Suite) mustReview(t *testing.T, c Case, req admission.Request, object jsontext.Value) (Result, *cluster) {
	t.Helper()
	fake := s.cluster(t, c)
	result, err := Review(t, s.server(t, c, fake), c.Route, req, object, c.OldObject)
	if err != nil {
		t.Fatalf("the function failed: %v", err)
	}
	return result, fake
}

func (s Suite) server(t testing.TB, c Case, fake *cluster) *admission.Server {
	t.Helper()
	env := admission.Env{Cluster: kube.New(fake), Key: func(context.Context) ([]byte, error) { return s.Key, nil }}
	server, err := admission.NewServer(s.Function, admission.Options{Settings: c.Config, NoAuth: true, Env: env})
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func (s Suite) cluster(t testing.TB, c Case) *cluster {
	t.Helper()
	fake := &cluster{authorize: s.Authorize}
	for _, object := range c.State {
		if err := fake.state.Add(object); err != nil {
			t.Fatal(err)
		}
	}
	return fake
}

// cluster reads from a case's state, and accepts and forgets every write.
type cluster struct {
	state         snapshot.Snapshot
	authorize     func([]byte) bool
	down          bool
	calls, writes atomic.Int32
}

func (c *cluster) RoundTrip(req *http.Request) (*http.Response, error) {
	c.calls.Add(1)
	if c.down {
		return nil, errors.New("the cluster is down")
	}
	if req.Method == http.MethodGet {
		return c.state.RoundTrip(req)
	}
	body, err := io.ReadAll(req.Body)
	switch {
	case !strings.HasSuffix(req.URL.Path, "accessreviews"):
		c.writes.Add(1)
	case c.authorize == nil || c.authorize(body):
		body = []byte(`{"status":{"allowed":true}}`)
	default:
		body = []byte(`{"status":{"allowed":false}}`)
	}
	return &http.Response{StatusCode: http.StatusCreated, Body: io.NopCloser(bytes.NewReader(body))}, err
}
