package autonamespace_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/shared/kube"
)

// TestWebhook shares one API server, which runs without NamespaceLifecycle.
func TestWebhook(t *testing.T) {
	e := e2etest.Start(t, "autonamespace: {trigger: webhook, "+common+"}")
	for _, test := range []struct {
		name string
		run  func(*testing.T, *e2etest.Env)
	}{
		{"the first write succeeds", firstWriteSucceeds},
		{"fifty at once", fiftyAtOnceSucceed},
		{"the next request finishes what a killed function began", nextRequestFinishes},
		{"a half-made namespace refuses only new workloads", refusesOnlyNewWorkloads},
		{"a half-made namespace is its owner's to take or delete", isItsOwners},
		{"a half-made namespace is finished by the next attempt", isFinishedByTheNextAttempt},
		{"the first workloads succeed", firstWorkloadsSucceed},
		{"a pause lifts the policy", pauseLiftsThePolicy},
		{"it survives a restart of the API server in a burst", survivesARestartInABurst},
		{"it creates nothing it should not", webhookCreatesNothing},
		{"it leaves another's namespace alone", func(t *testing.T, e *e2etest.Env) {
			wantUntouched(t, e, func(name string) { e2etest.Must(t, e2etest.Create(t, e.Admin, name, configMap).Err()) })
		}},
		{"a deployer in kube-system gets its namespace", deployerSucceeds},
		{"it holds no field against the owner", func(t *testing.T, e *e2etest.Env) { wantNoConflicts(t, e, "webhook") }},
		{"it finishes a namespace after the caller has gone", finishesWithoutTheCaller},
		{"requests that cannot matter are not sent", chatterIsNotSent},
		{"warn mode only says so", warnModeOnlySaysSo},
		{"the guards hold with the function stopped", guardsHoldWithoutTheFunction},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, e) })
	}
}

func firstWriteSucceeds(t *testing.T, e *e2etest.Env) {
	e2etest.Must(t, e2etest.Create(t, e.Admin.As("alice", "system:masters"), "team-create", configMap).Err())
	e2etest.Must(t, provisioned(t, e, "team-create", "alice"))
	e2etest.Must(t, serverSideApply(t, e, "team-apply").Err())
	e2etest.Must(t, provisioned(t, e, "team-apply", "admin"))
	if got := reasons(t, e.Function(function), "team-create"); !slices.Equal(got, []string{"created"}) {
		t.Errorf("reasons = %q; the function's own writes must not come back to it", got)
	}
}

func deployerSucceeds(t *testing.T, e *e2etest.Env) {
	e2etest.Must(t, e2etest.Create(t, serviceAccount(t, e, helm), "team-helm", configMap).Err())
	e2etest.Must(t, provisioned(t, e, "team-helm", helm))
	wantOtherSystemAccountsSkipped(t, e)

	wantRefusal(t, dryRunApply(t, serviceAccount(t, e, flux), "team-flux"), http.StatusNotFound, "not found")
	if got := reasons(t, e.Function(function), "team-flux"); !slices.Equal(got, []string{"missing"}) {
		t.Errorf("reasons = %q; a webhook must have no side effect on a dry run", got)
	}
}

// finishesWithoutTheCaller ends the API server's call, as its timeout would, while the function sends its first object.
func finishesWithoutTheCaller(t *testing.T, e *e2etest.Env) {
	const name = "team-abandoned"
	call, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	f, callEnded := e.Function(function), make(chan struct{})
	f.Front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		defer close(callEnded)
		next.ServeHTTP(w, r.WithContext(call))
	})
	defer f.Front.Intercept(nil)
	runBehindRelay(t, e, func(r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/namespaces/"+name+"/") {
			hangUp()
			<-callEnded
		}
		return true
	})
	e2etest.Create(t, e.Admin, name, configMap)
	e2etest.Eventually(t, func() error { return provisioned(t, e, name, "admin") })
}

func fiftyAtOnceSucceed(t *testing.T, e *e2etest.Env) {
	const name = "team-fifty"
	e2etest.Must(t, e.Function(function).Run(context.Background(), 3))
	if codes := fiftyAtOnce(t, e, name); codes[http.StatusCreated] != 50 {
		t.Errorf("answers by code: %v", codes)
	}
	awaitDecisions(t, e.Function(function), name, 50)
	wantOneCreationAndNoFailure(t, e, name)
}

func nextRequestFinishes(t *testing.T, e *e2etest.Env) {
	const name = "team-killed"
	killHalfway(t, e, name, func() { e2etest.Create(t, e.Admin.As("alice", "system:masters"), name, configMap) })
	e2etest.Must(t, e2etest.Create(t, e.Admin, name, configMap).Err())
	e2etest.Must(t, provisioned(t, e, name, "alice"))
}

