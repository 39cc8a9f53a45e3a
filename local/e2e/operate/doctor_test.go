package operate_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cli"
	"github.com/admitfn/admitfn/local/internal/cli/bundled"
	"github.com/admitfn/admitfn/local/internal/cluster/doctor"
	"github.com/admitfn/admitfn/local/internal/sandbox"
	"github.com/admitfn/admitfn/local/internal/sandbox/controlplane"
	"github.com/admitfn/admitfn/shared/admission"
)

const (
	mutating   = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/admitfn-"
	validating = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/admitfn-"
)

func succeeds(t *testing.T, args ...string) error {
	t.Helper()
	if status, stdout, stderr := run(t, append(args, "--kubeconfig", env.Kubeconfig)...); status != 0 {
		return fmt.Errorf("%v ended with %d:\n%s%s", args, status, stdout, stderr)
	}
	return nil
}

// diagnose checks doctor's exit status and every check that is neither ok nor not-checkable.
func diagnose(t *testing.T, wantStatus int, want string, args ...string) (text string) {
	t.Helper()
	status, report, text := runJSON[doctor.Report](t, append([]string{"doctor", "--kubeconfig", env.Kubeconfig}, args...)...)
	var faults []string
	for _, c := range report.Checks {
		if c.Status.Unhealthy() || c.Status == doctor.Unknown {
			faults = append(faults, fmt.Sprint(c.Function, "/", c.Route, " ", c.Status))
		}
		if c.Status.Unhealthy() && c.Status != doctor.Drifted && c.Cure == "" {
			t.Errorf("%+v has no cure", c)
		}
	}
	if got := strings.Join(faults, ", "); got != want || status != wantStatus {
		t.Errorf("got %d with %q, want %d with %q:\n%s", status, got, wantStatus, want, text)
	}
	return text
}

// mendAfter puts a function back in force when the test ends.
func mendAfter(t *testing.T, name string) *sandbox.Function {
	f := env.Function(name)
	t.Cleanup(func() {
		ctx := context.Background()
		e2etest.Must(t, errors.Join(os.WriteFile(f.Kubeconfig, env.KubeconfigFor(f.User(), env.URL), 0o600), f.Run(ctx, 1), env.Register(ctx, f), env.AwaitInForce(ctx, f)))
	})
	return f
}

// reregister changes a mutating function's webhook, and waits until its probe goes unanswered.
func reregister(t *testing.T, f *sandbox.Function, method, patch string) {
	t.Helper()
	contentType := "application/json-patch+json"
	reply, err := env.Admin.Do(t.Context(), method, mutating+f.Name, contentType, []byte(patch))
	e2etest.Must(t, errors.Join(err, reply.Err()))
	awaitSilence(t, f)
}

// awaitSilence waits until the API server no longer calls a function's main route.
func awaitSilence(t *testing.T, f *sandbox.Function) {
	t.Helper()
	e2etest.Eventually(t, func() error {
		report, _, err := env.Admin.Report(t.Context(), "default", f.Name, f.Config.Routes()[0])
		if report != nil {
			return errors.New("the API server still calls it")
		}
		return err
	})
}

// closedURL is one at which nothing listens. A port that was free a moment ago could be taken again.
const closedURL = "https://127.0.0.1:1"

func TestDoctorOnAHealthyCluster(t *testing.T) {
	config := configure(t, "{sidecar: {mode: warn, overrides: [{namespaces: [a], mode: enforce}]}}")
	text := diagnose(t, 0, "")
	contains(t, text, "mode enforce; version "+admission.Version, "mode warn with 1 override", "an audit trigger", "CDI is not installed",
		"Without --config, doctor cannot know", "cover no CREATE of a Cactus itself; called directly: mode enforce",
		"cover no CREATE of a PodTemplate itself; called directly: mode enforce")
	if n := strings.Count(text, "answered in"); n != 8 {
		t.Errorf("%d routes answered:\n%s", n, text)
	}
	if text = diagnose(t, 0, "", "--config", config); strings.Count(text, "as in --config") != 5 || strings.Count(text, "  as --config would make it") != 6 {
		t.Errorf("got\n%s", text)
	}
}

