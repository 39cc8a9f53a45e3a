package autonamespace

import (
	"bytes"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
	"github.com/admitfn/admitfn/shared/kube"
)

const (
	withObjects = `
labels: {tier: dev}
annotations: {owner: platform}
objects:
  - {apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 10}}}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: np}, spec: {podSelector: {}}}
`
	asWebhook   = "trigger: webhook" + withObjects
	ours        = "labels: {app.kubernetes.io/managed-by: admitfn}"
	postNS      = "POST /api/v1/namespaces"
	putNS       = "PUT /api/v1/namespaces/team-a"
	askPolicy   = "POST /api/v1/namespaces/team-a/limitranges as a dry run"
	postQuota   = "POST /api/v1/namespaces/team-a/resourcequotas"
	postNetwork = "POST /apis/networking.k8s.io/v1/namespaces/team-a/networkpolicies"
)

func wholeNamespace() []string {
	return []string{"team-a", "team-a/networkpolicies/np", "team-a/resourcequotas/q"}
}

func firstUse() admission.Request {
	return admission.Request{
		UID: "u", Operation: admission.Create, Namespace: "team-a", User: admission.User{Username: "alice"},
		Resource: admission.Resource{Version: "v1", Resource: "configmaps"},
	}
}

func (r *rig) review(req admission.Request) error {
	got, err := admissiontest.Review(r.t, r.server, "", req, []byte("{}"), nil)
	if err == nil && (!got.Allowed || got.Patch != nil) {
		r.t.Errorf("allowed = %v with the patch %s; want it let through untouched", got.Allowed, got.Patch)
	}
	return err
}

// once runs act just before the first such call.
func (r *rig) once(call string, act func() *kube.StatusError) {
	done := false
	r.before = func(c string) *kube.StatusError {
		if c != call || done {
			return nil
		}
		done = true
		return act()
	}
}

func TestNamespaceArrivesWithItsMetadataAndObjects(t *testing.T) {
	r := newRig(t, asWebhook, "")
	r.once(postNetwork, func() *kube.StatusError {
		want := admissiontest.Field(t, admissiontest.JSON(t, `
name: team-a
resourceVersion: "1"
labels: {tier: dev, app.kubernetes.io/managed-by: admitfn}
annotations: {owner: platform, admitfn/requested-by: alice}`), "")
		if got := r.field("team-a", "/metadata"); !reflect.DeepEqual(got, want) {
			t.Errorf("the create call set %v, want %v", got, want)
		}
		return nil
	})
	must(t, r.review(firstUse()))
	if want := []string{"GET /api/v1/namespaces/team-a", postNS, postNetwork, postQuota, putNS, askPolicy}; !slices.Equal(r.calls, want) {
		t.Errorf("calls = %q, want %q", r.calls, want)
	}
	if !r.finished("team-a") {
		t.Error("the namespace is not marked as finished")
	}
	r.wantReasons("created")
}

func TestFinishingGivesUpOurFieldsAndNobodyElses(t *testing.T) {
	const theirs = "{manager: kubectl, operation: Update, time: '2026-01-01T00:00:00Z', fieldsV1: {f:metadata: {f:labels: {f:team: {}}}}}"
	for _, settings := range []string{asWebhook, "trigger: webhook"} {
		r := newRig(t, settings, "")
		r.put("{name: team-a, " + ours + ", managedFields: [{manager: admitfn, operation: Update, fieldsV1: {f:metadata: {f:labels: {f:tier: {}}}}}, " + theirs + "]}")
		must(t, r.review(firstUse()))
		want := "[{manager: admitfn, operation: Update, fieldsV1: {f:metadata: {f:annotations: {f:admitfn/provisioned: {}}}}}, " + theirs + "]"
		if got := r.field("team-a", "/metadata/managedFields"); !reflect.DeepEqual(got, admissiontest.Field(t, admissiontest.JSON(t, want), "")) {
			t.Errorf("managedFields = %v, want %s", got, want)
		}
	}
}

