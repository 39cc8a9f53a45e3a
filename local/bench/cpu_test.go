package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/admitfn/admitfn/local/internal/e2etest"
	"github.com/admitfn/admitfn/local/internal/process"
	"github.com/admitfn/admitfn/shared/caller"
)

func BenchmarkCPUPerReview(b *testing.B) {
	peer, ours := e2etest.Build(b, "peer", "local/bench/peer", "."), e2etest.Admitfn(b)
	compare("CPU of the server for each review of pod-review.json over HTTP", "µs", 15,
		contender{"controller-runtime", cpuPerReview(b, "/", func(port string) *exec.Cmd { return exec.Command(peer, port) })},
		contender{"admitfn serve", cpuPerReview(b, "/mutate/secret", func(port string) *exec.Cmd {
			cmd := exec.Command(ours, "serve", "gomaxprocs", "--port", port)
			cmd.Env = append(os.Environ(), fmt.Sprintf(`ADMITFN_CALLERS={"digests":{"mutate":[%q]}}`, caller.Digest("secret")))
			return cmd
		})})
}

// cpuPerReview starts a server whose log goes to a file, and measures it under one
// caller on one connection.
func cpuPerReview(b *testing.B, path string, command func(port string) *exec.Cmd) func() float64 {
	p, err := process.Start(b.Context(), process.Spec{
		Ports: 1, Ready: process.Listening, Log: filepath.Join(b.TempDir(), "log"),
		Command: func(ports []int) *exec.Cmd { return command(strconv.Itoa(ports[0])) },
	})
	e2etest.Must(b, err)
	b.Cleanup(p.Stop)
	url, review := "http://"+process.Address(p.Ports[0])+path+"?timeout=10s", podReview(b)
	// An API server's request arrives whole; the default buffer would send it in two parts.
	client := &http.Client{Transport: &http.Transport{WriteBufferSize: 64 << 10}}
	return func() float64 {
		const reviews = 2000
		before := cpuNanos(b, p.PID())
		for range reviews {
			resp, err := client.Post(url, "application/json", bytes.NewReader(review))
			e2etest.Must(b, err)
			answer, err := io.ReadAll(resp.Body)
			resp.Body.Close()
			if err != nil || !bytes.Contains(answer, []byte("JSONPatch")) {
				b.Fatalf("no patch in %s: %v", answer, err)
			}
		}
		return (cpuNanos(b, p.PID()) - before) / reviews / 1000
	}
}

// cpuNanos adds up the time that a process's threads have run, in user and kernel mode.
func cpuNanos(b *testing.B, pid int) (total float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		text, err := os.ReadFile(thread)
		e2etest.Must(b, err)
		var nanos float64
		_, err = fmt.Sscan(string(text), &nanos)
		e2etest.Must(b, err)
		total += nanos
	}
	if total == 0 {
		b.Fatal("this benchmark needs Linux's /proc/PID/task/*/schedstat")
	}
	return total
}
