// Package api calls a cluster as a person with kubectl does: it discovers kinds, keeps
// the warnings, and takes a refusal as an answer like any other.
//
// Paging and retries are those of package kube, which the functions bring in any case.
package api

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/transport"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// Client calls a cluster through a transport like that of [kube.New].
type Client struct{ Transport http.RoundTripper }

// Reply is the API server's answer.
type Reply struct {
	Code     int
	Body     jsontext.Value
	Warnings []string
	// Took is how long the API server took to answer.
	Took time.Duration
}

// Err returns a refusal as a [kube.StatusError], and nil for a success.
func (r Reply) Err() error {
	if r.Code >= 200 && r.Code <= 299 {
		return nil
	}
	status := &kube.StatusError{}
	if json.Unmarshal(r.Body, status) != nil {
		status.Message = string(r.Body)
	}
	status.Code = r.Code
	return status
}

// Kube returns the functions' own kind of client, for reads.
func (c Client) Kube() *kube.Client { return kube.New(c.Transport) }

// As returns a client that impersonates a user.
func (c Client) As(user string, groups ...string) Client {
	return Client{transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: user, Groups: groups}, c.Transport)}
}

// WhoAmI returns the user that the cluster takes the client for.
func (c Client) WhoAmI(ctx context.Context) (admission.User, error) {
	var self struct {
		Status struct {
			User admission.User `json:"userInfo"`
		} `json:"status"`
	}
	question := jsontext.Value(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`)
	if err := c.Kube().Create(ctx, "/apis/authentication.k8s.io/v1/selfsubjectreviews", question, &self); err != nil {
		return admission.User{}, fmt.Errorf("ask the cluster who you are: %w", err)
	}
	return self.Status.User, nil
}

// Do sends one request. The error is for a call that got no answer.
func (c Client) Do(ctx context.Context, method, path, contentType string, body []byte) (Reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	req.Header.Set("Content-Type", contentType)
	start := time.Now()
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return Reply{}, fmt.Errorf("%s %s: %w", method, path, err)
	}
	defer resp.Body.Close()
	reply := Reply{Code: resp.StatusCode, Took: time.Since(start)}
	warnings, _ := utilnet.ParseWarningHeaders(resp.Header.Values("Warning")) // as kubectl, drop the malformed
	for _, warning := range warnings {
		reply.Warnings = append(reply.Warnings, warning.Text)
	}
	if reply.Body, err = io.ReadAll(resp.Body); err != nil {
		return Reply{}, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return reply, nil
}

// Create posts a manifest. namespace is empty for a cluster-wide kind, or to use the manifest's own.
func (c Client) Create(ctx context.Context, namespace string, manifest []byte, dryRun bool) (Reply, error) {
	path, _, err := Locate(namespace, manifest)
	if err != nil {
		return Reply{}, err
	}
	if dryRun {
		path += "?dryRun=All"
	}
	return c.Do(ctx, http.MethodPost, path, "application/json", manifest)
}

// Apply creates or updates a manifest by server-side apply. A refusal is an error.
func (c Client) Apply(ctx context.Context, namespace string, manifest []byte) error {
	path, name, err := Locate(namespace, manifest)
	if err != nil {
		return err
	}
	reply, err := c.Do(ctx, http.MethodPatch, path+"/"+name+"?fieldManager=admitfn&force=true", "application/apply-patch+yaml", manifest)
	if err := cmp.Or(err, reply.Err()); err != nil {
		return fmt.Errorf("apply %s/%s: %w", path, name, err)
	}
	return nil
}

// Locate returns the path of a manifest's collection, and its name.
func Locate(namespace string, manifest []byte) (collection, name string, err error) {
	var head metav1.PartialObjectMetadata
	if err := json.Unmarshal(manifest, &head); err != nil {
		return "", "", fmt.Errorf("read the manifest: %w", err)
	}
	return kube.Path(head.APIVersion, kube.Plural(head.Kind), cmp.Or(namespace, head.Namespace), ""), head.Name, nil
}

// Namespaces returns the one with a name or, with none, all.
func (c Client) Namespaces(ctx context.Context, name string) (all []*admission.Meta, err error) {
	path := kube.NamespacePath(name)
	if name == "" {
		err = kube.List(ctx, c.Kube(), path, func(o *admission.Object) error {
			all = append(all, o.Meta())
			return nil
		})
		return all, err
	}
	var one admission.Object
	if err := c.Kube().Get(ctx, path, &one); err != nil {
		return nil, err
	}
	return []*admission.Meta{one.Meta()}, nil
}
