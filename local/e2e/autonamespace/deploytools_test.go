package autonamespace_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/shared/kube"
)

// serviceAccount makes an account that may do anything, and returns a client with a real token of it.
// Impersonation would not do: the audit policy goes by who signed in.
func serviceAccount(t *testing.T, e *e2etest.Env, user string) api.Client {
	t.Helper()
	namespace, name, _ := strings.Cut(strings.TrimPrefix(user, "system:serviceaccount:"), ":")
	e.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")
	e.Apply(t, namespace, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+name+"}}")
	e.Apply(t, "", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
		roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: %s, name: %[1]s}]}`, name, namespace))
	e.Tokens[user] = strings.TrimSpace(e.RunKubectl(t, "-n", namespace, "create", "token", name))
	client, err := e.Client(user)
	e2etest.Must(t, err)
	e2etest.Eventually(t, func() error { return client.Kube().Get(t.Context(), kube.NamespacePath("default"), nil) })
	return client
}

// dryRunApply is the request with which Flux begins, and after whose failure it stops.
func dryRunApply(t *testing.T, client api.Client, namespace string) api.Reply {
	t.Helper()
	return do(t, client, http.MethodPatch, kube.Path("v1", "configmaps", namespace, "c")+"?fieldManager=flux&dryRun=All",
		"application/apply-patch+yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}")
}

func wantOtherSystemAccountsSkipped(t *testing.T, e *e2etest.Env) {
	const name = "team-addon"
	addon := serviceAccount(t, e, "system:serviceaccount:kube-system:addon")
	wantRefusal(t, e2etest.Create(t, addon, name, configMap), http.StatusNotFound, "not found")
	awaitDecisions(t, e.Function(function), name, 1)
	if got := reasons(t, e.Function(function), name); !slices.Equal(got, []string{"system-user"}) {
		t.Errorf("reasons = %q, want system-user", got)
	}
}

// wantNoConflicts has a namespace made, and then applies it as its real owner would, without force.
func wantNoConflicts(t *testing.T, e *e2etest.Env, trigger string) {
	defer e.Configure(t, function, "{trigger: "+trigger+", "+common+"}")
	for name, settings := range map[string]string{"team-owned": common, "team-owned-bare": "labels: {tier: dev}, annotations: {owner: platform}"} {
		e.Configure(t, function, "{trigger: "+trigger+", "+settings+"}")
		e2etest.Create(t, e.Admin, name, configMap)
		awaitDecisions(t, e.Function(function), name, 1)
		apply := func(metadata, wantManagedBy, wantTier string) {
			t.Helper()
			e2etest.Must(t, do(t, e.Admin, http.MethodPatch, kube.NamespacePath(name)+"?fieldManager=helm", "application/apply-patch+yaml",
				"{apiVersion: v1, kind: Namespace, metadata: {name: "+name+", "+metadata+"}}").Err())
			ns, err := namespace(t, e, name)
			e2etest.Must(t, err)
			if ns.Labels["app.kubernetes.io/managed-by"] != wantManagedBy || ns.Labels["tier"] != wantTier || ns.Annotations["admitfn/provisioned"] != "v1" {
				t.Errorf("after an apply of {%s}, %s has the labels %v and the annotations %v", metadata, name, ns.Labels, ns.Annotations)
			}
		}
		apply("labels: {unrelated: x}", "admitfn", "dev")
		apply("labels: {app.kubernetes.io/managed-by: Helm, tier: prod}, annotations: {owner: shop, admitfn/requested-by: bob}", "Helm", "prod")
	}
}
