package operate_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
)

// deployed writes the configuration that the cluster started with, after one replacement.
func deployed(t *testing.T, old, replacement string) string {
	t.Helper()
	return write(t, []byte(strings.Replace(started, old, replacement, 1)))
}

func TestDoctorFindsOtherSettingsThanTheFiles(t *testing.T) {
	configure(t, "{}")
	diagnose(t, 0, "", "--config", deployed(t, "gomaxprocs: {", "gomaxprocs: {rounding: floor, mode: enforce, "))
	contains(t, diagnose(t, 1, "gomaxprocs/settings drifted", "--config", deployed(t, "gomaxprocs: {", "gomaxprocs: {rounding: ceil, ")), "it runs other settings")
	contains(t, diagnose(t, 1, "garden/settings drifted"+strings.Repeat(", garden/registration drifted", 4), "--config", deployed(t, "garden: {", "garden: {mode: audit, ")),
		"and mode enforce, where the file has", `failurePolicy is "Fail", and should be "Ignore"`)
	contains(t, diagnose(t, 1, "garden/settings drifted, garden/registration drifted", "--config", deployed(t, "garden: {", "garden: {order: 5, ")),
		"should be mutating in zzz-admitfn-05-garden")
	contains(t, diagnose(t, 1, "clonetoken/settings drifted", "--config", deployed(t, "clonetoken: {timeoutSeconds: 30}, ", "")), "--config leaves it out")
	contains(t, diagnose(t, 1, "autonamespace/settings drifted", "--config", deployed(t, ", autonamespace: {}", "")), "it has its rights")
}

func TestDoctorNamesTheFieldThatWasChangedByHand(t *testing.T) {
	config := configure(t, "{}")
	for want, c := range map[string]struct{ path, patch, function string }{
		`failurePolicy is "Fail", and should be "Ignore"`:           {mutating + "gomaxprocs", "{op: replace, path: /webhooks/0/failurePolicy, value: Fail}", "gomaxprocs"},
		"timeoutSeconds is 29, and should be 15":                    {validating + "garden", "{op: replace, path: /webhooks/0/timeoutSeconds, value: 29}", "garden"},
		`matchPolicy is "Exact", and should be unset`:               {mutating + "sidecar", "{op: replace, path: /webhooks/0/matchPolicy, value: Exact}", "sidecar"},
		"objectSelector is {":                                       {mutating + "sidecar", "{op: add, path: /webhooks/0/objectSelector, value: {matchExpressions: [{key: a, operator: DoesNotExist}]}}", "sidecar"},
		`namespaceSelector.matchExpressions[0].values[3] is "shop"`: {mutating + "sidecar", "{op: add, path: /webhooks/0/namespaceSelector/matchExpressions/0/values/-, value: shop}", "sidecar"},
		"matchConditions[0] is unset, and should be not-opted-out":  {validating + "volumeguard", "{op: remove, path: /webhooks/0/matchConditions/0}", "volumeguard"},
		"matchConditions[1] is mine, and should be unset":           {mutating + "garden", "{op: add, path: /webhooks/0/matchConditions/-, value: {name: mine, expression: 'true'}}", "garden"},
		"ClusterRole admitfn-clonetoken: rules[0].verbs":            {"/apis/rbac.authorization.k8s.io/v1/clusterroles/admitfn-clonetoken", "{op: add, path: /rules/0/verbs/-, value: delete}", "clonetoken"},
	} {
		t.Run(want, func(t *testing.T) {
			change(t, c.path, "["+c.patch+"]")
			contains(t, diagnose(t, 1, c.function+"/registration drifted", "--config", config), want, "cure: if the file is right")
		})
	}
}

func TestDoctorComparesAWebhookThatIsNoLongerCalledButOnlyWithTheFile(t *testing.T) {
	config := configure(t, "{}")
	change(t, mutating+"sidecar", "[{op: replace, path: /webhooks/0/timeoutSeconds, value: 29}]")
	diagnose(t, 0, "")
	change(t, mutating+"gomaxprocs", "[{op: replace, path: /webhooks/0/rules/0/operations, value: [UPDATE]}]")
	awaitSilence(t, env.Function("gomaxprocs"))
	contains(t, diagnose(t, 1, "gomaxprocs/mutate not-called, gomaxprocs/registration drifted, sidecar/registration drifted", "--config", config),
		`rules[0].operations[0] is "UPDATE", and should be "CREATE"`)
}

func TestDoctorFindsAMissingObjectOfTheRegistration(t *testing.T) {
	config := configure(t, "{}")
	remove(t, "/apis/rbac.authorization.k8s.io/v1/namespaces/admitfn-system/roles/admitfn-volumeguard")
	status, stdout, _ := run(t, "doctor", "--kubeconfig", env.Kubeconfig, "--config", config)
	e2etest.Must(t, env.Register(t.Context(), env.Function("volumeguard")))
	if contains(t, stdout, "Role admitfn-system/admitfn-volumeguard: it is missing"); status != 1 {
		t.Errorf("got the status %d", status)
	}
	e2etest.Eventually(t, func() error { return succeeds(t, "doctor") })
}

func TestANamePrefixOfKustomizeIsNoDrift(t *testing.T) {
	config, dir, f := configure(t, "{}"), t.TempDir(), mendAfter(t, "volumeguard")
	objects := []string{"validatingwebhookconfiguration,clusterrole,clusterrolebinding,role,rolebinding", "admitfn-volumeguard", "-n", "admitfn-system"}
	for name, text := range map[string]string{
		"registration.yaml":  env.RunKubectl(t, append([]string{"get", "-o", "yaml"}, objects...)...),
		"kustomization.yaml": "{namePrefix: prod-, resources: [registration.yaml]}",
	} {
		e2etest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	env.RunKubectl(t, "create", "-k", dir)
	defer env.RunKubectl(t, "delete", "-k", dir)
	env.RunKubectl(t, append([]string{"delete"}, objects...)...)
	e2etest.Must(t, env.AwaitInForce(t.Context(), f))
	contains(t, diagnose(t, 0, "", "--config", config), "ClusterRole admitfn-volumeguard was not compared")
}

func TestEveryCommandFollowsKubeSystemOrderAndObjectSelector(t *testing.T) {
	f := mendAfter(t, "garden")
	config := configure(t, "{garden: {kubeSystem: true, order: 7}}")
	e2etest.Must(t, env.Register(t.Context(), f))
	defer env.RunKubectl(t, "delete", "mutatingwebhookconfiguration/zzz-admitfn-07-garden")
	defer configure(t, "{}")
	contains(t, diagnose(t, 1, "garden/registration drifted, garden/registration drifted", "--config", config), "registered twice")
	remove(t, mutating+"garden")
	e2etest.Must(t, env.AwaitInForce(t.Context(), f))
	diagnose(t, 0, "", "--config", config, "-n", "kube-system")

	storeCactus(t, "kube-system", "{name: tame}", "{}")
	storeCactus(t, "kube-system", "{name: wild, labels: {wild: very}}", "{}")
	defer env.RunKubectl(t, "-n", "kube-system", "delete", "cacti", "--all")
	args := []string{"-n", "kube-system", "--config", config}
	explains(t, 0, "garden", "changed behaviour dry, allowed behaviour common", append(args, "cactus/tame")...)
	explains(t, 0, "garden", "not-called object-selector, allowed behaviour common", append(args, "cactus/wild")...)
	explains(t, 0, "gomaxprocs", "not-called rule", append(args, "cactus/wild")...)
	contains(t, operate(t, "pause", "garden"), "water.garden.admitfn")
	operate(t, "resume", "garden")
}
