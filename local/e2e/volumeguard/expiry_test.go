package volumeguard_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/admitfn/admitfn/local/internal/e2etest"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

// These tests wait for a reservation's real life. This file comes first, and
// t.Parallel lets every other test run in the meantime.

const life = 60 * time.Second

func TestDeletingAHolderFreesItsClaimOnceItsReservationHasExpired(t *testing.T) {
	s := newSpace(t, "data")
	s.admitted(s.create(app("holder")))
	reserved := time.Now()
	s.refused(s.create(app("rival")), http.StatusForbidden, "is held by Deployment/holder")
	s.remove(app("holder"))
	s.refused(s.create(app("rival")), http.StatusConflict, "retry in")

	t.Parallel()
	time.Sleep(time.Until(reserved.Add(life)))
	s.admitted(s.create(app("rival")))
}

func TestAFunctionKilledAfterItsWriteBlocksNobodyForLongerThanTheReservationsLife(t *testing.T) {
	s, f := newSpace(t, "data"), function()
	own := f.Kubeconfig
	f.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	victim := make(chan int, 1)
	proxy := startProxy(t, func(resp *http.Response) error {
		if resp.Request.Method == http.MethodGet {
			return nil
		}
		// The Lease is stored, and the function never learns of it.
		return errors.Join(errors.New("killed"), syscall.Kill(<-victim, syscall.SIGKILL))
	})
	e2etest.Must(t, os.WriteFile(f.Kubeconfig, env.KubeconfigFor(f.User(), proxy.URL), 0o600))
	runProcesses(t, 1)
	f.Kubeconfig = own
	victim <- f.Processes[0].PID()

	// The review goes straight to the function, so that no failurePolicy stores the object.
	ghost := admissiontest.Case{Object: admissiontest.JSON(t, app("ghost").String())}
	req := ghost.Request(t)
	req.Namespace = s.name
	r := httptest.NewRequest(http.MethodPost, f.URL("validate"), bytes.NewReader(admissiontest.Body(t, req, ghost.Object, nil)))
	r.Header.Set("Content-Type", "application/json")
	if resp, err := f.Front.RoundTrip(r); err == nil {
		resp.Body.Close()
		t.Fatalf("the function lived to answer %s", resp.Status)
	}
	reserved := time.Now()
	runProcesses(t, 1)
	s.refused(s.create(app("rival")), http.StatusConflict, "just reserved for Deployment/ghost")

	t.Parallel()
	time.Sleep(time.Until(reserved.Add(life)))
	s.admitted(s.create(app("rival")))
}

// startProxy passes calls to the API server with the function's own identity. If
// onAnswer returns an error, the caller gets no answer.
func startProxy(t *testing.T, onAnswer func(*http.Response) error) *httptest.Server {
	client, err := env.Client(function().User())
	e2etest.Must(t, err)
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: client.Transport, Rewrite: func(*httputil.ProxyRequest) {}, ModifyResponse: onAnswer,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0)
	proxy.TLS = &tls.Config{Certificates: []tls.Certificate{env.Certificate.TLS}, MinVersion: tls.VersionTLS12}
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	return proxy
}
