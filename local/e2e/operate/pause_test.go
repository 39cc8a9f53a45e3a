package operate_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/cluster/doctor"
	"github.com/admitfn/admitfn/local/internal/sandbox"
	"github.com/admitfn/admitfn/shared/kube"
)

// operate runs pause or resume, which must succeed.
func operate(t *testing.T, command, function string, args ...string) (stdout string) {
	t.Helper()
	status, stdout, stderr := run(t, append([]string{command, function, "--kubeconfig", env.Kubeconfig}, args...)...)
	if status != 0 {
		t.Fatalf("%s %s ended with %d: %s%s", command, function, status, stdout, stderr)
	}
	return stdout
}

// pauseUntilEnd pauses a function, and waits until the API server has stopped calling it.
func pauseUntilEnd(t *testing.T, function string) (stdout string) {
	t.Helper()
	f := env.Function(function)
	t.Cleanup(func() {
		operate(t, "resume", function)
		e2etest.Must(t, env.AwaitInForce(context.Background(), f))
	})
	stdout = operate(t, "pause", function)
	awaitSilence(t, f)
	return stdout
}

// registration returns every webhook whole and in order.
func registration(t *testing.T) string {
	t.Helper()
	return env.RunKubectl(t, "get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", `jsonpath={range .items[*]}{.metadata.name} {.webhooks}{"\n"}{end}`)
}

