package autonamespace_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/sandbox"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

const (
	function = "autonamespace"
	// common is the settings of both stacks, less the braces.
	common = `timeoutSeconds: 30, allow: [team-*, kube-*], deny: ["*-prod"], labels: {tier: dev}, annotations: {owner: platform},
  deployers: ["` + flux + `", "system:serviceaccount:kube-system:helm-*"], objects: [
  {apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {pods: 10}}},
  {apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, default: {cpu: 500m}}]}},
  {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: isolate}, spec: {podSelector: {}}}]`
	flux      = "system:serviceaccount:flux-system:kustomize-controller"
	helm      = "system:serviceaccount:kube-system:helm-shop"
	configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: c-}}"
)

// env has the audit trigger, on an API server with NamespaceLifecycle on.
var env *e2etest.Env

func TestMain(m *testing.M) {
	e2etest.Main(m, &env, e2etest.Options{Config: "autonamespace: {" + common + "}"})
}

func namespace(t *testing.T, e *e2etest.Env, name string) (*admission.Meta, error) {
	var ns admission.Object
	err := e.Admin.Kube().Get(t.Context(), kube.NamespacePath(name), &ns)
	return ns.Meta(), err
}

// names lists a collection.
func names(t *testing.T, e *e2etest.Env, apiVersion, resource, namespace string) []string {
	t.Helper()
	var all []string
	e2etest.Must(t, kube.List(t.Context(), e.Admin.Kube(), kube.Path(apiVersion, resource, namespace, ""), func(o *admission.Object) error {
		all = append(all, o.Meta().Name)
		return nil
	}))
	return all
}

func objects(t *testing.T, e *e2etest.Env, namespace string) string {
	t.Helper()
	return strings.Join(slices.Concat(names(t, e, "v1", "resourcequotas", namespace), names(t, e, "v1", "limitranges", namespace),
		names(t, e, "networking.k8s.io/v1", "networkpolicies", namespace)), " ")
}

// provisioned returns nil if a namespace has all that the settings give it.
func provisioned(t *testing.T, e *e2etest.Env, name, requester string) error {
	ns, err := namespace(t, e, name)
	if err != nil {
		return err
	}
	labels := map[string]string{"tier": "dev", "app.kubernetes.io/managed-by": "admitfn", "kubernetes.io/metadata.name": name}
	annotations := map[string]string{"owner": "platform", "admitfn/requested-by": requester, "admitfn/provisioned": "v1"}
	if have := objects(t, e, name); !maps.Equal(ns.Labels, labels) || !maps.Equal(ns.Annotations, annotations) || have != "quota limits isolate" {
		return fmt.Errorf("%s has the labels %v, the annotations %v and the objects %q", name, ns.Labels, ns.Annotations, have)
	}
	return nil
}

func wantRefusal(t *testing.T, reply api.Reply, code int, part string) {
	t.Helper()
	if reply.Code != code || !strings.Contains(string(reply.Body), part) {
		t.Errorf("got %d %s\nwant %d with %q", reply.Code, reply.Body, code, part)
	}
}

func do(t *testing.T, client api.Client, method, path, contentType, body string) api.Reply {
	t.Helper()
	reply, err := client.Do(t.Context(), method, path, contentType, []byte(body))
	e2etest.Must(t, err)
	return reply
}

func serverSideApply(t *testing.T, e *e2etest.Env, namespace string) api.Reply {
	t.Helper()
	return do(t, e.Admin, http.MethodPatch, kube.Path("v1", "configmaps", namespace, "c")+"?fieldManager=test",
		"application/apply-patch+yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}")
}

// reasons returns what the function has logged about a namespace.
func reasons(t *testing.T, f *sandbox.Function, namespace string) []string {
	var all []string
	for _, d := range e2etest.Decisions(t, f, namespace) {
		all = append(all, d.Reason)
		if d.Error != "" {
			t.Logf("the function failed: %s", d.Error)
		}
	}
	return all
}

func awaitDecisions(t testing.TB, f *sandbox.Function, namespace string, n int) {
	t.Helper()
	e2etest.Eventually(t, func() error {
		if got := len(e2etest.Decisions(t, f, namespace)); got < n {
			return fmt.Errorf("%d decisions on %s, want %d", got, namespace, n)
		}
		return nil
	})
}

