package autonamespace

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitfn/admitfn/shared/admission/admissiontest"
	"github.com/admitfn/admitfn/shared/kube"
)

func TestFiftyAtOnceMakeOneNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, asWebhook, "")
		r.latency = time.Millisecond // so all see that it is missing
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() {
				if err := r.review(firstUse()); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		r.wantStored(wholeNamespace()...)
		if n := strings.Count(r.reasons(), "created"); n != 1 || !r.finished("team-a") {
			t.Errorf("created %d times, finished = %v", n, r.finished("team-a"))
		}
	})
}

func TestABurstLeavesEachNamespaceWholeOrUntouched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, asWebhook, "")
		r.latency = 300 * time.Millisecond // the deadline passes in the middle of the fourth round
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		var all sync.WaitGroup
		failures := make([]error, 200)
		for i := range failures {
			all.Go(func() {
				req := firstUse()
				req.Namespace = fmt.Sprint("team-", i)
				_, failures[i] = r.server.Review(ctx, "provision", admissiontest.Body(t, req, []byte("{}"), nil))
			})
		}
		all.Wait()
		made := 0
		for i, err := range failures {
			name := fmt.Sprint("team-", i)
			if _, exists := r.objects[kube.NamespacePath(name)]; !exists {
				wantError(t, err, "too many new namespaces at once to begin "+name)
			} else if made++; err != nil || !r.finished(name) {
				t.Errorf("%s is half-made: %v", name, err)
			}
		}
		// Four rounds begin in time, and a namespace with two objects takes four writes.
		if want := 4 * (maxOpenWrites / 4); made != want || len(r.objects) != 3*want {
			t.Errorf("%d namespaces with %d objects in all, want %d with two each", made, len(r.objects)-made, want)
		}
	})
}

func TestANamespaceWithMoreObjectsThanOpenWritesGetsItsTurn(t *testing.T) {
	r := newRig(t, withLimitRanges(maxOpenWrites), "")
	must(t, r.review(firstUse()))
	r.wantReasons("created")
}

// withLimitRanges returns the settings asWebhook with n more objects.
func withLimitRanges(n int) string {
	settings := asWebhook
	for i := range n {
		settings += fmt.Sprintf("  - {apiVersion: v1, kind: LimitRange, metadata: {name: l%d}, spec: {}}\n", i)
	}
	return settings
}

func TestWritesEndEvenIfTheClusterNeverAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(t, asWebhook, ""), time.Now()
		r.once(postNS, func() *kube.StatusError { r.latency = time.Hour; return nil })
		wantError(t, r.review(firstUse()), context.DeadlineExceeded.Error())
		if took := time.Since(start); took != writeTime {
			t.Errorf("it gave up after %v, want %v", took, writeTime)
		}
	})
}

func TestOnlyQuotasWaitForOtherObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(t, withLimitRanges(10), ""), time.Now()
		r.latency = time.Millisecond
		must(t, r.review(firstUse()))
		// The read, the namespace, eleven objects, the quota, the mark and the question to the policy.
		rounds := time.Since(start) / r.latency
		if rounds != 6 || r.calls[len(r.calls)-3] != postQuota {
			t.Errorf("%d round trips, want 6 with the quota as the last object: %q", rounds, r.calls)
		}
	})
}

func TestTheAnswerWaitsUntilThePolicySeesTheNamespaceFinished(t *testing.T) {
	const finished = "{name: team-a, " + ours + ", annotations: {admitfn/provisioned: v1}, creationTimestamp: '2026-12-25T%sZ'}"
	for _, c := range []struct {
		name, stored, refusal string
		want                  time.Duration
	}{
		{"made by this request", "", "admitfn-autonamespace-half-made", time.Second},
		{"just made by another", fmt.Sprintf(finished, "04:02:44"), "admitfn-autonamespace-half-made", time.Second},
		{"made long ago", fmt.Sprintf(finished, "04:00:00"), "admitfn-autonamespace-half-made", 0},
		{"the question is refused by something else", "", "another policy", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, start := newRig(t, asWebhook, ""), time.Now()
			if c.stored != "" {
				r.put(c.stored)
			}
			r.before = func(call string) *kube.StatusError {
				if call == askPolicy && time.Since(start) < time.Second {
					return &kube.StatusError{Code: http.StatusForbidden, Message: c.refusal}
				}
				return nil
			}
			must(t, r.review(firstUse()))
			if took := time.Since(start); took != c.want {
				t.Errorf("%s: the answer came after %v, want %v", c.name, took, c.want)
			}
		})
	}
}

func TestARequestThatMayNotCreateItsNamespaceDoesNotHideThatItIsMissing(t *testing.T) {
	r, bySystem := newRig(t, asWebhook, ""), firstUse()
	bySystem.User.Username = "system:addon-manager"
	must(t, r.review(bySystem))
	must(t, r.review(firstUse()))
	r.wantReasons("system-user created")
}

func TestWebhookRemembersANamespaceForAFewSeconds(t *testing.T) {
	for step, want := range map[time.Duration]string{cacheTime - time.Millisecond: "exists", cacheTime: "created", -time.Hour: "created"} {
		r := newRig(t, asWebhook, "")
		must(t, r.review(firstUse()))
		clear(r.objects)
		r.now = r.now.Add(step)
		must(t, r.review(firstUse()))
		r.wantReasons("created " + want)
	}
}