func TestWhoAndWhatCreatesANamespace(t *testing.T) {
	type request = admission.Request
	in := func(name string) func(*request) { return func(r *request) { r.Namespace = name } }
	by := func(user string) func(*request) { return func(r *request) { r.User.Username = user } }
	of := func(group, resource string) func(*request) {
		return func(r *request) { r.Resource.Group, r.Resource.Resource = group, resource }
	}
	for _, c := range []struct {
		reason string
		change func(*request)
	}{
		{"created", in(strings.Repeat("a", 63))},
		{"created", in("kubeflow")},
		{"created", by("system:serviceaccount:flux-system:kustomize-controller")},
		{"created", by("system:serviceaccount:kube-system-tools:deployer")},
		{"created", by("system:admin")},
		{"created", by("system:serviceaccount:kube-system:helm-shop")},
		{"created", by("eks:deployer")},
		{"created", of("example.com", "events")},
		{"created", of("example.com", "leases")},
		{"invalid-name", in(strings.Repeat("a", 64))},
		{"invalid-name", in("Bad_Name")},
		{"invalid-name", in("a.b")},
		{"invalid-name", in("../nodes")},
		{"denied-name", in("kube-new")},
		{"denied-name", in("admitfn-system")},
		{"denied-name", in("team-prod")},
		{"not-allowed-name", in("other")},
		{"system-user", by("system:serviceaccount:kube-system:replicaset-controller")},
		{"system-user", by("system:kube-controller-manager")},
		{"system-user", by("system:node:worker-1")},
		{"system-user", by("system:anonymous")},
		{"system-user", by("eks:addon-manager")},
		{"system-user", by("service-1@container-engine-robot.iam.gserviceaccount.com")},
		{"exempt", by("robot")},
		{"not-handled", of("", "events")},
		{"not-handled", of("events.k8s.io", "events")},
		{"not-handled", of("coordination.k8s.io", "leases")},
		{"not-handled", of("coordination.k8s.io", "leasecandidates")},
		{"not-handled", of("authorization.k8s.io", "localsubjectaccessreviews")},
		{"not-handled", of("", "namespaces")},
		{"not-handled", in("")},
		{"not-handled", func(r *request) { r.SubResource = "eviction" }},
		{"not-handled", func(r *request) { r.Operation = "DELETE" }},
		{"missing", func(r *request) { r.DryRun = true }},
		{"missing", func(r *request) { r.DryRun, r.User.Username = true, "eks:deployer" }},
	} {
		r := newRig(t, "{trigger: webhook, allow: [team-*, a*, kube*], deny: ['*-prod'], exempt: {users: [robot]}, "+
			"deployers: ['system:serviceaccount:kube-system:helm-*', 'eks:deployer', robot]}", "")
		req := firstUse()
		c.change(&req)
		must(t, r.review(req))
		if got := r.reasons(); got != c.reason || (len(r.objects) > 0) != (c.reason == "created") {
			t.Errorf("%+v: reason %q and the cluster holds %q; want %q", req, got, r.paths(), c.reason)
		}
	}
}

func TestSettledNamespaceIsNeverChanged(t *testing.T) {
	for name, metadata := range map[string]string{
		"another's":                    "{name: team-a}",
		"another manager's":            "{name: team-a, labels: {app.kubernetes.io/managed-by: Helm}, annotations: {admitfn/requested-by: bob}}",
		"ours, its objects deleted":    "{name: team-a, " + ours + ", annotations: {admitfn/provisioned: v1}}",
		"ours, from a later release":   "{name: team-a, " + ours + ", annotations: {admitfn/provisioned: v2}}",
		"ours, half-made, terminating": "{name: team-a, " + ours + ", deletionTimestamp: '2026-12-25T04:00:00Z'}",
	} {
		for _, race := range []bool{false, true} {
			r := newRig(t, asWebhook, "")
			var before []byte
			appear := func() *kube.StatusError {
				r.put(metadata)
				before = r.objects[kube.NamespacePath("team-a")]
				return nil
			}
			if race {
				r.once(postNS, appear)
			} else {
				_ = appear()
			}
			must(t, r.review(firstUse()))
			if len(r.objects) != 1 || !bytes.Equal(before, r.objects[kube.NamespacePath("team-a")]) {
				t.Errorf("%s (race %v): changed by %q", name, race, r.calls)
			}
			r.wantReasons("exists")
		}
	}
}

