package volumeguard

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func identity(uid string, generation int) edit {
	return meta(fmt.Sprintf("uid: %s, generation: %d", uid, generation))
}

// inBubble runs a test on a clock that starts at 2000-01-01 and moves only while everything sleeps.
func inBubble(t *testing.T, name string, state objects, test func(*testing.T, *fake)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newFake(t, state)) })
	})
}

// beforeWrite runs an action once, just before the function's nth write.
func (f *fake) beforeWrite(n int, action func()) {
	f.intercept = func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet && f.writes() == n-1 {
			f.intercept = nil
			action()
		}
		return nil, nil
	}
}

// twoDisks has two claims, and their names in the order of their Leases.
func twoDisks() (state objects, first, second string) {
	first, second = "data", "logs"
	if leaseName("default", first) > leaseName("default", second) {
		first, second = second, first
	}
	return with(disk, bound("logs", readWriteOnce, csi)...), first, second
}

func TestRow23AConflictOnlyWithAReservationIsDeniedWithARetryHint(t *testing.T) {
	for _, c := range []struct {
		name          string
		state         objects
		first, second write
		plain, strict outcome
	}{
		{"on a disk", disk, create(app("server")), create(app("a")), retry, retry},
		{"on a one-pod claim", rwop, create(app("server")), create(app("a", near("server"))), retry, retry},
		{"where the row only warns", nfs, create(app("server")), create(app("a")), warn, retry},
		{"a finite one only warns", disk, create(work(job, "j")), create(app("a")), warn, warn},
		{"its labels are kept", disk, create(app("server")), create(app("a", replicas(2), near("server"))), allow, allow},
		{"its affinity is kept", disk, create(app("server", near("a"))), create(app("a")), allow, allow},
		{"its node is kept", disk, create(app("server", onNode("n1"))), create(app("a", onNode("n1"))), allow, allow},
		{"what it replaces is kept", disk, create(app("new", replaces("Deployment/old"))), create(app("old")), warn, warn},
		{"it adopts", rwop, create(app("web")), create(work(pod, "p", meta("labels: {app: web}"))), allow, allow},
		{"it is adopted", rwop, create(work(pod, "p", meta("labels: {app: web}"))), create(app("web")), allow, allow},
		{"its own name may try again", rwop, create(app("a", identity("u1", 1))), create(app("a", identity("u2", 1))), allow, allow},
		{"a denial of its own is final", disk, create(app("server")), create(app("a", replicas(2))), deny, deny},
	} {
		for settings, want := range map[string]outcome{"": c.plain, `{"strict":true}`: c.strict} {
			inBubble(t, c.name+settings, c.state, func(_ *testing.T, f *fake) {
				f.expect(c.first, allow)
				time.Sleep(20500 * time.Millisecond)
				c.second.settings = settings
				f.expect(c.second, want, map[outcome]string{retry: "retry in 40 s"}[want])
			})
		}
	}
}

func TestReservationEnds(t *testing.T) {
	rival := write{object: app("rival"), dryRun: true}
	inBubble(t, "after its life, if its writer died and the object was never stored", disk, func(_ *testing.T, f *fake) {
		f.expect(create(app("server")), allow)
		time.Sleep(life - time.Millisecond)
		f.expect(rival, retry, "just reserved for Deployment/server", "retry in 1 s")
		time.Sleep(time.Millisecond)
		f.expect(rival, allow)
	})
	inBubble(t, "as judged at the read, however long the list takes", disk, func(_ *testing.T, f *fake) {
		f.expect(create(app("server")), allow)
		f.intercept = func(r *http.Request) (*http.Response, error) {
			if r.URL.Query().Has("limit") {
				time.Sleep(2 * life)
			}
			return nil, nil
		}
		f.expect(rival, retry)
	})
	inBubble(t, "when the list shows its UID at its generation", disk, func(_ *testing.T, f *fake) {
		f.expect(update(app("server", replicas(0), identity("u", 1)), app("server", identity("u", 2))), allow)
		f.store(app("server", replicas(0), identity("u", 1)))
		f.expect(rival, retry)
		f.store(app("server", replicas(0), identity("other", 9)))
		f.expect(rival, retry)
		f.store(app("server", identity("u", 2)))
		f.expect(rival, deny)
		f.store(app("server", replicas(0), identity("u", 3)))
		f.expect(rival, allow)
	})
	inBubble(t, "for a Scale, at its parent's next generation", disk, func(_ *testing.T, f *fake) {
		idle := app("server", replicas(0), identity("u", 4))
		f.store(idle)
		f.expect(write{object: idle, scale: "0 to 1"}, allow)
		f.expect(rival, retry)
		f.store(app("server", replicas(0), identity("u", 5)))
		f.expect(rival, allow)
	})
}

