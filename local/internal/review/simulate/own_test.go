package simulate_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// uniqueHost is a team's function. It denies an object whose label "host" another object
// in a collection has too. route holds the keys of its one route, besides name and type.
func uniqueHost(collection, route string) simulate.Options {
	build := func(_ *config.Config, env admission.Env) (admission.Behaviour, error) {
		handler := admission.Handle(func(ctx context.Context, req *admission.Request, o, _ *admission.Object) (admission.Decision, error) {
			decision := admission.Allow("unique")
			err := kube.List(ctx, env.Cluster, collection, func(other *admission.Object) error {
				if m := other.Meta(); m.Labels["host"] == o.Meta().Labels["host"] && (m.Name != req.Name || m.Namespace != o.Meta().Namespace) {
					decision = admission.Deny("taken", "taken by "+m.Namespace+"/"+m.Name)
				}
				return nil
			})
			return decision, err
		})
		return admission.Behaviour{Routes: map[string]admission.Handler{"check": handler}}, nil
	}
	declaration := "{needs: [cluster], routes: [{name: check, type: validating, sideEffects: None, " + route + "}]}"
	return running(catalog.Enabled{Function: admission.Function{Name: "unique", Declaration: []byte(declaration), New: build}})
}

func rule(group, resources, scope string) string {
	return fmt.Sprintf(`rules: [{apiGroups: [%q], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%s], scope: %q}]`, group, resources, scope)
}

// hosted makes objects of one kind from "namespace/name=host".
func hosted(apiVersion, kind string, specs ...string) (all []string) {
	for _, spec := range specs {
		id, host, _ := strings.Cut(spec, "=")
		namespace, name, _ := strings.Cut(id, "/")
		all = append(all, fmt.Sprintf(`{apiVersion: %s, kind: %s, provisioner: p, metadata: {namespace: %q, name: %s, labels: {host: %s}}}`, apiVersion, kind, namespace, name, host))
	}
	return all
}

// verdicts has, for each result, "ok", "update" or the object that the denial names.
func verdicts(all []*simulate.Result) (text []string) {
	for _, r := range all {
		_, verdict, denied := strings.Cut(strings.Join(r.Denials, ""), "taken by ")
		if !denied {
			verdict = map[string]string{admission.Create: "ok", admission.Update: "update"}[r.Operation]
		}
		if r.LacksFacts() {
			verdict += "?"
		}
		text = append(text, verdict)
	}
	return text
}

