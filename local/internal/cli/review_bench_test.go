package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/admitfn/admitfn/local/internal/cli/bundled"
	"github.com/admitfn/admitfn/local/internal/sandbox/tools"
)

// One application is five objects, and every function but clonetoken has work in it.
const application = `---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-N
  labels: {app: web-N, app.kubernetes.io/part-of: shop}
spec:
  selector:
    matchLabels: {app: web-N}
  template:
    metadata:
      labels: {app: web-N}
      annotations: {admitfn/sidecars: logs}
    spec:
      containers:
        - name: app
          image: example.com/web:1
          ports: [{name: http, containerPort: 8080}]
          env: [{name: MODE, value: production}]
          readinessProbe: {httpGet: {path: /health, port: http}}
          resources: {limits: {cpu: 1500m, memory: 512Mi}, requests: {cpu: 100m}}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: CLAIM}}]
---
apiVersion: v1
kind: Pod
metadata: {name: backup-N}
spec:
  containers: [{name: backup, image: example.com/backup:1, resources: {limits: {cpu: 2}}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: CLAIM}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-N}
spec: {accessModes: [ReadWriteOnce], storageClassName: disk, resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: web-N}
spec: {selector: {app: web-N}, ports: [{port: 80, targetPort: http}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web-N}
data: {mode: production, greeting: hello}
`

// sharedClaim is the claim and the Deployment that each helper joins.
const sharedClaim = `---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], storageClassName: disk, resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: server}, spec: {strategy: {type: Recreate}, selector: {matchLabels: {app: server}}, template: {metadata: {labels: {app: server}},
  spec: {containers: [{name: app, image: app}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}}}
`