func TestReservationFormat(t *testing.T) {
	const stored = `[{"version":1,"expires":"2000-01-01T00:01:00Z","namespace":"default","claim":"data","kind":"Deployment","name":"server",` +
		`"uid":"u","generation":1,"duration":"lasting","footprint":[{"pods":1,"labels":{"app":"server"}}],"selector":{"matchLabels":{"app":"server"}}}]`
	inBubble(t, "is written", disk, func(t *testing.T, f *fake) {
		f.expect(create(app("server", identity("u", 1))), allow)
		if got := f.leases["volumeguard-d2"].Metadata.Annotations["admitfn/reservations"]; got != stored {
			t.Errorf("the Leases are %v\nwant %s", f.leases, stored)
		}
	})
	for _, c := range []struct {
		name, text string
		want       outcome
		kept       bool
	}{
		{"is read", stored, retry, true},
		{"may gain fields", strings.Replace(stored, `"uid"`, `"future":1,"uid"`, 1), retry, true},
		{"outlasts a broken neighbour", `[7,{"expires":"soon"},` + stored[1:], retry, true},
		{"of another claim blocks no one", strings.Replace(stored, `"data"`, `"logs"`, 1), allow, true},
		{"of another namespace blocks no one", strings.Replace(stored, `"default"`, `"other"`, 1), allow, true},
		{"of a newer version blocks no one and is kept", strings.Replace(stored, `"version":1`, `"version":2`, 1), allow, true},
		{"that is cut off is dropped", stored[:150], allow, false},
		{"that is no list is dropped", stored[1 : len(stored)-1], allow, false},
		{"with a field of the wrong type is dropped", strings.Replace(stored, `"pods":1`, `"pods":"1"`, 1), allow, false},
		{"with no expiry is dropped", strings.Replace(stored, `"expires"`, `"x"`, 1), allow, false},
		{"that expires next year is dropped", strings.Replace(stored, "2000", "2001", 1), allow, false},
	} {
		inBubble(t, c.name, disk, func(t *testing.T, f *fake) {
			f.setReservations("data", c.text)
			f.expect(create(app("rival")), c.want)
			if got := f.reservations("data"); strings.Contains(got, "server") != c.kept {
				t.Errorf("the Lease holds %s", got)
			}
			time.Sleep(life)
			f.expect(create(app("late")), allow)
			if got := f.reservations("data"); strings.Count(got, `"version"`) != 1 {
				t.Errorf("after its life the Lease holds %s", got)
			}
		})
	}
}

func TestOnlyGrowthIsReserved(t *testing.T) {
	n1 := onNode("n1")
	for _, c := range []struct {
		name   string
		state  objects
		write  write
		writes int
	}{
		{"a creation", disk, create(app("a")), 1},
		{"more pods", disk, update(app("a", n1), app("a", n1, replicas(2))), 1},
		{"another placement", disk, update(app("a", n1), app("a")), 1},
		{"a reader that starts to write", disk, update(app("a", readOnly), app("a")), 1},
		{"fewer pods", disk, update(app("a", n1, replicas(2)), app("a", n1)), 0},
		{"another strategy", disk, update(work(deployment, "a"), app("a")), 0},
		{"a shared claim", rwx, create(app("a")), 0},
		{"a read-many claim", rox, create(app("a", readOnly)), 0},
		{"a missing claim", nil, create(app("a")), 0},
		{"warn mode", disk, write{object: app("a"), settings: `{"mode":"warn"}`}, 0},
	} {
		inBubble(t, c.name, c.state, func(t *testing.T, f *fake) {
			if f.expect(c.write, allow); f.writes() != c.writes {
				t.Errorf("want %d writes in %q", c.writes, f.calls)
			}
		})
	}
}

func TestWithoutReservationsNoLeaseIsTouched(t *testing.T) {
	f := newFake(t, disk)
	f.expect(write{object: app("server"), settings: `{"reservations":false}`}, allow)
	f.store(app("server"))
	if f.expect(write{object: app("a"), settings: `{"reservations":false}`}, deny); f.count("leases") > 0 {
		t.Errorf("the calls are %q", f.calls)
	}
}

