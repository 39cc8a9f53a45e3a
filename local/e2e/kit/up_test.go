package kit_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/sandbox/tools"
)

// up runs the team's command with all its functions, and its other subcommands against that cluster.
func (m module) up(t *testing.T) {
	dir := m.startUp(t)
	bin, err := tools.KubernetesBin(t.Context(), os.Stderr)
	must(t, err)
	on := func(status int, program string, args ...string) string {
		t.Helper()
		return m.run(t, status, program, append(args, "--kubeconfig", filepath.Join(dir, "kubeconfig"))...)
	}
	kubectl := func(status int, args ...string) string {
		t.Helper()
		return on(status, filepath.Join(bin, "kubectl"), append(args, "--cache-dir", filepath.Join(dir, "cache"))...)
	}
	create := func(status int, manifest string, args ...string) string {
		t.Helper()
		m.write(t, "object.yaml", "---\n"+manifest)
		return kubectl(status, append([]string{"create", "-f", "object.yaml", "-o", "yaml"}, args...)...)
	}

	kubectl(0, "label", "namespace", "default", "cost-centre=shop")
	says(t, create(0, pod), "team: unowned", "GOMAXPROCS", "cost-centre: shop")
	// kubectl words it so only if the handler's reason and details have reached it.
	says(t, create(1, latest), `is invalid: spec.containers[0].image: Invalid value: "web:latest": name a version`)
	create(0, ingress("default", "web"))
	says(t, create(1, ingress("kube-public", "copy")), "shop.example.com is used by Ingress default/web")
	create(0, `{apiVersion: v1, kind: ConfigMap, metadata: {name: keep, labels: {protected: "true"}}}`)
	says(t, kubectl(1, "delete", "configmap", "keep"), "keep is protected")
	says(t, on(0, m.command(), "doctor"), "hello mutate ok", "ingresshost validate ok", "protect validate not-checkable", "gomaxprocs mutate ok")

	on(0, m.command(), "pause", "viewer")
	on(0, m.command(), "pause", "hello")
	e2etest.Eventually(t, func() error { return wantLabel(create(0, pod, "--dry-run=server"), false) })
	create(0, strings.Replace(pod, "generateName: web-", "name: missed", 1))
	on(0, m.command(), "resume", "hello")
	e2etest.Eventually(t, func() error { return wantLabel(create(0, pod, "--dry-run=server"), true) })
	says(t, on(1, m.command(), "scan", "-n", "default"), "Pod/missed: missed the injection of hello")
	says(t, on(0, m.command(), "explain", "pod/missed"), "hello", "podpolicy allowed")

	kubectl(0, "delete", "clusterrolebinding", "admitfn-podpolicy")
	says(t, on(1, m.command(), "doctor"), "podpolicy validate no-rights", "it may not get namespaces")

	must(t, os.Remove(filepath.Join(dir, "protect.key")))
	says(t, on(1, m.command(), "doctor"), "vault: FAILED")
}

func wantLabel(stored string, want bool) error {
	if strings.Contains(stored, "team: unowned") != want {
		return fmt.Errorf("want the label: %t, in:\n%s", want, stored)
	}
	return nil
}

// startUp returns the folder of a cluster that runs until the test ends.
func (m module) startUp(t *testing.T) string {
	dir := t.TempDir()
	cmd := exec.Command(m.command(), "up", "--dir", dir, "--no-tour")
	out, err := cmd.StdoutPipe()
	must(t, err)
	var diagnostics strings.Builder
	cmd.Stderr = &diagnostics
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt) // Wait reports one that has ended
		if err := cmd.Wait(); err != nil {
			t.Errorf("up: %v\n%s", err, &diagnostics)
		}
	})
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "ready\n" {
		t.Fatalf(`want "ready", got %q`, line)
	}
	return dir
}