func TestATeamsFunctionSeesTheStateAndWhatWasAdmittedBefore(t *testing.T) {
	ingresses := func(specs ...string) []string { return hosted("networking.k8s.io/v1", "Ingress", specs...) }
	for name, c := range map[string]struct {
		state, input []string
		want         string
	}{
		"the state of another namespace": {ingresses("b/old=x"), ingresses("a/new=x", "a/other=z"), "b/old ok"},
		"never a later object":           {nil, ingresses("b/first=x", "a/second=x"), "ok b/first"},
		"not one that was refused":       {ingresses("a/old=x"), ingresses("b/refused=x", "a/old=z", "c/third=x"), "a/old update ok"},
		"the default namespace":          {nil, ingresses("/first=x", "a/second=x"), "ok default/first"},
	} {
		opts := uniqueHost("/apis/networking.k8s.io/v1/ingresses", rule("networking.k8s.io", "ingresses", "*"))
		opts.State = objects(t, c.state...)
		if got := strings.Join(verdicts(results(t, "", opts, c.input...)), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestATeamsFunctionJudgesAnyKind(t *testing.T) {
	definition := func(plural, scope string) []string {
		return []string{`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: d},
  spec: {group: acme.io, scope: ` + scope + `, names: {kind: Db, plural: ` + plural + `}, versions: [{name: v1}]}}`}
	}
	for name, c := range map[string]struct {
		apiVersion, kind, collection, route string
		state                               []string
		want                                string
	}{
		"a custom kind":         {"acme.io/v1", "Widget", "/apis/acme.io/v1/widgets", rule("acme.io", "widgets", "Namespaced"), nil, "ok default/a"},
		"an irregular plural":   {"acme.io/v1", "Cactus", "/apis/acme.io/v1/cacti", rule("acme.io", "cacti, trees", "Namespaced"), nil, "ok default/a"},
		"a cluster-wide kind":   {"acme.io/v1", "Tenant", "/apis/acme.io/v1/tenants", rule("acme.io", "tenants", "Cluster"), nil, "ok /a"},
		"a scope nobody gave":   {"acme.io/v1", "Tenant", "/apis/acme.io/v1/tenants", rule("acme.io", "tenants", "*"), nil, "ok? /a?"},
		"a scope in the state":  {"acme.io/v1", "Widget", "/apis/acme.io/v1/widgets", rule("acme.io", "widgets", "*"), hosted("acme.io/v1", "Widget", "n/w=z"), "ok default/a"},
		"a definition":          {"acme.io/v1", "Db", "/apis/acme.io/v1/databases", rule("acme.io", "databases", "*"), definition("databases", "Cluster"), "ok /a"},
		"the kind of the probe": {"acme.io/v1", "Db", "/apis/acme.io/v1/stores", rule("acme.io", "stores", "Cluster") + ", probe: {apiVersion: acme.io/v1, kind: Db}", nil, "ok /a"},
		"a plural nobody gave":  {"acme.io/v1", "Db", "/apis/acme.io/v1/databases", rule("acme.io", "databases", "*"), nil, "ok? ok?"},
		"another kind":          {"acme.io/v1", "Db", "/apis/acme.io/v1/widgets", rule("acme.io", "widgets", "*"), nil, "ok ok"},
		"another version":       {"acme.io/v2", "Widget", "/apis/acme.io/v1/widgets", rule("acme.io", "widgets", "Namespaced"), nil, "ok? ok?"},
		"a ClusterRole":         {"rbac.authorization.k8s.io/v1", "ClusterRole", "/apis/rbac.authorization.k8s.io/v1/clusterroles", rule("rbac.authorization.k8s.io", "clusterroles", "Cluster"), nil, "ok /a"},
		"a Namespace":           {"v1", "Namespace", "/api/v1/namespaces", rule("", "namespaces", "Cluster"), nil, "ok /a"},
		"a StorageClass":        {"storage.k8s.io/v1", "StorageClass", "/apis/storage.k8s.io/v1/storageclasses", rule("storage.k8s.io", "storageclasses", "*"), nil, "ok /a"},
		"a match condition": {"v1", "Secret", "/api/v1/secrets", rule("", "secrets", "*") +
			`, matchConditions: [{name: c, expression: "request.kind.kind == 'Secret' && request.options.kind == 'CreateOptions' && object.metadata.name != 'b'"}]`, nil, "ok ok"},
		"a condition that only a cluster can evaluate": {"v1", "Secret", "/api/v1/secrets", rule("", "secrets", "*") +
			`, matchConditions: [{name: c, expression: "authorizer.path('/').check('get').allowed()"}]`, nil, "ok? default/a?"},
	} {
		opts := uniqueHost(c.collection, c.route)
		opts.State = objects(t, c.state...)
		if got := strings.Join(verdicts(results(t, "", opts, hosted(c.apiVersion, c.kind, "/a=x", "/b=x")...)), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAKindThatNoFunctionJudgesIsAFactWhereverItStands(t *testing.T) {
	opts := uniqueHost("/apis/acme.io/v1/reservations", rule("", "services", "*"))
	opts.State = objects(t, hosted("acme.io/v1", "Reservation", "/stored=x")...)
	input := slices.Concat(hosted("v1", "Service", "a/one=x", "a/two=z"), hosted("acme.io/v1", "Reservation", "/later=z"))
	if got, want := strings.Join(verdicts(results(t, "", opts, input...)), " "), "/stored /later ok"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
