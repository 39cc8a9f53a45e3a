package admissiontest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/matchcondition"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/snapshot"
)

// write is a case as an API server would see it: each object has its namespace and its resource.
type write struct {
	Case
	req     admission.Request
	subject located
	state   snapshot.Snapshot
	// cfg and route are set by [Suite.prepare].
	cfg   *config.Config
	route config.Route
}

// located is an object together with the place where a cluster keeps it.
type located struct {
	unstructured.Unstructured
	resource admission.Resource
	path     string
}

// place stores the case's state and works out its request.
func (c Case) place(t testing.TB, declaration *config.Declaration) *write {
	t.Helper()
	w := &write{Case: c}
	w.state.Declare(declaration)
	for _, object := range c.State {
		if Field(t, object, "/kind") == "CustomResourceDefinition" {
			must(t, w.state.Add(object))
		}
	}
	subject := w.locate(t, "object", c.Object)
	namespace, name := subject.GetNamespace(), subject.GetName()
	w.subject, w.Object = subject, encode(t, subject.Object)
	w.req = admission.Request{
		UID: "test-uid", Operation: cmp.Or(c.Operation, admission.Create), Resource: subject.resource, Name: name, Namespace: namespace,
		SubResource: c.SubResource, User: admission.User{Username: cmp.Or(c.User, "tester"), Groups: append(slices.Clone(c.Groups), "system:authenticated")},
	}
	if subject.path == kube.NamespacePath(name) {
		w.req.Namespace = name
	}
	if c.OldObject != nil {
		old := decode(t, c.OldObject)
		old.SetNamespace(namespace)
		w.req.Operation, w.OldObject = admission.Update, encode(t, old.Object)
		w.state.Put(subject.path, w.OldObject)
	} else if c.Operation == admission.Delete {
		w.state.Put(subject.path, w.Object)
	}

	parents, taken := []admission.Resource{subject.resource}, map[string]bool{}
	for i, object := range c.State {
		stored := w.locate(t, fmt.Sprintf("state[%d]", i), object)
		if stored.GetName() == "" || taken[stored.path] {
			t.Fatalf("state[%d].metadata.name: is required, and must be unique", i)
		}
		taken[stored.path] = true
		w.state.Put(stored.path, encode(t, stored.Object))
		if stored.GetName() == name {
			parents = append(parents, stored.resource)
		}
	}
	if c.SubResource != "" {
		w.chooseParent(parents, declaration.Routes)
	}
	if c.Operation == admission.Connect {
		options := decode(t, w.Object).Object
		delete(options, "metadata")
		w.Object = encode(t, options)
	}
	return w
}

// chooseParent sets the resource that a subresource belongs to. That is the object's own for "status", but a Scale
// could be any workload's: it is taken for that of the state's object with its name, or else of the first rule that fits.
func (w *write) chooseParent(candidates []admission.Resource, routes []config.Route) {
	var rules []config.Rule
	for _, route := range routes {
		rules = append(rules, route.Rules...)
	}
	for _, rule := range rules {
		for _, name := range rule.Resources {
			resource, _, _ := strings.Cut(name, "/")
			candidates = append(candidates, admission.Resource{Group: rule.APIGroups[0], Version: rule.APIVersions[0], Resource: resource})
		}
	}
	for _, candidate := range candidates {
		w.req.Resource = candidate
		if w.req.Matches(rules) {
			return
		}
	}
}

func (w *write) locate(t testing.TB, at string, object jsontext.Value) located {
	t.Helper()
	l := located{Unstructured: decode(t, object)}
	kind := l.GroupVersionKind()
	if kind.Version == "" || kind.Kind == "" {
		t.Fatalf("%s: apiVersion and kind are required", at)
	}
	resource, namespaced := w.state.Resource(l.GetAPIVersion(), kind.Kind)
	l.SetNamespace(cmp.Or(l.GetNamespace(), "default"))
	if !namespaced {
		l.SetNamespace("")
	}
	l.resource = admission.Resource{Group: kind.Group, Version: kind.Version, Resource: resource}
	l.path = kube.Path(l.GetAPIVersion(), resource, l.GetNamespace(), l.GetName())
	return l
}

// prepare refuses a case that would show nothing about the function, because no rule matches it.
func (s Suite) prepare(t testing.TB, c Case) *write {
	t.Helper()
	cfg, err := s.Function.Configure(c.Config)
	must(t, err)
	w := c.place(t, cfg.Declaration)
	routes := cfg.Routes()
	i := slices.IndexFunc(routes, func(r config.Route) bool { return cmp.Or(c.Route, r.Name) == r.Name && w.req.Matches(r.Rules) })
	if i < 0 {
		t.Fatalf("no rule of %s matches a %s of %s; check the case's operation, config and route, and if the plural or the scope is wrong, "+
			"put the kind's CustomResourceDefinition in the state", cmp.Or(c.Route, "any route"), w.req.Operation, w.subject.path)
	}
	w.cfg, w.route = cfg, routes[i]
	// Only a route with no namespace selector can be called for a namespace that does not exist.
	own := kube.NamespacePath(w.req.Namespace)
	if w.subject.GetNamespace() != "" && !w.route.NoNamespaceSelector && w.state.Get(own) == nil {
		w.state.Put(own, fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q,"labels":{%q:%[1]q}}}`,
			w.req.Namespace, config.NamespaceNameLabel))
	}
	return w
}

var readsObject = regexp.MustCompile(`\bobject\b`)

// notSent returns why an API server would not call the route for this write, or "".
func (w *write) notSent(t testing.TB) string {
	t.Helper()
	var namespace unstructured.Unstructured
	if at := kube.NamespacePath(w.req.Namespace); at == w.subject.path {
		namespace = w.subject.Unstructured
	} else if w.state.Get(at) != nil {
		namespace = decode(t, w.state.Get(at))
	}
	own := labels.Merge(namespace.GetLabels(), labels.Set{config.NamespaceNameLabel: w.req.Namespace})
	if unmet := w.cfg.NamespacesOf(w.route).Unmet(own); unmet != "" && w.req.Namespace != "" {
		return fmt.Sprintf("the namespace %s is not selected by %q; give its labels in the state", w.req.Namespace, unmet)
	}

	object, old := asReviewed(w.req, w.Object, w.OldObject)
	variables, err := matchcondition.For(w.req, w.subject.GetKind(), object, old)
	must(t, err)
	for _, condition := range w.route.MatchConditions {
		// Other errors prove nothing, as a case lacks the defaults that an API server would add.
		switch holds, err := variables.Evaluate(condition.Expression); {
		case errors.Is(err, matchcondition.ErrSyntax):
			t.Fatalf("the match condition %s %v", condition.Name, err)
		case err == nil && !holds:
			return "the match condition " + condition.Name + " is false"
		case err != nil && object == nil && readsObject.MatchString(condition.Expression):
			return "the match condition " + condition.Name + " reads object, which is null for a DELETE; read oldObject"
		}
	}
	return ""
}

func decode(t testing.TB, raw []byte) (object unstructured.Unstructured) {
	t.Helper()
	must(t, json.Unmarshal(raw, &object.Object))
	return object
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	raw, err := json.Marshal(value)
	must(t, err)
	return raw
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
