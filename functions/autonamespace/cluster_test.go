package autonamespace

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
	"github.com/admitfn/admitfn/shared/kube"
)

// fakeCluster stores objects by path, with an API server's answers to races.
type fakeCluster struct {
	// before may answer a call, given as "METHOD PATH", in the cluster's place.
	before func(call string) *kube.StatusError
	// latency is how long each call takes, on the clock of testing/synctest.
	latency time.Duration

	mu      sync.Mutex
	objects map[string][]byte
	calls   []string
	version int
	agent   string
}

type storedMeta struct {
	Metadata struct {
		Name            string `json:"name"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
}

func metaOf(object []byte) (m storedMeta) {
	_ = json.Unmarshal(object, &m) // nothing has no name and no version
	return m
}

func (c *fakeCluster) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.latency > 0 {
		select {
		case <-time.After(c.latency):
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	call, dryRun := req.Method+" "+req.URL.Path, req.URL.Query().Has("dryRun")
	if dryRun {
		call += " as a dry run"
	}
	c.mu.Lock()
	c.calls, c.agent = append(c.calls, call), req.UserAgent()
	c.mu.Unlock()
	var refusal *kube.StatusError
	if c.before != nil {
		refusal = c.before(call)
	}
	if refusal == nil && !dryRun {
		body, refusal = c.serve(req.Method, req.URL.Path, body)
	}
	code := http.StatusOK
	if refusal != nil {
		code = refusal.Code
		body, _ = json.Marshal(refusal)
	}
	return &http.Response{StatusCode: code, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func (c *fakeCluster) serve(method, at string, body []byte) ([]byte, *kube.StatusError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if method == http.MethodPost {
		at += "/" + metaOf(body).Metadata.Name
	}
	stored, exists := c.objects[at]
	switch {
	case method == http.MethodPost && exists:
		return nil, &kube.StatusError{Code: http.StatusConflict, Reason: "AlreadyExists"}
	case method != http.MethodPost && !exists:
		return nil, &kube.StatusError{Code: http.StatusNotFound, Reason: "NotFound"}
	case method == http.MethodGet:
		return stored, nil
	case method == http.MethodPut && metaOf(body) != metaOf(stored):
		return nil, &kube.StatusError{Code: http.StatusConflict, Reason: "Conflict"}
	}
	c.version++
	c.objects[at], _ = jsonpatch.MergePatch(body, fmt.Appendf(nil, `{"metadata":{"resourceVersion":"%d"}}`, c.version))
	return c.objects[at], nil
}

// paths lists what is stored, without the API prefixes.
func (c *fakeCluster) paths() []string {
	var paths []string
	for at := range maps.Keys(c.objects) {
		_, rest, _ := strings.Cut(at, "/namespaces/")
		paths = append(paths, rest)
	}
	slices.Sort(paths)
	return paths
}

// captured is when the events in testdata were recorded.
var captured = time.Date(2026, 12, 25, 4, 2, 45, 0, time.UTC)

// rig is the function over a fake cluster and a clock that stands still.
type rig struct {
	*fakeCluster
	t      testing.TB
	server *admission.Server
	via    admission.Delivery
	now    time.Time
	log    bytes.Buffer
}

func newRig(t testing.TB, settings string, via admission.Delivery) *rig {
	t.Helper()
	r := &rig{fakeCluster: &fakeCluster{objects: map[string][]byte{}}, t: t, via: via, now: captured}
	opts := admission.Options{
		Settings: admissiontest.JSON(t, settings), NoAuth: true, Log: slog.NewJSONHandler(&r.log, nil),
		Env: admission.Env{Cluster: kube.New(r.fakeCluster), Now: func() time.Time { return r.now }},
	}
	if via != admission.AuditWebhook {
		opts.Delivery = via
	}
	var err error
	if r.server, err = admission.NewServer(Function(), opts); err != nil {
		t.Fatal(err)
	}
	return r
}

// put stores a namespace whose metadata is given as YAML.
func (r *rig) put(metadata string) {
	object := admissiontest.JSON(r.t, "{apiVersion: v1, kind: Namespace, metadata: "+metadata+", spec: {finalizers: [kubernetes], future: 1}}")
	r.objects[kube.NamespacePath(metaOf(object).Metadata.Name)] = object
}

// field reads a stored namespace.
func (r *rig) field(name, pointer string) any {
	return admissiontest.Field(r.t, r.objects[path.Join("/api/v1/namespaces", name)], pointer)
}

func (r *rig) finished(name string) bool {
	return r.field(name, "/metadata/annotations/admitfn~1provisioned") == "v1"
}

// reasons returns those logged since it was last called.
func (r *rig) reasons() string {
	var reasons []string
	for line := range bytes.Lines(r.log.Bytes()) {
		if reason, ok := admissiontest.Field(r.t, line, "/reason").(string); ok {
			reasons = append(reasons, reason)
		}
	}
	r.log.Reset()
	return strings.Join(reasons, " ")
}

func (r *rig) wantStored(want ...string) {
	r.t.Helper()
	if got := r.paths(); !slices.Equal(got, want) {
		r.t.Errorf("the cluster holds %q, want %q", got, want)
	}
}

func (r *rig) wantReasons(want string) {
	r.t.Helper()
	if got := r.reasons(); got != want {
		r.t.Errorf("reasons = %q, want %q", got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("error = %v, want one with %q", err, part)
	}
}