func TestDoctorTellsFaultsApart(t *testing.T) {
	t.Run("stopped", func(t *testing.T) {
		e2etest.Must(t, mendAfter(t, "gomaxprocs").Run(t.Context(), 0))
		contains(t, diagnose(t, 1, "gomaxprocs/mutate stopped"), "cure: deploy the function again")
	})
	t.Run("stopped, with a route under Fail", func(t *testing.T) {
		e2etest.Must(t, mendAfter(t, "clonetoken").Run(t.Context(), 0))
		contains(t, diagnose(t, 1, "clonetoken/mint stopped, clonetoken/verify stopped"), `its writes are refused; "admitfn pause clonetoken"`)
	})
	t.Run("wrong secret", func(t *testing.T) {
		f := mendAfter(t, "sidecar")
		registered := f.Secrets["inject"]
		f.Secrets["inject"] = []string{controlplane.NewSecret()}
		err := f.Run(t.Context(), 1)
		f.Secrets["inject"] = registered
		e2etest.Must(t, err)
		diagnose(t, 1, "sidecar/inject wrong-secret")
	})
	t.Run("cannot reach the cluster", func(t *testing.T) {
		f := mendAfter(t, "volumeguard")
		e2etest.Must(t, errors.Join(os.WriteFile(f.Kubeconfig, env.KubeconfigFor(f.User(), closedURL), 0o600), f.Run(t.Context(), 1)))
		if text := diagnose(t, 1, "volumeguard/validate no-cluster"); !strings.Contains(text, "connection refused") {
			t.Errorf("the cause is not named:\n%s", text)
		}
	})
	t.Run("not registered", func(t *testing.T) {
		reregister(t, mendAfter(t, "sidecar"), http.MethodDelete, "")
		diagnose(t, 1, "sidecar/inject not-registered")
		diagnose(t, 1, "sidecar/inject not-registered, sidecar/registration drifted", "--config", configure(t, "{}"))
	})
	t.Run("no rights for an audit trigger", func(t *testing.T) {
		mendAfter(t, "autonamespace")
		remove(t, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/admitfn-autonamespace")
		diagnose(t, 1, "autonamespace/rights no-rights")
		env.Apply(t, "", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: admitfn-autonamespace},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admitfn-autonamespace}}`)
		diagnose(t, 1, "autonamespace/rights no-rights", "--config", configure(t, "{}"))
	})
	t.Run("a check of a team's own", func(t *testing.T) {
		f := mendAfter(t, "garden")
		f.Env[droughtVariable] = "yes"
		err := f.Run(t.Context(), 1)
		delete(f.Env, droughtVariable)
		e2etest.Must(t, err)
		contains(t, diagnose(t, 1, "garden/water check-failed, garden/protect check-failed, garden/prune check-failed"), "well: FAILED (it has run dry)")
	})
	t.Run("up, but not called", func(t *testing.T) {
		reregister(t, mendAfter(t, "sidecar"), http.MethodPatch, `[{"op":"replace","path":"/webhooks/0/rules/0/operations","value":["DELETE"]}]`)
		diagnose(t, 1, "sidecar/inject not-called")
	})
	t.Run("a certificate that is not trusted", func(t *testing.T) {
		reregister(t, mendAfter(t, "sidecar"), http.MethodPatch, `[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]`)
		diagnose(t, 1, "sidecar/inject bad-certificate")
	})
	// Under Fail the API server quotes gomaxprocs's whole URL, in its answer to sidecar's probe too.
	t.Run("a refused connection under Fail", func(t *testing.T) {
		f := mendAfter(t, "gomaxprocs")
		url := strings.Replace(f.URL("mutate"), f.Front.URL, closedURL, 1)
		reregister(t, f, http.MethodPatch, `[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Fail"},
			{"op":"replace","path":"/webhooks/0/clientConfig/url","value":"`+url+`"}]`)
		if _, reply, _ := env.Admin.Report(t.Context(), "default", f.Name, f.Config.Routes()[0]); !strings.Contains(string(reply.Body), url) {
			t.Fatal("the API server does not quote the URL, so this test shows nothing")
		}
		if text := diagnose(t, 2, "gomaxprocs/mutate stopped, sidecar/inject unknown, sidecar/verify unknown"); !strings.Contains(text, `failed calling webhook "mutate.gomaxprocs.admitfn"`) {
			t.Errorf("the cause is not named:\n%s", text)
		}
	})
}

func TestDoctorComparesCDIsKeyWithOurs(t *testing.T) {
	const namespace = "cdi"
	env.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: cdi}}")
	install := func(public []byte) {
		env.Apply(t, namespace, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: cdi-api-signing-key}, stringData: {id_rsa: PRIVATE KEY, id_rsa.pub: %q}}`, public))
	}
	ours, err := os.ReadFile(filepath.Join(env.Dir, "clonetoken.pub"))
	e2etest.Must(t, err)
	install(ours)
	defer remove(t, "/api/v1/namespaces/"+namespace+"/secrets/cdi-api-signing-key")
	if text := diagnose(t, 0, ""); !strings.Contains(text, "holds the key that we sign with") {
		t.Errorf("got\n%s", text)
	}
	other, err := rsa.GenerateKey(rand.Reader, 1024)
	e2etest.Must(t, err)
	der, err := x509.MarshalPKIXPublicKey(&other.PublicKey)
	e2etest.Must(t, err)
	install(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
	diagnose(t, 1, "clonetoken/CDI's key wrong-key")

	// An operator with the rights that the manual lists, and no others, learns the same.
	operator := env.Function("sidecar").User()
	store(t, objects(t, "", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: doctor}, rules: [
  {apiGroups: ["", admissionregistration.k8s.io], resources: [namespaces, mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [get, list]},
  {apiGroups: ["", apps, cdi.kubevirt.io], resources: [pods, deployments, datavolumes], verbs: [create]},
  {apiGroups: [garden.example.com], resources: [greenhouses], verbs: [create]},
  {apiGroups: [""], resources: [secrets], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: doctor},
  roleRef: {kind: ClusterRole, name: doctor}, subjects: [{kind: User, name: "`+operator+`"}]}`)...)
	client, err := env.Client(operator)
	e2etest.Must(t, err)
	e2etest.Eventually(t, func() error { return client.Kube().Get(t.Context(), "/api/v1/namespaces", nil) })
	text := diagnose(t, 1, "clonetoken/CDI's key wrong-key", "--kubeconfig", write(t, env.KubeconfigFor(operator, env.URL)), "--config", configure(t, "{}"))
	contains(t, text, "ClusterRole admitfn-volumeguard was not compared", "as --config would make it")
}

func TestAClusterThatIsDownOrRefusesUsCannotBeEvaluated(t *testing.T) {
	input := write(t, objects(t, "default", claim("data", "ReadWriteOnce"))...)
	for want, kubeconfig := range map[string][]byte{
		"connection refused": env.KubeconfigFor(controlplane.AdminUser, closedURL),
		"forbidden":          env.KubeconfigFor(env.Function("gomaxprocs").User(), env.URL),
	} {
		for _, args := range [][]string{{"doctor"}, {"scan"}, {"explain", "pod/p"}, {"pause", "sidecar"}, {"review", input}} {
			if status, _, stderr := run(t, append(args, "--kubeconfig", write(t, kubeconfig))...); status != 2 || !strings.Contains(stderr, want) {
				t.Errorf("%s: got %d, %s; want %s", args[0], status, stderr, want)
			}
		}
	}
}

func TestAFunctionWithARequiredSettingDoesNotStopTheCommandsWithoutConfig(t *testing.T) {
	strict := garden()
	strict.Declaration = append([]byte("settings: {soil: {type: string, required: true}}\n"), strict.Declaration...)
	functions, err := catalog.New(append(bundled.Catalog(), strict)...)
	e2etest.Must(t, err)
	namespace := env.NewNamespace(t, "soil")
	storeCactus(t, namespace, "{name: dry}", "{}")
	for args, want := range map[string]string{
		"doctor":             `^0 .*garden +water +ok`,
		"explain cactus/dry": `^2 .*garden +unknown .* --config`,
		"scan":               `^2 .*incomplete.*garden was left out`,
	} {
		var out bytes.Buffer
		status := cli.Run(t.Context(), functions, append(strings.Fields(args), "-n", namespace, "--kubeconfig", env.Kubeconfig), nil, &out, &out)
		if got := fmt.Sprint(status, " ", &out); !regexp.MustCompile("(?s)" + want).MatchString(got) {
			t.Errorf("%s: got %s", args, got)
		}
	}
}