func webhookCreatesNothing(t *testing.T, e *e2etest.Env) {
	before := names(t, e, "v1", "namespaces", "")
	for _, name := range sendWhatMustCreateNothing(t, e) {
		awaitDecisions(t, e.Function(function), name, 1)
	}
	if after := names(t, e, "v1", "namespaces", ""); !slices.Equal(before, after) {
		t.Errorf("the namespaces went from %q to %q", before, after)
	}
}

func chatterIsNotSent(t *testing.T, e *e2etest.Env) {
	name := e.NewNamespace(t, "team-chatter")
	for _, manifest := range []string{
		"{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: l}}",
		"{apiVersion: v1, kind: Event, metadata: {name: e}, involvedObject: {namespace: " + name + "}}",
		"{apiVersion: authorization.k8s.io/v1, kind: LocalSubjectAccessReview, spec: {user: u, resourceAttributes: {namespace: " + name + "}}}",
	} {
		e2etest.Must(t, e2etest.Create(t, e.Admin, name, manifest).Err())
	}
	e2etest.Must(t, e2etest.Create(t, e.Admin.As("system:serviceaccount:kube-system:job-controller", "system:masters"), name, configMap).Err())
	e2etest.Must(t, e2etest.Create(t, e.Admin, "kube-system", configMap).Err())
	if got := slices.Concat(reasons(t, e.Function(function), name), reasons(t, e.Function(function), "kube-system")); len(got) > 0 {
		t.Errorf("the function was called: %q", got)
	}
}

func warnModeOnlySaysSo(t *testing.T, e *e2etest.Env) {
	e.Configure(t, function, "{trigger: webhook, mode: warn}")
	reply := e2etest.Create(t, e.Admin, "team-warn", configMap)
	wantRefusal(t, reply, http.StatusNotFound, "not found")
	if want := []string{"admitfn autonamespace: would create the namespace team-warn"}; !slices.Equal(reply.Warnings, want) {
		t.Errorf("warnings = %q, want %q", reply.Warnings, want)
	}
}

func guardsHoldWithoutTheFunction(t *testing.T, e *e2etest.Env) {
	f := e.Function(function)
	e2etest.Must(t, f.Run(context.Background(), 0))
	defer func() { e2etest.Must(t, f.Run(context.Background(), 1)) }()

	wantRefusal(t, e2etest.Create(t, e.Admin, "team-stopped", configMap), http.StatusNotFound, "not found")
	wantRefusal(t, serverSideApply(t, e, "team-stopped"), http.StatusNotFound, "not found")
	if stored := names(t, e, "v1", "configmaps", "team-stopped"); len(stored) > 0 {
		t.Errorf("stored in a missing namespace: %q", stored)
	}

	const byOurPolicy = "ValidatingAdmissionPolicy 'admitfn-autonamespace' with binding 'admitfn-autonamespace' denied request: "
	for _, name := range []string{"default", "kube-system", "kube-public"} {
		wantRefusal(t, do(t, e.Admin, http.MethodDelete, kube.NamespacePath(name), "", ""), http.StatusForbidden, byOurPolicy+"this namespace may not be deleted")
	}

	// No controller runs, so the namespace stays terminating.
	name := e.NewNamespace(t, "team-leaving")
	e2etest.Must(t, serverSideApply(t, e, name).Err())
	e.Apply(t, name, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: s}}")
	e2etest.Must(t, do(t, e.Admin, http.MethodDelete, kube.NamespacePath(name), "", "").Err())
	terminating := byOurPolicy + "unable to create new content in namespace " + name + " because it is being terminated"
	e2etest.Eventually(t, func() error { // the policy reads the API server's cache
		if reply := e2etest.Create(t, e.Admin, name, configMap); reply.Err() == nil {
			return errors.New("stored in a terminating namespace")
		}
		return nil
	})
	wantRefusal(t, e2etest.Create(t, e.Admin, name, configMap), http.StatusForbidden, terminating)
	wantRefusal(t, do(t, e.Admin, http.MethodPost, kube.Path("v1", "serviceaccounts", name, "s")+"/token", "application/json", "{}"), http.StatusForbidden, terminating)
	// What empties the namespace must still work.
	object := kube.Path("v1", "configmaps", name, "c")
	e2etest.Must(t, do(t, e.Admin, http.MethodPatch, object, "application/merge-patch+json", `{"data":{"a":"b"}}`).Err())
	e2etest.Must(t, do(t, e.Admin, http.MethodDelete, object, "", "").Err())
}