func TestPauseAndResumeLoseNothingAndTouchNothingElse(t *testing.T) {
	configure(t, "{}")
	// Another's webhook in our configuration, before and after ours, must keep its place.
	const foreign = `{name: %s.example.com, clientConfig: {url: "https://127.0.0.1:1"}, sideEffects: None, admissionReviewVersions: [v1]}`
	change(t, validating+"garden", fmt.Sprintf("[{op: add, path: /webhooks/0, value: "+foreign+"}, {op: add, path: /webhooks/-, value: "+foreign+"}]", "z", "a"))
	before := registration(t)
	for _, function := range []string{"gomaxprocs", "sidecar", "clonetoken", "volumeguard", "garden"} {
		webhooks := len(env.Function(function).Config.Routes())
		contains(t, operate(t, "pause", function), function+" is paused", "Cost: ", "admitfn resume "+function, "keeps the pause")
		operate(t, "pause", function) // again changes nothing
		paused := registration(t)
		if n := strings.Count(paused, "admitfn-paused"); n != webhooks {
			t.Errorf("%s: %d webhooks are paused, want %d", function, n, webhooks)
		}
		whole := env.RunKubectl(t, "get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "json")
		if n := strings.Count(whole, env.Function(function).Front.URL+"/"); n != webhooks {
			t.Errorf("%s: the configurations hold its URL %d times, want %d", function, n, webhooks)
		}
		contains(t, operate(t, "resume", function), function+" is resumed", "admitfn scan")
		operate(t, "resume", function)
		if after := registration(t); after != before {
			t.Errorf("after %s was resumed, the registration differs:\n%s\nwas\n%s", function, after, before)
		}
		e2etest.Must(t, env.AwaitInForce(t.Context(), env.Function(function)))
	}
}

func TestPauseLetsWritesThroughWhileAFunctionIsDownUnderFail(t *testing.T) {
	config, namespace, f := configure(t, "{}"), env.NewNamespace(t, "outage"), mendAfter(t, "clonetoken")
	e2etest.Must(t, f.Run(t.Context(), 0))
	create := func() error { return env.Admin.Apply(t.Context(), "", objects(t, namespace, clone("disk"))[0]) }
	if err := create(); err == nil || !strings.Contains(err.Error(), `failed calling webhook "verify.clonetoken.admitfn"`) {
		t.Fatalf("before the pause: %v", err)
	}
	contains(t, pauseUntilEnd(t, "clonetoken"), "will stall")
	e2etest.Eventually(t, create)
	contains(t, diagnose(t, 1, "clonetoken/mint paused, clonetoken/verify paused"), "called directly: its URL answers 502", "cure: admitfn resume clonetoken")

	e2etest.Must(t, f.Run(t.Context(), 1))
	diagnose(t, 1, "clonetoken/mint paused, clonetoken/verify paused", "--config", config) // a pause is no drift
	contains(t, operate(t, "resume", "clonetoken"), "admitfn scan")
	e2etest.Must(t, env.AwaitInForce(t.Context(), f))
	if _, found, text := findings(t, namespace, "-n", namespace); found != "DataVolume/disk clonetoken no-token map[]\n" {
		t.Errorf("got %s%s", found, text)
	}
	env.RunKubectl(t, "-n", namespace, "annotate", "datavolume", "disk", "admitfn/remint=now")
	e2etest.Must(t, succeeds(t, "scan", "-n", namespace))
}

// policies returns the spec of every admission policy.
func policies(t *testing.T) string {
	t.Helper()
	return env.RunKubectl(t, "get", "validatingadmissionpolicies", "-o", `jsonpath={range .items[*]}{.metadata.name} {.spec}{"\n"}{end}`)
}

func TestPauseAllIsTheWayOutWhileEveryFunctionIsDown(t *testing.T) {
	configure(t, "{}")
	namespace, before := env.NewNamespace(t, "all-down"), registration(t)+policies(t)
	patch(t, kube.Path("v1", "namespaces", "", namespace), "{metadata: {labels: {app.kubernetes.io/managed-by: admitfn}}}")
	defer remove(t, kube.Path("v1", "namespaces", "", namespace))
	webhooks := strings.Count(registration(t), `.admitfn"`)
	for _, f := range env.Functions {
		e2etest.Must(t, mendAfter(t, f.Name).Run(t.Context(), 0))
	}
	writes := map[string]string{clone("disk"): "failed calling webhook", pod("p", ""): "does not have its quota"}
	for manifest, refusal := range writes {
		e2etest.Eventually(t, func() error {
			err := env.Admin.Apply(t.Context(), "", objects(t, namespace, strings.Replace(manifest, "{name: ", "{name: "+strings.ToLower(rand.Text()), 1))[0])
			if !strings.Contains(fmt.Sprint(err), refusal) {
				return errors.Join(errors.New("before the pause, want "+refusal), err)
			}
			return nil
		})
	}

	defer operate(t, "resume", "--all")
	stdout := operate(t, "pause", "--all")
	for _, f := range env.Functions {
		contains(t, stdout, f.Name+" is paused")
	}
	contains(t, stdout, "policy admitfn-autonamespace-half-made", "An audit trigger goes on", "admitfn resume --all")
	for manifest := range writes {
		e2etest.Eventually(t, func() error { return env.Admin.Apply(t.Context(), "", objects(t, namespace, manifest)[0]) })
	}
	if n := strings.Count(registration(t), "admitfn-paused"); n != webhooks {
		t.Errorf("%d webhooks are paused, want %d", n, webhooks)
	}
	// A change to clonetoken's policy would let anyone store a marker, and void those that are stored.
	if n := strings.Count(policies(t), "admitfn-paused"); n != 1 {
		t.Errorf("%d policies are paused, want only autonamespace's", n)
	}

	if _, _, text := runJSON[doctor.Report](t, "doctor", "--kubeconfig", env.Kubeconfig); !strings.Contains(text, "admitfn-autonamespace-half-made is paused") {
		t.Errorf("doctor does not tell of the policy's pause:\n%s", text)
	}
	contains(t, operate(t, "resume", "--all"), "autonamespace is resumed", "garden is resumed")
	if after := registration(t) + policies(t); after != before {
		t.Errorf("after the resume, the registration differs:\n%s\nwas\n%s", after, before)
	}
}

func TestWhatKeepsAPauseAndWhatEndsIt(t *testing.T) {
	configure(t, "{}")
	var committed map[string]any
	e2etest.Must(t, env.Admin.Kube().Get(t.Context(), mutating+"gomaxprocs", &committed))
	committed["metadata"] = map[string]any{"name": "admitfn-gomaxprocs", "labels": committed["metadata"].(map[string]any)["labels"]}
	text, err := json.Marshal(committed)
	e2etest.Must(t, err)
	file := write(t, text)
	pauseUntilEnd(t, "gomaxprocs")
	for _, command := range []string{"apply --server-side --force-conflicts", "apply", "replace"} {
		env.RunKubectl(t, append(strings.Fields(command), "-f", file)...)
		if kept := strings.Contains(registration(t), "admitfn-paused"); kept != (command != "replace") {
			t.Errorf("after kubectl %s, paused is %v", command, kept)
		}
	}
}

func TestPauseNeedsOnlyTheRightsThatTheManualLists(t *testing.T) {
	kubeconfig := withRights(t, `{apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]},
  {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [patch]}`)
	t.Cleanup(func() {
		operate(t, "resume", "--all")
		for _, f := range env.Functions {
			e2etest.Must(t, env.AwaitInForce(context.Background(), f))
		}
	})
	operate(t, "pause", "volumeguard", "--kubeconfig", kubeconfig)
	operate(t, "resume", "volumeguard", "--kubeconfig", kubeconfig)
	status, _, stderr := run(t, "pause", "sidecar", "--kubeconfig", kubeconfig)
	contains(t, stderr, "inject.sidecar.admitfn", "cannot patch", "may have changed, so run the command again")
	if status != 2 {
		t.Errorf("a pause that got halfway ended with %d", status)
	}

	// What it may not do keeps it from nothing that it may.
	status, stdout, stderr := run(t, "pause", "--all", "--kubeconfig", kubeconfig)
	contains(t, stdout, "volumeguard is paused")
	contains(t, stderr, "read the admission policies, which were left as they are", "mutate.gomaxprocs.admitfn")
	if status != 2 {
		t.Errorf("a pause of all that got halfway ended with %d", status)
	}
}

func TestPauseFindsAConfigurationThatGitOpsRenamedAndTheOneLeftBehind(t *testing.T) {
	var renamed map[string]any
	e2etest.Must(t, env.Admin.Kube().Get(t.Context(), mutating+"garden", &renamed))
	renamed["metadata"] = map[string]any{"name": "prod-admitfn-garden"}
	const configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	e2etest.Must(t, env.Admin.Kube().Create(t.Context(), configurations, renamed, nil))
	t.Cleanup(func() { remove(t, configurations+"/prod-admitfn-garden") })
	contains(t, pauseUntilEnd(t, "garden"), "garden is paused: protect.garden.admitfn, prune.garden.admitfn, water.garden.admitfn.\n", "writes go through without")
	if n := strings.Count(registration(t), "admitfn-paused"); n != 4 {
		t.Errorf("%d webhooks are paused, want 4", n)
	}
}

func TestWhatCannotBePaused(t *testing.T) {
	for args, want := range map[string]string{
		"pause sidcar":         `no webhook or policy of a function "sidcar", only of autonamespace, clonetoken, garden, gomaxprocs, sidecar, volumeguard`,
		"resume":               "name one function to resume",
		"pause sidecar garden": "name one function to pause",
		"pause sidecar --all":  "name one function to pause, or pass --all",
	} {
		status, _, stderr := run(t, append(strings.Fields(args), "--kubeconfig", env.Kubeconfig)...)
		contains(t, stderr, want)
		if status != 2 {
			t.Errorf("%s ended with %d", args, status)
		}
	}
}

// withRights returns the kubeconfig of a user who has these RBAC rules until the test ends.
func withRights(t *testing.T, rules string) (kubeconfig string) {
	t.Helper()
	const name, rbac = "on-call", "/apis/rbac.authorization.k8s.io/v1/"
	user := env.Function("garden").User()
	store(t, objects(t, "", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: `+name+`},
  rules: [{nonResourceURLs: [/`+t.Name()+`], verbs: [get]}, `+rules+`]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: `+name+`},
  roleRef: {kind: ClusterRole, name: `+name+`}, subjects: [{kind: User, name: "`+user+`"}]}`)...)
	client, err := env.Client(user)
	e2etest.Must(t, err)
	// The path does not exist, so it answers 404 once the role is in force.
	await := func(code int) {
		e2etest.Must(t, sandbox.Retry(context.Background(), func() error {
			if err := client.Kube().Get(context.Background(), "/"+t.Name(), nil); !kube.IsStatus(err, code) {
				return fmt.Errorf("want the status %d, got %w", code, err)
			}
			return nil
		}))
	}
	t.Cleanup(func() {
		remove(t, rbac+"clusterrolebindings/"+name)
		await(http.StatusForbidden)
	})
	await(http.StatusNotFound)
	return write(t, env.KubeconfigFor(user, env.URL))
}
