package autonamespace_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/cli/bundled"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
	"github.com/admitfn/admitfn/shared/kube"
)

const (
	notYet = "does not have its quota and policies yet"

	containers  = "containers: [{name: app, image: i}]"
	podTemplate = "template: {metadata: {labels: {app: a}}, spec: {" + containers + "}}"
	jobTemplate = "template: {spec: {restartPolicy: Never, " + containers + "}}"
	replicated  = "metadata: {generateName: w-}, spec: {selector: {matchLabels: {app: a}}, " + podTemplate + "}}"

	pod        = "{apiVersion: v1, kind: Pod, metadata: {generateName: w-}, spec: {" + containers + "}}"
	deployment = "{apiVersion: apps/v1, kind: Deployment, " + replicated
	replicaSet = "{apiVersion: apps/v1, kind: ReplicaSet, " + replicated
	job        = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: w-}, spec: {" + jobTemplate + "}}"
)

var workloads = []string{
	pod, deployment, replicaSet, job,
	"{apiVersion: apps/v1, kind: StatefulSet, " + replicated,
	"{apiVersion: apps/v1, kind: DaemonSet, " + replicated,
	"{apiVersion: v1, kind: ReplicationController, metadata: {generateName: w-}, spec: {" + podTemplate + "}}",
	"{apiVersion: batch/v1, kind: CronJob, metadata: {generateName: w-}, spec: {schedule: '@daily', jobTemplate: {spec: {" + jobTemplate + "}}}}",
}

// storeHalfMade stores a namespace as a function leaves it that was stopped before its first object.
func storeHalfMade(t *testing.T, e *e2etest.Env, name string) {
	t.Helper()
	client, err := e.Client(e.Function(function).User())
	e2etest.Must(t, err)
	e2etest.Must(t, do(t, client, http.MethodPost, kube.NamespacePath("")+"?fieldManager=admitfn", "application/yaml",
		"{apiVersion: v1, kind: Namespace, metadata: {name: "+name+", labels: {app.kubernetes.io/managed-by: admitfn, tier: dev},"+
			"annotations: {owner: platform, admitfn/requested-by: alice}}}").Err())
}

// deafen drops all that is sent to the function until it is undone. Audit events count as delivered, so none comes again.
func deafen(t *testing.T, e *e2etest.Env) (undo func()) {
	front := e.Function(function).Front
	front.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) {})
	undo = func() { front.Intercept(nil) }
	t.Cleanup(undo)
	return undo
}

// awaitRefusal waits for the API server's caches of the policy and of the namespace.
func awaitRefusal(t *testing.T, e *e2etest.Env, name string, want bool) {
	t.Helper()
	e2etest.Eventually(t, func() error {
		err := e2etest.Create(t, e.Admin, name, deployment).Err()
		switch {
		case !want:
			return err
		case err == nil:
			return errors.New(name + " took a workload")
		case !strings.Contains(err.Error(), notYet):
			return err
		}
		return nil
	})
}

func TestAuditHalfMadeRefusesOnlyNewWorkloads(t *testing.T) { refusesOnlyNewWorkloads(t, env) }

func refusesOnlyNewWorkloads(t *testing.T, e *e2etest.Env) {
	const name = "team-half"
	deafen(t, e)
	storeHalfMade(t, e, name)
	awaitRefusal(t, e, name, true)
	for _, manifest := range workloads {
		wantRefusal(t, e2etest.Create(t, e.Admin, name, manifest), http.StatusForbidden, notYet)
	}
	wantRefusal(t, e2etest.Create(t, e.Admin.As(helm, "system:masters"), name, job), http.StatusForbidden, notYet)

	e2etest.Must(t, e2etest.Create(t, e.Admin, name, configMap).Err())
	e2etest.Must(t, e2etest.Create(t, e.Admin, name, "{apiVersion: v1, kind: LimitRange, metadata: {name: admitfn-probe}}").Err())
	dryRun, err := e.Admin.Create(t.Context(), name, admissiontest.JSON(t, deployment), true)
	e2etest.Must(t, errors.Join(err, dryRun.Err()))

	// What runs there already goes on: its controllers create, and people scale it.
	for controller, manifest := range map[string]string{
		"deployment": replicaSet, "cronjob": job,
		"replicaset": pod, "replication": pod, "statefulset": pod, "daemon-set": pod, "job": pod,
	} {
		user := "system:serviceaccount:kube-system:" + controller + "-controller"
		e2etest.Must(t, e2etest.Create(t, e.Admin.As(user, "system:masters"), name, manifest).Err())
	}
	for _, user := range []string{"system:kube-controller-manager", "system:node:a"} {
		e2etest.Must(t, e2etest.Create(t, e.Admin.As(user, "system:masters"), name, pod).Err())
	}
	e.RunKubectl(t, "-n", name, "scale", "replicaset", "--all", "--replicas=3")
}

