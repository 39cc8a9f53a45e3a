package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

// maxSilence is how long a pooled connection may say nothing before it is taken
// for dead. Kubernetes aims to answer 99% of single-object calls within a second.
const maxSilence = time.Second

var errSilent = errors.New("the connection is silent")

// pool sends requests over connections that may have died while the function was
// frozen, by a reset or without a word. A request that meets one is sent once more,
// after every idle connection has been dropped, since they all slept as long.
//
// A read is safe to repeat. A write is not, so its body is held back until the
// server asks for it (Expect: 100-continue): either the connection has shown that
// it is alive, or nothing was written and the second attempt is the only one.
type pool struct{ *http.Transport }

func (p pool) send(req *http.Request) (*http.Response, error) {
	resp, again, err := p.attempt(req)
	if again && req.Context().Err() == nil {
		p.CloseIdleConnections()
		resp, err = p.repeat(req)
	}
	if err != nil {
		p.CloseIdleConnections() // this also ends a dial that nobody waits for any more
	}
	return resp, err
}

func (p pool) repeat(req *http.Request) (_ *http.Response, err error) {
	req = req.WithContext(req.Context())
	if req.GetBody != nil {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return p.RoundTrip(req)
}

// attempt reports with again that it failed and that a second one is safe and may help.
func (p pool) attempt(req *http.Request) (resp *http.Response, again bool, err error) {
	hasBody, write := req.Body != nil && req.Body != http.NoBody, !onlyReads(req)
	if (hasBody && req.GetBody == nil) || (write && !hasBody) {
		resp, err = p.RoundTrip(req)
		return resp, false, err
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	var held heldBody
	var suspect atomic.Bool
	silence := time.AfterFunc(time.Hour, func() {
		if held.withdraw() {
			cancel(errSilent)
		}
	})
	defer silence.Stop()
	out := req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(conn httptrace.GotConnInfo) {
			// A write is watched on a new connection too, as a proxy may never ask for its body.
			if suspect.Store(conn.Reused || write); suspect.Load() {
				silence.Reset(patience(ctx))
			} else {
				silence.Stop()
			}
		},
	}))
	if write {
		held.ReadCloser, out.Body, out.GetBody, out.Header = req.Body, &held, nil, req.Header.Clone()
		out.Header.Set("Expect", "100-continue")
	}
	resp, err = p.RoundTrip(out)
	if err == nil && !held.commit() { // the answer came just as its context was cancelled
		resp.Body.Close()
		err = errSilent
	}
	if err != nil {
		cancel(nil)
		return nil, suspect.Load() && held.withdraw(), err
	}
	resp.Body = releasingBody{resp.Body, cancel}
	return resp, false, nil
}

// onlyReads is true of an access review too, which is a question although it is posted.
func onlyReads(req *http.Request) bool {
	return req.Method == http.MethodGet || strings.HasSuffix(req.URL.Path, "/apis/authorization.k8s.io/v1/subjectaccessreviews")
}

// patience leaves most of a request's time for the second attempt.
func patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(maxSilence, time.Until(deadline)/3)
	}
	return maxSilence
}

// heldBody settles the race between going on with an attempt and giving it up:
// once it is withdrawn no byte of it can be read, and once read it cannot be withdrawn.
type heldBody struct {
	io.ReadCloser
	fate atomic.Int32
}

const (
	undecided = iota
	committed
	withdrawn
)

func (b *heldBody) commit() bool   { return b.settle(committed) }
func (b *heldBody) withdraw() bool { return b.settle(withdrawn) }

func (b *heldBody) settle(fate int32) bool {
	return b.fate.CompareAndSwap(undecided, fate) || b.fate.Load() == fate
}

func (b *heldBody) Read(p []byte) (int, error) {
	if !b.commit() {
		return 0, errSilent
	}
	return b.ReadCloser.Read(p)
}

// releasingBody ends an attempt's context when its answer has been read.
type releasingBody struct {
	io.ReadCloser
	release context.CancelCauseFunc
}

func (b releasingBody) Close() error {
	defer b.release(nil)
	return b.ReadCloser.Close()
}
