// Package tour shows each running function at work, with real requests to the API server.
// It sends the example's objects for a function or, if there are none, the probes in its declaration.
package tour

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/admitfn/admitfn/local"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/sandbox"
	"github.com/admitfn/admitfn/local/internal/terminal"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// stop is the part of the tour in which one function is shown.
type stop struct {
	*sandbox.Stack
	function *sandbox.Function
	out      io.Writer
}

// Run shows the functions that are on. One that fails does not keep the rest from being shown.
func Run(ctx context.Context, s *sandbox.Stack, out io.Writer) (failures error) {
	for _, f := range s.Functions {
		if len(f.Config.Routes()) == 0 {
			continue
		}
		fmt.Fprintf(out, "\n%s\n", f.Name)
		if err := (stop{s, f, out}).show(ctx); err != nil {
			failures = errors.Join(failures, fmt.Errorf("show %s: %w", f.Name, err))
		}
	}
	return failures
}

func (s stop) show(ctx context.Context) error {
	s.function.Front.Intercept(s.sayEdits)
	defer s.function.Front.Intercept(nil)
	routes := s.function.Config.Routes()
	namespace, err := s.namespace(ctx, routes[0])
	if err != nil {
		return err
	}

	for document := range bytes.SplitSeq(local.Example, []byte("\n---\n")) {
		var head metav1.PartialObjectMetadata
		object, err := yaml.YAMLToJSON(document)
		if err := errors.Join(err, json.Unmarshal(object, &head)); err != nil {
			return err
		}
		if head.Labels["shows"] != s.function.Name {
			continue
		}
		routes = nil
		if err := s.create(ctx, cmp.Or(head.Namespace, namespace), head, object); err != nil {
			return err
		}
	}
	for _, route := range routes {
		s.say("sent", "the probe of route %s, as a dry run", route.Name)
		if namespace, err = s.namespace(ctx, route); err != nil {
			return err
		}
		reply, err := s.Admin.SendProbe(ctx, namespace, route, nil)
		s.sayReply(reply, err, "allowed")
	}
	return nil
}

// namespace returns "default" if a route's selector matches that, or else a namespace that is made to fit.
func (s stop) namespace(ctx context.Context, route config.Route) (string, error) {
	selector := s.function.Config.NamespacesOf(route)
	if selector.Matches(map[string]string{config.NamespaceNameLabel: "default"}) {
		return "default", nil
	}
	labels := api.LabelsFor(selector)
	name := cmp.Or(labels[config.NamespaceNameLabel], "try-"+s.function.Name)
	encoded, _ := json.Marshal(labels) // they came from JSON
	if err := s.Admin.Apply(ctx, "", fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q,"labels":%s}}`, name, encoded)); err != nil {
		return "", err
	}
	return name, sandbox.Retry(ctx, func() error { return s.TakesPods(ctx, name) })
}

func (s stop) create(ctx context.Context, namespace string, head metav1.PartialObjectMetadata, object []byte) error {
	if head.Kind == "StorageClass" || head.Kind == "CSIDriver" {
		namespace = ""
	}
	s.say("sent", "%s %s", head.Kind, path.Join(namespace, head.Name))
	reply, err := s.Admin.Create(ctx, namespace, object, false)
	s.sayReply(reply, err, "stored")

	switch {
	case reply.Code == http.StatusNotFound && s.function.Config.Routes()[0].Type == config.Events:
		// The audit trigger makes the namespace a moment later, unless its settings rule that out.
		waiting, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_ = sandbox.Retry(waiting, func() error { return s.Admin.Kube().Get(ctx, kube.NamespacePath(namespace), nil) })
		s.say("sent", "the same again, as a GitOps tool would")
		reply, err = s.Admin.Create(ctx, namespace, object, false)
	case reply.Code == http.StatusCreated && head.Kind == "DataVolume":
		s.say("sent", "the first update that CDI's controller would make")
		reply, err = s.Admin.Do(ctx, http.MethodPatch, kube.Path(head.APIVersion, "datavolumes", namespace, head.Name),
			"application/merge-patch+json", []byte(`{"metadata":{"annotations":{"cdi.kubevirt.io/storage.usePopulator":"false"}}}`))
	default:
		return err
	}
	s.sayReply(reply, err, "stored")
	return err
}

// sayEdits passes a call on to the function, and prints the patch in its answer.
// The API server's reply would not tell one function's edits from another's.
func (s stop) sayEdits(w http.ResponseWriter, r *http.Request, function http.Handler) {
	answer := httptest.NewRecorder()
	function.ServeHTTP(answer, r)
	var review admissionv1.AdmissionReview
	var edits []struct {
		Op, Path string
		Value    jsontext.Value
	}
	if json.Unmarshal(answer.Body.Bytes(), &review) == nil && review.Response != nil {
		_ = json.Unmarshal(review.Response.Patch, &edits, json.MatchCaseInsensitiveNames(true)) // there may be none
	}
	for _, edit := range edits {
		s.say("patched", "%s %s %s", edit.Op, edit.Path, terminal.OneLine(string(edit.Value), 60))
	}
	if answer.Code != http.StatusOK {
		s.say("failed", "%s", answer.Body)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // the API server reports a broken answer
}

func (s stop) sayReply(reply api.Reply, err error, success string) {
	for _, warning := range reply.Warnings {
		s.say("warning", "%s", warning)
	}
	switch {
	case err != nil:
		s.say("idle", "%v", err)
	case reply.Err() != nil:
		s.say("refused", "%v", reply.Err())
	default:
		s.say(success, "")
	}
}

func (s stop) say(label, format string, args ...any) {
	fmt.Fprintln(s.out, strings.TrimRight(terminal.Clean(fmt.Sprintf("  %-8s ", label)+fmt.Sprintf(format, args...)), " "))
}
