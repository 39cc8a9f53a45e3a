package clonetoken

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

func TestKeyIDIsWhatOpenSSLGives(t *testing.T) {
	// openssl pkey -pubin -outform DER | sha256sum | cut -c1-16
	modulus, _ := new(big.Int).SetString("F2D920E63C924CE08F302D8EE0085714F14D4EDF8843E2FAD83046169AD8D3F8A70740838A488C78647C044645FD0A2A9336BEBD26202AF762B8F7AB81F61B39", 16)
	if got := KeyID(&rsa.PublicKey{N: modulus, E: 65537}); got != "545f77307f95851c" {
		t.Errorf("got %s", got)
	}
}

func TestTheFirstKeySignsAndAllVerify(t *testing.T) {
	a, b := pkcs1(testKeys()[0]), armour("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(testKeys()[1])))
	onlyA, both := newRig(t, trustCaller), newRig(t, trustCaller)
	both.holds("# new\r\n"+strings.ReplaceAll(b, "\n", "\r\n")+"\n"+a, nil)
	if got := both.verdict(t, onlyA.minted(t)) + " " + both.verdict(t, both.minted(t)) + " " + onlyA.verdict(t, both.minted(t)); got != "valid-token valid-token another-key" {
		t.Errorf("got %s", got)
	}
}

func TestABadKeyIsAFailureThatNamesTheCauseAndShowsNoKey(t *testing.T) {
	good, curve := pkcs1(testKeys()[0]), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	material := regexp.MustCompile(`[\w+/]{20}|-----`)
	for _, c := range []struct{ secret, want string }{
		{" \n", "is missing"},
		{"LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVktLS0tLQ==", "is not PEM"},
		{good[:len(good)/2], "is corrupt"},
		{strings.ReplaceAll(good, "\n", `\n`), "is corrupt"},
		{strings.Replace(good, "MII", "M!I", 1) + good, "is corrupt"},
		{good[1:] + good, "is corrupt"},
		{strings.TrimSpace(good) + good, "is corrupt"},
		{good + armour("RSA PRIVATE KEY", []byte("not a key")), "key 2 of the secret is corrupt"},
		{armour("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(curve))), "is not an RSA key"},
		{armour("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(curve))), "is not an RSA key"},
		{armour("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(&testKeys()[0].PublicKey))), "is a public key"},
		{armour("ENCRYPTED PRIVATE KEY", []byte("x")), "is encrypted"},
		{pkcs1(must(rsa.GenerateKey(rand.Reader, 1024))), "has 1024 bits"},
	} {
		r := newRig(t, trustCaller)
		r.holds(c.secret, nil)
		_, err := r.create(t, "mint", volume(fromClaim))
		for _, shown := range []string{fmt.Sprint(err), r.verdict(t, "a.b.c"), r.probe(t)} {
			if !strings.Contains(shown, c.want) || material.MatchString(shown) {
				t.Errorf("got %q, want %q", shown, c.want)
			}
		}
	}
}

func TestTheKeyIsKeptFiveMinutesAndOutlastsAnOutageByAnHour(t *testing.T) {
	r, newer := newRig(t, trustCaller), newRig(t, `{"trust":"caller","lifetime":"24h"}`)
	newer.holds(pkcs1(testKeys()[1]), nil)
	start := r.now
	for _, step := range []struct {
		at      time.Duration
		fetches int32
	}{{0, 1}, {5*time.Minute - time.Second, 1}, {5 * time.Minute, 2}, {65*time.Minute - time.Second, 3}} {
		r.now = start.Add(step.at)
		if got := r.verdict(t, r.minted(t)); got != "valid-token" || r.fetches.Load() != step.fetches {
			t.Errorf("at %v: %s after %d fetches", step.at, got, r.fetches.Load())
		}
		if step.fetches == 2 {
			r.holds("", errors.New("the store is down"))
		}
	}
	log := r.log.String()
	if strings.Count(log, `"level":"WARN"`) != 1 || !strings.Contains(log, "could not be refreshed") || !strings.Contains(log, "the store is down") {
		t.Errorf("want one warning with the cause, got %s", log)
	}
	if got := r.probe(t); !strings.Contains(got, "key: FAILED (the last good key serves") {
		t.Errorf("the probe hides the outage: %q", got)
	}
	if got := r.verdict(t, newer.minted(t)); !strings.HasPrefix(got, "failure") {
		t.Errorf("a key that may have been added since gave %s, want a failure", got)
	}
	r.now = r.now.Add(time.Second)
	if _, err := r.create(t, "mint", volume(fromClaim)); fmt.Sprint(err) != "fetch the signing key: the store is down" {
		t.Errorf("after an hour: %v", err)
	}
	r.store = newer.store
	if got := r.verdict(t, newer.minted(t)); got != "valid-token" {
		t.Errorf("no recovery: %s", got)
	}
}

func TestFiftyRequestsOnAColdFunctionFetchTheKeyOnce(t *testing.T) {
	secret := pkcs1(testKeys()[0])
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, trustCaller)
		// This clock moves only when all fifty are waiting.
		r.store = func(context.Context) (string, error) { time.Sleep(time.Second); return secret, nil }
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() {
				if result, err := r.create(t, "mint", volume(fromClaim)); err != nil || tokenOf(t, result) == "" {
					t.Errorf("got %+v, %v", result, err)
				}
			})
		}
		if all.Wait(); r.fetches.Load() != 1 {
			t.Errorf("%d fetches", r.fetches.Load())
		}
	})
}

// synctest also fails the test if a goroutine outlives it.
func TestAHangingStoreIsAnsweredBeforeTheCallersTimeout(t *testing.T) {
	testKeys()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, trustCaller)
		healthy, hanging := r.store, func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }
		for _, step := range []struct {
			name  string
			store func(context.Context) (string, error)
			want  int
		}{{"cold", hanging, http.StatusGatewayTimeout}, {"recovered", healthy, http.StatusOK}, {"with a last good key", hanging, http.StatusOK}} {
			r.store, r.now = step.store, r.now.Add(10*time.Minute)
			req := httptest.NewRequest(http.MethodPost, "/mint?timeout=2s", strings.NewReader(string(admissiontest.Body(t, creation(), volume(fromClaim), nil))))
			req.RemoteAddr, req.Header["Content-Type"] = "127.0.0.1:1", []string{"application/json"}
			w, start := httptest.NewRecorder(), time.Now()
			if r.ServeHTTP(w, req); w.Code != step.want || time.Since(start) >= 2*time.Second {
				t.Errorf("%s: %d after %v: %.100s", step.name, w.Code, time.Since(start), w.Body)
			}
		}
	})
}