// fiftyAtOnce sends 50 creates to one missing namespace and counts the answers by code.
func fiftyAtOnce(t *testing.T, e *e2etest.Env, name string) map[int]int {
	var all sync.WaitGroup
	var codes [50]int
	for i := range codes {
		all.Go(func() {
			reply, err := e.Admin.Create(t.Context(), name, []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"generateName":"c-"}}`), false)
			if codes[i] = reply.Code; err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	count := map[int]int{}
	for _, code := range codes {
		count[code]++
	}
	return count
}

func wantOneCreationAndNoFailure(t *testing.T, e *e2etest.Env, name string) {
	t.Helper()
	e2etest.Must(t, provisioned(t, e, name, "admin"))
	all := reasons(t, e.Function(function), name)
	others := slices.DeleteFunc(slices.Clone(all), func(r string) bool { return r == "exists" || r == "finished" || r == "repeated" })
	if !slices.Equal(others, []string{"created"}) {
		t.Errorf("reasons = %q, want one creation and no failure", all)
	}
}

// sendWhatMustCreateNothing makes requests that name missing namespaces, and returns
// those of the names that the function hears of under either trigger.
func sendWhatMustCreateNothing(t *testing.T, e *e2etest.Env) (heard []string) {
	const notFound = "not found"
	wantRefusal(t, do(t, e.Admin, http.MethodGet, kube.NamespacePath("team-read"), "", ""), http.StatusNotFound, notFound)
	wantRefusal(t, do(t, e.Admin, http.MethodGet, kube.Path("v1", "configmaps", "team-read", "c"), "", ""), http.StatusNotFound, notFound)
	wantRefusal(t, e2etest.Create(t, e.Admin.As("nobody"), "team-unauthorized", configMap), http.StatusForbidden, "cannot create")
	wantRefusal(t, do(t, e.Admin, http.MethodPost, kube.Path("v1", "pods", "team-eviction", "p")+"/eviction", "application/json",
		`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"p"}}`), http.StatusNotFound, notFound)
	wantRefusal(t, e2etest.Create(t, e.Admin, "team-event", "{apiVersion: v1, kind: Event, metadata: {name: e}, involvedObject: {namespace: team-event}}"), http.StatusNotFound, notFound)
	for _, user := range []string{"system:serviceaccount:kube-system:job-controller", "system:kube-scheduler"} {
		wantRefusal(t, e2etest.Create(t, e.Admin.As(user, "system:masters"), "team-controller", configMap), http.StatusNotFound, notFound)
	}
	wantRefusal(t, e2etest.Create(t, e.Admin.As("system:addon-manager", "system:masters"), "team-system", configMap), http.StatusNotFound, notFound)
	const lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}}"
	wantRefusal(t, e2etest.Create(t, e.Admin, "team-election", lease), http.StatusNotFound, notFound)
	wantRefusal(t, do(t, e.Admin, http.MethodPut, kube.Path("coordination.k8s.io/v1", "leases", "team-election", "leader"), "application/yaml", lease), http.StatusNotFound, notFound)
	wantRefusal(t, do(t, e.Admin, http.MethodPost, kube.Path("v1", "configmaps", "team-dry", "")+"?dryRun=All", "application/yaml", configMap), http.StatusNotFound, notFound)
	heard = []string{"outside", "team-prod", "kube-new", "team-Bad_Name"}
	for _, name := range heard {
		if e2etest.Create(t, e.Admin, name, configMap).Err() == nil {
			t.Errorf("a create in %s succeeded", name)
		}
	}
	return append(heard, "team-dry")
}

// wantUntouched checks that trigger changes neither a stranger's namespace nor its contents.
func wantUntouched(t *testing.T, e *e2etest.Env, trigger func(name string)) {
	name := e.NewNamespace(t, "team-theirs")
	before := do(t, e.Admin, http.MethodGet, kube.NamespacePath(name), "", "").Body
	trigger(name)
	after := do(t, e.Admin, http.MethodGet, kube.NamespacePath(name), "", "").Body
	if got := reasons(t, e.Function(function), name); string(after) != string(before) || objects(t, e, name) != "" || !slices.Equal(got, []string{"exists"}) {
		t.Errorf("reasons %q; the namespace has the objects %q and went from\n%s\nto %s", got, objects(t, e, name), before, after)
	}
}
