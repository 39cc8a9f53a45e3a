package autonamespace_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/shared/kube"
)

func TestAuditFirstWriteFailsAndARetrySucceeds(t *testing.T) {
	for how, write := range map[string]func(string) api.Reply{
		"create": func(name string) api.Reply { return e2etest.Create(t, env.Admin, name, configMap) },
		"apply":  func(name string) api.Reply { return serverSideApply(t, env, name) },
	} {
		name := "team-" + how
		wantRefusal(t, write(name), http.StatusNotFound, `"kind":"namespaces"`)
		e2etest.Eventually(t, func() error { return write(name).Err() })
		e2etest.Eventually(t, func() error { return provisioned(t, env, name, "admin") })
	}
}

func TestAuditFiftyAtOnce(t *testing.T) {
	const name = "team-fifty"
	e2etest.Must(t, env.Function(function).Run(context.Background(), 2))
	codes := fiftyAtOnce(t, env, name)
	if codes[http.StatusNotFound] == 0 || codes[http.StatusNotFound]+codes[http.StatusCreated] != 50 {
		t.Fatalf("answers by code: %v", codes)
	}
	awaitDecisions(t, env.Function(function), name, codes[http.StatusNotFound])
	wantOneCreationAndNoFailure(t, env, name)
}

func TestAuditRedeliveryFinishesWhatAKilledFunctionBegan(t *testing.T) {
	const name = "team-killed"
	killHalfway(t, env, name, func() { e2etest.Create(t, env.Admin.As("alice", "system:masters"), name, configMap) })
	e2etest.Eventually(t, func() error { return provisioned(t, env, name, "alice") })
}

func TestAuditCreatesNothingItShouldNot(t *testing.T) {
	f, before := env.Function(function), names(t, env, "v1", "namespaces", "")
	for _, name := range append(sendWhatMustCreateNothing(t, env), "team-eviction", "team-system") {
		awaitDecisions(t, f, name, 1)
	}
	postEvents(t, f, refusal(t, "team-old", 6*time.Minute))
	if got := reasons(t, f, "team-old"); !slices.Equal(got, []string{"too-old"}) {
		t.Errorf("reasons for an old event = %q", got)
	}
	// EKS and GKE log Leases, whatever our policy says.
	postEvents(t, f, strings.Replace(refusal(t, "team-lease", 0), `"resource":"configmaps"`, `"resource":"leases","apiGroup":"coordination.k8s.io"`, 1))
	if got := reasons(t, f, "team-lease"); !slices.Equal(got, []string{"not-handled"}) {
		t.Errorf("reasons for a Lease = %q", got)
	}
	if after := names(t, env, "v1", "namespaces", ""); !slices.Equal(before, after) {
		t.Errorf("the namespaces went from %q to %q", before, after)
	}
}

func TestAuditLeavesAnothersNamespaceAlone(t *testing.T) {
	wantUntouched(t, env, func(name string) { postEvents(t, env.Function(function), refusal(t, name, 0)) })
}

func TestFunctionMayDoNoMoreThanItsJob(t *testing.T) {
	client, err := env.Client(env.Function(function).User())
	e2etest.Must(t, err)
	name := env.NewNamespace(t, "rights")
	for _, reply := range []api.Reply{
		e2etest.Create(t, client, name, configMap),
		e2etest.Create(t, client, name, "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}}"),
		do(t, client, http.MethodDelete, kube.NamespacePath(name), "", ""),
		do(t, client, http.MethodDelete, kube.NamespacePath(name)+"/resourcequotas/quota", "", ""),
		do(t, client, http.MethodPut, kube.NamespacePath(name)+"/resourcequotas/quota", "application/json", "{}"),
		do(t, client, http.MethodGet, kube.NamespacePath(name)+"/secrets", "", ""),
	} {
		wantRefusal(t, reply, http.StatusForbidden, "cannot")
	}
}

func TestAuditDeployersGetTheirNamespace(t *testing.T) {
	wantRefusal(t, dryRunApply(t, serviceAccount(t, env, flux), "team-flux"), http.StatusNotFound, "not found")
	wantRefusal(t, e2etest.Create(t, serviceAccount(t, env, helm), "team-helm", configMap), http.StatusNotFound, "not found")
	e2etest.Eventually(t, func() error { return provisioned(t, env, "team-flux", flux) })
	e2etest.Eventually(t, func() error { return provisioned(t, env, "team-helm", helm) })
	wantOtherSystemAccountsSkipped(t, env)
}

func TestAuditHoldsNoFieldAgainstTheOwner(t *testing.T) {
	wantNoConflicts(t, env, "audit")
}

func TestAuditWithAWrongSecretIsLoggedForTheAlarm(t *testing.T) {
	f := env.Function(function)
	f.Front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Authorization")
		next.ServeHTTP(w, r)
	})
	defer f.Front.Intercept(nil)
	e2etest.Create(t, env.Admin, "never-heard-of", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
	e2etest.Eventually(t, func() error {
		log, err := os.ReadFile(f.Log)
		if err == nil && !bytes.Contains(log, []byte(`"status":401,"fromAPIServer":true`)) {
			err = errors.New("no rejection of the API server was logged")
		}
		return err
	})
}