func TestAuditHalfMadeIsItsOwnersToTakeOrDelete(t *testing.T) { isItsOwners(t, env) }

func isItsOwners(t *testing.T, e *e2etest.Env) {
	deafen(t, e)
	for name, command := range map[string]string{
		"team-relabelled": "label --overwrite namespace team-relabelled app.kubernetes.io/managed-by=Helm",
		"team-annotated":  "annotate namespace team-annotated admitfn/provisioned=v1",
	} {
		storeHalfMade(t, e, name)
		awaitRefusal(t, e, name, true)
		e.RunKubectl(t, strings.Fields(command)...)
		awaitRefusal(t, e, name, false)
	}
	storeHalfMade(t, e, "team-unwanted")
	e2etest.Must(t, do(t, e.Admin, http.MethodDelete, kube.NamespacePath("team-unwanted"), "", "").Err())
}

func TestAuditHalfMadeIsFinishedByTheNextAttempt(t *testing.T) { isFinishedByTheNextAttempt(t, env) }

// Whoever is refused must get further, though their request could not have created the namespace.
func isFinishedByTheNextAttempt(t *testing.T, e *e2etest.Env) {
	for name, user := range map[string]string{
		"team-next":         "bob",
		"team-next-prod":    "bob",
		"no-longer-allowed": "bob",
		"team-next-addon":   "system:serviceaccount:kube-system:addon",
	} {
		storeHalfMade(t, e, name)
		e2etest.Eventually(t, func() error {
			return e2etest.Create(t, e.Admin.As(user, "system:masters"), name, deployment).Err()
		})
		e2etest.Must(t, provisioned(t, e, name, "alice"))
		if got := reasons(t, e.Function(function), name); !slices.Contains(got, "finished") {
			t.Errorf("%s: reasons = %q, want finished", name, got)
		}
	}
}

func TestAuditHalfMadeRefusesOnlyWhereTheFunctionWouldFinishIt(t *testing.T) {
	f := env.Function(function)
	register := func(settings string) {
		env.Configure(t, function, settings)
		e2etest.Must(t, env.Register(t.Context(), f))
	}
	defer register("{" + common + "}")
	register("{" + common + ", overrides: [{namespaces: ['*-warn'], mode: warn}], exempt: {namespaces: ['*-exempt'], users: [robot]}}")
	deafen(t, env)

	for _, name := range []string{"team-mode-warn", "team-mode-exempt", "team-mode-enforce"} {
		storeHalfMade(t, env, name)
		awaitRefusal(t, env, name, name == "team-mode-enforce")
	}
	e2etest.Must(t, e2etest.Create(t, env.Admin.As("robot", "system:masters"), "team-mode-enforce", deployment).Err())
	register("{" + common + ", mode: audit}")
	awaitRefusal(t, env, "team-mode-enforce", false)

	register("{" + common + "}")
	awaitRefusal(t, env, "team-mode-enforce", true)
}

func TestAuditPauseLiftsThePolicy(t *testing.T) { pauseLiftsThePolicy(t, env) }

func pauseLiftsThePolicy(t *testing.T, e *e2etest.Env) {
	const name = "team-paused"
	deafen(t, e)
	storeHalfMade(t, e, name)
	awaitRefusal(t, e, name, true)
	for _, command := range []string{"pause", "resume"} {
		status, stdout, stderr := e.Run(t, bundled.Catalog(), command, function, "--kubeconfig", e.Kubeconfig)
		if status != 0 || !strings.Contains(stdout, "policy admitfn-autonamespace-half-made") {
			t.Errorf("%s ended with %d: %s%s", command, status, stdout, stderr)
		}
		awaitRefusal(t, e, name, command == "resume")
		// Under the webhook trigger this guard is another policy's, which no pause may lift.
		deletion := do(t, e.Admin, http.MethodDelete, kube.NamespacePath("kube-public")+"?dryRun=All", "", "")
		wantRefusal(t, deletion, http.StatusForbidden, "this namespace may not be deleted")
	}
}

// firstWorkloadsSucceed sends a burst, in which the policy's cache falls behind the function's writes.
func firstWorkloadsSucceed(t *testing.T, e *e2etest.Env) {
	var all sync.WaitGroup
	manifest := admissiontest.JSON(t, deployment)
	for i := range 40 {
		all.Go(func() {
			reply, err := e.Admin.Create(t.Context(), fmt.Sprint("team-first-", i/2), manifest, false)
			if err := errors.Join(err, reply.Err()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}