func TestContention(t *testing.T) {
	state, first, second := twoDisks()
	both := create(app("a", mounts(second, first)))
	inBubble(t, "a rival that writes first wins", state, func(_ *testing.T, f *fake) {
		f.beforeWrite(1, func() { f.expect(create(app("rival", mounts(first, second))), allow) })
		f.expect(both, retry, "Deployment/rival")
	})
	inBubble(t, "a loser takes back what it wrote", state, func(_ *testing.T, f *fake) {
		f.beforeWrite(2, func() { f.expect(create(app("rival", mounts(second))), allow) })
		f.expect(both, retry, "Deployment/rival")
		f.expect(create(app("third", mounts(first))), allow)
		f.expect(create(app("fourth", mounts(second))), retry, "Deployment/rival")
	})
	inBubble(t, "a loser that cannot take it back is still denied in time", state, func(t *testing.T, f *fake) {
		f.beforeWrite(2, func() {
			f.expect(create(app("rival", mounts(second))), allow)
			f.intercept = func(r *http.Request) (*http.Response, error) {
				if r.Method == http.MethodPut {
					return hang(r)
				}
				return nil, nil
			}
		})
		if answer := f.post(both); !strings.Contains(answer.Body.String(), "just reserved for Deployment/rival") {
			t.Errorf("the answer is %d %s", answer.Code, answer.Body)
		}
	})
	inBubble(t, "a rival that is both stored and reserved is named once", state, func(t *testing.T, f *fake) {
		f.store(app("server", identity("u", 1)))
		f.expect(update(app("server", identity("u", 1)), app("server", identity("u", 2), onNode("n1"))), allow)
		if got := f.expect(create(app("a")), deny, "held by Deployment/server"); strings.Contains(got.Message, "reserved") {
			t.Errorf("the denial is %s", got.Message)
		}
	})
	inBubble(t, "a friend that writes first costs a retry, and no Lease is written twice", state, func(t *testing.T, f *fake) {
		f.beforeWrite(2, func() { f.expect(create(work(job, "friend", mounts(second))), allow) })
		f.expect(both, warn, "Job/friend")
		if one, two := f.reservations(first), f.reservations(second); strings.Count(one, `"version"`) != 1 || strings.Count(two, `"version"`) != 2 {
			t.Errorf("the Leases hold %s and %s", one, two)
		}
	})
	inBubble(t, "a Lease that is deleted meanwhile is made again", state, func(_ *testing.T, f *fake) {
		f.setReservations(first, "[]")
		f.intercept = func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodPut {
				return nil, nil
			}
			clear(f.leases)
			return respond(http.StatusNotFound, "{}"), nil
		}
		f.expect(both, allow)
	})
	inBubble(t, "a writer drops the entries that the list has made void", state, func(t *testing.T, f *fake) {
		f.expect(create(app("server", identity("u", 1))), allow)
		f.store(app("server", identity("u", 1)))
		if f.expect(create(work(job, "j", near("server"))), allow); strings.Contains(f.reservations("data"), `"u"`) {
			t.Errorf("the Lease holds %s", f.reservations("data"))
		}
	})
	inBubble(t, "endless conflicts are a failure", state, func(t *testing.T, f *fake) {
		f.intercept = func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet {
				return nil, nil
			}
			return respond(http.StatusConflict, "{}"), nil
		}
		if got, err := f.try(both); !errors.Is(err, errContended) {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

// Each call of each rival takes a different, fixed time, so the rounds go through many interleavings.
func TestExactlyOneRivalWinsInAnyInterleaving(t *testing.T) {
	state, first, second := twoDisks()
	rivals := objects{app("a", mounts(first, second), identity("a", 1)), app("b", mounts(second, first), identity("b", 1)), app("c", mounts(second), identity("c", 1))}
	for round := range 100 {
		synctest.Test(t, func(t *testing.T) {
			f := newFake(t, state)
			won := make([]bool, len(rivals))
			for i, rival := range rivals {
				delay := func(step string) {
					hash := sha256.Sum256(fmt.Append(nil, round, i, step))
					time.Sleep(time.Duration(hash[0]%8) * time.Duration(hash[1]%8) * time.Millisecond)
				}
				own := newFake(t, nil)
				own.intercept = func(r *http.Request) (*http.Response, error) {
					delay(r.Method + r.URL.Path)
					return f.RoundTrip(r)
				}
				go func() {
					got, err := own.try(create(rival))
					if won[i] = got.Allowed; err != nil {
						t.Error(err)
					} else if got.Allowed {
						delay("store")
						f.store(rival)
					}
				}()
			}
			time.Sleep(life / 2)
			synctest.Wait()
			if winners := slices.DeleteFunc(slices.Clone(won), func(w bool) bool { return !w }); len(winners) != 1 {
				t.Errorf("round %d: won = %v after %q", round, won, f.calls)
			}
		})
	}
}
