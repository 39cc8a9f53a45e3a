package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
)

// BenchmarkKit times new, dist and up in a team's module with one function, and with ten. Go's build cache is warm.
// What dist cannot do without is to compile each function, so that is its peer.
func BenchmarkKit(b *testing.B) {
	for _, n := range []int{1, 10} {
		m := newTeamModule(b, n)
		title := func(what string) string { return fmt.Sprintf("%s, with %d of a team's functions", what, n) }
		compare(title("new"), "ms", 5, contender{"admitfn new", func() float64 {
			defer os.RemoveAll(filepath.Join(m.dir, "functions", "another"))
			return 1000 * m.seconds(m.command, "new", "another")
		}})
		compare(title("dist"), "s", 3,
			contender{"go build", m.compile},
			contender{"admitfn dist", func() float64 { return m.seconds(m.command, append([]string{"dist"}, m.functions...)...) }})
		compare(title(`up, until it is ready`), "s", 3, contender{"admitfn up", m.up})
	}
}

// teamModule is a module that "admitfn new" has written, with its own command.
type teamModule struct {
	*testing.B
	dir, command string
	functions    []string
}

func newTeamModule(b *testing.B, n int) teamModule {
	m := teamModule{B: b, dir: b.TempDir(), command: filepath.Join(b.TempDir(), "acme")}
	var imports, calls, settings string
	for i := range n {
		name := fmt.Sprint("own", i)
		args := []string{"new", name}
		if i == 0 {
			args = append(args, "--module", "example.com/acme", "--replace", e2etest.Root())
		}
		m.seconds(e2etest.Admitfn(b), args...)
		m.functions = append(m.functions, name)
		imports += fmt.Sprintf("import %q\n", "example.com/acme/functions/"+name)
		calls += name + ".Function(), "
		settings += name + ": {timeoutSeconds: 3}\n"
	}
	main := "package main\nimport \"github.com/admitfn/admitfn/local/command\"\n" + imports + "func main() { command.Main(" + calls + ") }\n"
	e2etest.Must(b, os.WriteFile(filepath.Join(m.dir, "main.go"), []byte(main), 0o600))
	e2etest.Must(b, os.WriteFile(filepath.Join(m.dir, "admitfn.yaml"), []byte(settings), 0o600))
	m.seconds("go", "mod", "tidy")
	m.seconds("go", "build", "-o", m.command, ".")
	return m
}

// seconds runs a program in the module.
func (m teamModule) seconds(program string, args ...string) float64 {
	cmd := exec.Command(program, args...)
	cmd.Dir = m.dir
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		m.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return time.Since(start).Seconds()
}

// compile builds the Lambda binaries as dist does.
func (m teamModule) compile() (seconds float64) {
	for _, name := range m.functions {
		seconds += m.seconds("env", "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false",
			"go", "build", "-tags=lambda.norpc", "-ldflags=-s -w", "-o", filepath.Join(m.TempDir(), "bootstrap"), "./functions/"+name+"/lambda")
	}
	return seconds
}

func (m teamModule) up() float64 {
	var stderr strings.Builder
	cmd := exec.Command(m.command, "up", "--no-tour", "--config", "admitfn.yaml")
	cmd.Dir, cmd.Stderr = m.dir, &stderr
	stdout, err := cmd.StdoutPipe()
	e2etest.Must(m, err)
	start := time.Now()
	e2etest.Must(m, cmd.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	took := time.Since(start)
	_, _ = cmd.Process.Signal(os.Interrupt), cmd.Wait()
	if line != "ready\n" {
		m.Fatalf("up printed %q and %s", line, &stderr)
	}
	return took.Seconds()
}
