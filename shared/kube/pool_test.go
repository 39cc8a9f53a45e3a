package kube

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"

// network is a listener whose connections can die as they do behind a NAT: the
// client learns nothing until it writes, and then gets a reset or no answer at all.
type network struct {
	net.Listener
	accepted, diedUpTo atomic.Int32
	reset              bool
	// abandoned gets a value when the client closes a dead connection.
	abandoned chan struct{}
}

type mortal struct {
	*net.TCPConn
	number  int32
	network *network
}

func (n *network) Accept() (net.Conn, error) {
	conn, err := n.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &mortal{conn.(*net.TCPConn), n.accepted.Add(1), n}, nil
}

func (m *mortal) Read(p []byte) (int, error) {
	n, err := m.TCPConn.Read(p)
	if m.number > m.network.diedUpTo.Load() || err != nil {
		return n, err
	}
	if m.network.reset {
		return 0, errors.Join(m.SetLinger(0), m.Close(), net.ErrClosed)
	}
	_, _ = io.Copy(io.Discard, m.TCPConn)
	m.network.abandoned <- struct{}{}
	return 0, net.ErrClosed
}

// start returns a client with the given number of idle connections to handler.
func start(t *testing.T, idle int, reset bool, handler http.HandlerFunc) (*Client, *network) {
	var warming sync.WaitGroup
	warming.Add(idle)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/warm" {
			handler(w, r)
			return
		}
		warming.Done()
		warming.Wait()
	}))
	n := &network{Listener: server.Listener, reset: reset, abandoned: make(chan struct{}, 16)}
	server.Listener, server.Config.ErrorLog = n, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	client := connect(t, server, server.URL)
	var calls sync.WaitGroup
	for range idle {
		calls.Go(func() {
			if err := client.Get(t.Context(), "/warm", nil); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	return client, n
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestACallSurvivesAPoolThatDiedDuringAFreeze(t *testing.T) {
	const idle = 8
	calls := map[string]func(context.Context, *Client, *string) error{
		"a read":           func(ctx context.Context, c *Client, into *string) error { return c.Get(ctx, "/api", into) },
		"an access review": func(ctx context.Context, c *Client, into *string) error { return c.Create(ctx, reviews, "ok", into) },
		"a create":         func(ctx context.Context, c *Client, into *string) error { return c.Create(ctx, "/x", "ok", into) },
		"an update":        func(ctx context.Context, c *Client, into *string) error { return c.Update(ctx, "/x", "ok", into) },
	}
	for name, call := range calls {
		for death, reset := range map[string]bool{"a reset": true, "silence": false} {
			t.Run(name+" after "+death, func(t *testing.T) {
				t.Parallel()
				var served atomic.Int32
				client, network := start(t, idle, reset, func(w http.ResponseWriter, r *http.Request) {
					served.Add(1)
					body, _ := io.ReadAll(r.Body)
					if r.Method == http.MethodGet {
						body = []byte(`"ok"`)
					}
					_, _ = w.Write(body)
				})
				network.diedUpTo.Store(idle)
				var got string
				if err := call(within(t, time.Minute), client, &got); err != nil || got != "ok" {
					t.Fatalf("got %q, %v", got, err)
				}
				if served.Load() != 1 || network.accepted.Load() != idle+1 {
					t.Errorf("served %d times over %d new connections; want once over one", served.Load(), network.accepted.Load()-idle)
				}
			})
		}
	}
}

func TestAWriteThatMayHaveArrivedIsNeverRepeated(t *testing.T) {
	for name, fault := range map[string]func(){
		"the connection is cut": func() { panic(http.ErrAbortHandler) },
		"the answer is slow":    func() { time.Sleep(maxSilence + 200*time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var written atomic.Int32
			client, _ := start(t, 2, false, func(_ http.ResponseWriter, r *http.Request) {
				if _, err := io.ReadAll(r.Body); err == nil {
					written.Add(1)
					fault()
				}
			})
			err := client.Create(within(t, time.Minute), "/x", "ok", nil)
			if written.Load() != 1 || (err == nil) != (name == "the answer is slow") {
				t.Errorf("written %d times, with the result %v", written.Load(), err)
			}
		})
	}
}

func TestAWritePassesAProxyThatNeverAsksForTheBody(t *testing.T) {
	t.Parallel()
	client, _ := start(t, 0, false, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Expect") != "" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			if n, _ := io.Copy(io.Discard, conn); n > 0 {
				t.Error("the body was sent unasked")
			}
		}
	})
	if err := client.Create(within(t, time.Minute), "/x", "ok", nil); err != nil {
		t.Error(err)
	}
}

func TestThereIsOneRetry(t *testing.T) {
	var served atomic.Int32
	client, _ := start(t, 4, false, func(http.ResponseWriter, *http.Request) {
		served.Add(1)
		panic(http.ErrAbortHandler)
	})
	if err := client.Create(within(t, time.Minute), reviews, "ok", nil); err == nil || served.Load() != 2 {
		t.Errorf("sent %d times, with the result %v; want twice and a failure", served.Load(), err)
	}
}

func TestABlackHoleEndsWithTheRequestAndLeavesNothingBehind(t *testing.T) {
	client, network := start(t, 0, false, func(http.ResponseWriter, *http.Request) {})
	network.diedUpTo.Store(1)
	if err := client.Ping(within(t, 500*time.Millisecond)); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	select {
	case <-network.abandoned:
	case <-time.After(time.Minute):
		t.Fatal("the handshake goes on after its request")
	}
	if err := client.Ping(within(t, time.Minute)); err != nil {
		t.Errorf("no recovery: %v", err)
	}
}
