package up_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/admitfn/admitfn/local/internal/e2etest"
)

type run struct {
	*exec.Cmd
	out *bufio.Scanner
}

func up(t *testing.T, args ...string) run {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), e2etest.Admitfn(t), append([]string{"up"}, args...)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	out, err := cmd.StdoutPipe()
	e2etest.Must(t, err)
	cmd.Stderr = cmd.Stdout
	e2etest.Must(t, cmd.Start())
	return run{cmd, bufio.NewScanner(out)}
}

// started returns the output up to the point where the command only waits.
func (r run) started(t *testing.T) string {
	t.Helper()
	var text strings.Builder
	for r.out.Scan() {
		if strings.HasPrefix(r.out.Text(), "Press Ctrl-C") {
			return text.String()
		}
		text.WriteString(r.out.Text() + "\n")
	}
	t.Fatalf("up ended early:\n%s", &text)
	return ""
}

// end sends a signal and checks that every child is gone.
func (r run) end(t *testing.T, signal syscall.Signal, wantChildren int) {
	t.Helper()
	table, err := exec.Command("ps", "-A", "-o", "ppid=,pid=").Output()
	e2etest.Must(t, err)
	var children []int
	for line := range strings.Lines(string(table)) {
		if ids := strings.Fields(line); ids[0] == strconv.Itoa(r.Process.Pid) {
			pid, err := strconv.Atoi(ids[1])
			e2etest.Must(t, err)
			children = append(children, pid)
		}
	}
	if len(children) != wantChildren {
		t.Errorf("up has %d children, want %d", len(children), wantChildren)
	}
	e2etest.Must(t, r.Process.Signal(signal))
	if err := r.Wait(); err != nil {
		t.Errorf("after %v: %v", signal, err)
	}
	for _, pid := range children {
		if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
			t.Errorf("process %d is left behind after %v", pid, signal)
		}
	}
}

func TestTwoRunsAtOnceEachWorkAndLeaveNothingBehind(t *testing.T) {
	dir := t.TempDir()
	demo, plain := up(t, "--config", filepath.Join(e2etest.Root(), "local", "demo.yaml")), up(t, "--dir", dir, "--no-tour")

	tour := demo.started(t)
	if !strings.Contains(tour, "\nready\n") || !strings.Contains(tour, "env [GOMAXPROCS=2]") || strings.Contains(tour, "ended early") {
		t.Errorf("the tour is\n%s", tour)
	}
	_, try, _ := strings.Cut(tour, "Try it in another terminal:\n")
	if out, err := exec.Command("sh", "-c", try).CombinedOutput(); err != nil || !strings.Contains(string(out), `{"name":"GOMAXPROCS","value":"4"}`) {
		t.Errorf("%s gave %s, %v", try, out, err)
	}

	if text := plain.started(t); !strings.HasSuffix(text, "\nready\n\n") {
		t.Errorf("with --no-tour the output is\n%s", text)
	}
	for _, name := range []string{"kubeconfig", "logs/gomaxprocs.log"} {
		_, err := os.Stat(filepath.Join(dir, name))
		e2etest.Must(t, err)
	}
	refused(t, "in use by another", "up", "--dir", dir)

	const etcdServerAndFiveFunctions = 7
	demo.end(t, syscall.SIGINT, etcdServerAndFiveFunctions)
	plain.end(t, syscall.SIGTERM, etcdServerAndFiveFunctions)
}

func refused(t *testing.T, want string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), e2etest.Admitfn(t), args...)
	if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), want) {
		t.Errorf("admitfn %s: got %q, %v; want status 2 and %q", args, out, err, want)
	}
}

func TestWhatCannotStartSaysWhy(t *testing.T) {
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "admitfn.yaml")
		e2etest.Must(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	refused(t, `nearest valid key is "rounding"`, "up", "--config", file("gomaxprocs: {roundng: ceil}"))
	refused(t, `nearest valid key is "gomaxprocs"`, "up", "--config", file("gomaxproc: {}"))
	refused(t, "no credential is configured", "serve", "gomaxprocs")
	refused(t, "want one of", "serve", "nothing")
	refused(t, "does not turn sidecar on", "serve", "sidecar", "--no-auth", "--config", file("gomaxprocs: {}"))

	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	refused(t, fmt.Sprintf("%s, which has no etcd", os.Getenv("KUBEBUILDER_ASSETS")), "up", "--dir", t.TempDir())
}