const helper = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: helper-N}
spec:
  selector: {matchLabels: {app: helper-N}}
  template:
    metadata: {labels: {app: helper-N}}
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: server}}}
      containers: [{name: app, image: app}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
`

// BenchmarkReview puts all objects in one namespace, which is the worst case.
func BenchmarkReview(b *testing.B) {
	deployment, _, _ := strings.Cut(application[1:], "\n---")
	unclaimed := "-" + strings.NewReplacer("          volumeMounts", "#", "      volumes", "#").Replace(deployment) + "\n"
	// On storage that is not known to attach, each of these is admitted with a warning, and is a rival of all later ones.
	loose := strings.Replace(sharedClaim, "Name: disk", `Name: ""`, 1)
	pinned := strings.Replace(helper, "      affinity:", "      nodeSelector: {kubernetes.io/hostname: node-N}\n      affinity:", 1)
	following := strings.Replace(helper, "{app: server}", "{app: leader-N}", 1)
	apart := strings.NewReplacer("podAffinity", "podAntiAffinity", "{app: server}", "{app: helper-N}").Replace(helper)
	shapes := []struct {
		name, first, unit, claim string
		objects, status          int
	}{
		{"helpers-on-one-claim", sharedClaim, helper, "", 1, 0},
		{"updates-on-one-claim", sharedClaim, helper, "", 1, 0},
		{"each-pinned-on-one-claim", loose, pinned, "", 1, 0},
		{"each-following-on-one-claim", loose, following, "", 1, 0},
		{"each-apart-on-one-claim", loose, apart, "", 1, 0},
		{"deployments-with-a-variable", "", strings.Replace(unclaimed, "annotations:", "#", 1), "", 1, 0},
		{"deployments-with-a-sidecar", "", unclaimed, "", 1, 0},
		{"mixed", "", application, "data-N", 5, 1},
		{"mixed-in-one-list", "", application, "data-N", 5, 1},
	}
	for _, shape := range shapes {
		for _, n := range []int{1000, 10000} {
			var input strings.Builder
			input.WriteString("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com}\n" + shape.first)
			unit := strings.ReplaceAll(shape.unit, "CLAIM", shape.claim)
			for i := range n / shape.objects {
				input.WriteString(strings.ReplaceAll(unit, "-N", fmt.Sprint("-", i)))
			}
			text := input.String()
			if strings.HasSuffix(shape.name, "list") {
				text = "kind: List\nitems:\n- " + strings.ReplaceAll(strings.ReplaceAll(text, "\n", "\n  "), "  ---\n  ", "- ")
			}
			b.Run(fmt.Sprint(shape.name, "/", n), func(b *testing.B) {
				b.ReportAllocs()
				args := []string{"review", "-", "--config", samples + "admitfn.yaml", "--fail-on", "denial"}
				if strings.HasPrefix(shape.name, "updates") {
					state := filepath.Join(b.TempDir(), "state.yaml")
					if err := os.WriteFile(state, []byte(strings.ReplaceAll(text, "image: app", "image: old")), 0o600); err != nil {
						b.Fatal(err)
					}
					args = append(args, "--state", state)
				}
				measureReview(b, args, text, shape.status)
			})
		}
	}
}

// BenchmarkOverlays gives each overlay a namespace and a patch, over a state of as many applications.
// Its peer only builds each of them, with the kustomize that is in kubectl.
func BenchmarkOverlays(b *testing.B) {
	const class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com}\n"
	prefix, err := tools.Ensure(b.Context(), tools.Kubernetes, os.Stderr)
	if err != nil {
		b.Fatal(err)
	}
	unit := strings.ReplaceAll(application, "CLAIM", "data-N")
	for _, n := range []int{20, 200} {
		files := map[string]string{"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": strings.ReplaceAll(unit, "-N", ""), "state.yaml": class}
		for i := range n {
			files["state.yaml"] += strings.ReplaceAll(unit, "-N", fmt.Sprint("-", i))
			files[fmt.Sprint("overlay-", i, "/kustomization.yaml")] = fmt.Sprintf("namespace: team-%d\nresources: [../base]\n"+
				"patches: [{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {minReadySeconds: %[1]d}}'}]", i)
		}
		b.Run(fmt.Sprint("review/", n), func(b *testing.B) {
			inFolderOf(b, files)
			measureReview(b, []string{"review", ".", "--state", "state.yaml"}, "", 1)
		})
		b.Run(fmt.Sprint("kustomize-build/", n), func(b *testing.B) {
			inFolderOf(b, files)
			measure(b, func() {
				for i := range n {
					if out, err := exec.Command(filepath.Join(prefix, "bin", "kubectl"), "kustomize", fmt.Sprint("overlay-", i)).CombinedOutput(); err != nil {
						b.Fatalf("%v: %s", err, out)
					}
				}
			})
		})
	}
}

func measureReview(b *testing.B, args []string, stdin string, want int) {
	measure(b, func() {
		if status := Run(b.Context(), bundled.Catalog(), args, strings.NewReader(stdin), io.Discard, io.Discard); status != want {
			b.Fatalf("exit status %d", status)
		}
	})
}

// measure counts the processor time of child processes too.
func measure(b *testing.B, run func()) {
	used := func() (cpu time.Duration) {
		for _, who := range []int{syscall.RUSAGE_CHILDREN, syscall.RUSAGE_SELF} {
			var u syscall.Rusage
			if err := syscall.Getrusage(who, &u); err != nil {
				b.Fatal(err)
			}
			cpu += time.Duration(u.Utime.Nano() + u.Stime.Nano())
		}
		return cpu
	}
	before := used()
	for b.Loop() {
		run()
	}
	b.ReportMetric((used()-before).Seconds()/float64(b.N), "cpu-s/op")
}

func BenchmarkRefusal(b *testing.B) {
	aliases := "a0: &a0 x\n"
	for i := 1; i < 40; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	few, _, _ := strings.Cut(aliases, "a8:")
	for name, input := range map[string]string{
		"size":               "a:\n" + strings.Repeat("- item\n", 3<<20),
		"depth":              "a: " + strings.Repeat("[", 1<<20),
		"aliases":            aliases,
		"many-small-aliases": strings.Repeat("---\n"+few, 2000),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if got := reviewOf(b, input); got.status != 2 {
					b.Fatalf("got %+v", got)
				}
			}
		})
	}
}