func TestAThrottleAtAnyStepIsWaitedOut(t *testing.T) {
	for _, call := range []string{"GET /api/v1/namespaces/team-a", postNS, postNetwork, postQuota, putNS} {
		r := newRig(t, asWebhook, "")
		r.once(call, func() *kube.StatusError { return &kube.StatusError{Code: http.StatusTooManyRequests} })
		must(t, r.review(firstUse()))
		if r.wantStored(wholeNamespace()...); !r.finished("team-a") {
			t.Errorf("after a throttle of %s the namespace is not finished", call)
		}
	}
}

func TestFailureAtAnyStepIsReportedAndMendedByTheNextTrigger(t *testing.T) {
	for _, call := range []string{"GET /api/v1/namespaces/team-a", postNS, postNetwork, postQuota, putNS} {
		for _, code := range []int{http.StatusForbidden, http.StatusInternalServerError} {
			if code == http.StatusInternalServerError && strings.HasPrefix(call, "GET") {
				continue // the client sends that read again
			}
			r := newRig(t, asWebhook, "")
			r.once(call, func() *kube.StatusError { return &kube.StatusError{Code: code, Message: "not now"} })
			wantError(t, r.review(firstUse()), "not now")
			if len(r.objects) > 0 && r.finished("team-a") {
				t.Errorf("after %d to %s the namespace is marked as finished", code, call)
			}
			must(t, r.review(firstUse()))
			r.wantStored(wholeNamespace()...)
			if !r.finished("team-a") {
				t.Errorf("after %d to %s the next trigger did not finish", code, call)
			}
		}
	}
}

func TestOneRefusedObjectCostsNoOther(t *testing.T) {
	r := newRig(t, asWebhook, "")
	// A busy quota answers 409 too, and that does not mean that the object exists.
	r.once(postNetwork, func() *kube.StatusError { return &kube.StatusError{Code: http.StatusConflict, Reason: "Conflict"} })
	wantError(t, r.review(firstUse()), "team-a is half-made: create the NetworkPolicy np")
	r.wantStored("team-a", "team-a/resourcequotas/q")
}

func TestFullQuotaDoesNotKeepANamespaceHalfMade(t *testing.T) {
	r := newRig(t, asWebhook, "")
	r.put("{name: team-a, " + ours + "}")
	r.objects["/apis/networking.k8s.io/v1/namespaces/team-a/networkpolicies/np"] = []byte("{}")
	r.once(postNetwork, func() *kube.StatusError {
		return &kube.StatusError{Code: http.StatusForbidden, Message: "exceeded quota"}
	})
	must(t, r.review(firstUse()))
	r.wantReasons("finished")
}

func TestMarkingMeetsAChange(t *testing.T) {
	for _, c := range []struct {
		name, metadata, failure string
		finished                bool
	}{
		{"an edit is kept", "{name: team-a, resourceVersion: x, uid: first, future: kept, " + ours + "}", "", true},
		{"a namespace that was taken over is left", "{name: team-a, resourceVersion: x, uid: first, future: kept}", "", false},
		{"a successor has none of the objects yet", "{name: team-a, resourceVersion: x, uid: second, future: kept, " + ours + "}", "made again", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, asWebhook, "")
			r.put("{name: team-a, uid: first, " + ours + "}")
			r.once(putNS, func() *kube.StatusError { r.put(c.metadata); return nil })
			if err := r.review(firstUse()); c.failure == "" {
				must(t, err)
			} else {
				wantError(t, err, c.failure)
			}
			if r.finished("team-a") != c.finished || r.field("team-a", "/metadata/future") != "kept" || r.field("team-a", "/spec/future") == nil {
				t.Errorf("the namespace is %s", r.objects[kube.NamespacePath("team-a")])
			}
		})
	}
}

func TestMarkingGivesUpOnEndlessConflicts(t *testing.T) {
	r := newRig(t, asWebhook, "")
	r.before = func(call string) *kube.StatusError {
		if call == putNS {
			return &kube.StatusError{Code: http.StatusConflict, Message: "modified"}
		}
		return nil
	}
	wantError(t, r.review(firstUse()), "modified")
}

func TestProbeShowsAClusterThatIsOutOfReach(t *testing.T) {
	r := newRig(t, asWebhook, "")
	r.objects["/api"] = []byte("{}")
	r.once("GET /api", func() *kube.StatusError { return &kube.StatusError{Code: http.StatusUnauthorized} })
	for _, want := range []string{"cluster: FAILED", "cluster: ok"} {
		got := r.server.Report(t.Context(), "provision").String()
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
