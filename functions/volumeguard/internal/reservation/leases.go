package reservation

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/admitfn/admitfn/shared/kube"
)

const (
	leaseAPI        = "coordination.k8s.io/v1"
	leaseNamespace  = "admitfn-system"
	leaseAnnotation = "admitfn/reservations"

	// keptEntries is how many of a Lease's newest entries stay although their objects
	// are stored. A request that has lost a race learns from them what its own list
	// is too old to show, and so need not list again.
	keptEntries = 64
	// maxUnseen is how many new entries a Lease may show before a request must fear that others were
	// pruned, and lists again. It is below keptEntries, as some of the newest may since have been withdrawn.
	maxUnseen = 56
)

// ErrContended says that a Lease has changed since it was read.
var ErrContended = errors.New("another request changed the Lease")

// Unavailable reports whether an error says that the Leases' namespace is gone, or the rights that it held.
func Unavailable(err error) bool {
	return kube.IsStatus(err, http.StatusForbidden) || kube.IsStatus(err, http.StatusNotFound)
}

// LeaseName picks one of 256 Leases. Every instance and version must pick alike.
func LeaseName(namespace, claim string) string {
	return fmt.Sprintf("volumeguard-%02x", sha256.Sum256([]byte(namespace + "/" + claim))[0])
}

// Leases is the Leases of some claims in one namespace, as they were read at one moment.
type Leases struct {
	ReadAt    time.Time
	namespace string
	client    *kube.Client
	byName    map[string]*lease
}

// Read reads the Leases of the claims side by side.
func Read(ctx context.Context, client *kube.Client, now time.Time, namespace string, claims []string) (*Leases, error) {
	leases := &Leases{ReadAt: now, namespace: namespace, client: client, byName: map[string]*lease{}}
	group, ctx := errgroup.WithContext(ctx)
	for _, claim := range claims {
		name, l := LeaseName(namespace, claim), &lease{}
		if leases.byName[name] == nil {
			leases.byName[name] = l
			group.Go(func() error { return l.read(ctx, client, name, now) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("read the reservations: %w", err)
	}
	return leases, nil
}

// Entries returns the reservations of a claim, oldest first.
func (ls *Leases) Entries(claim string) (entries []Entry) {
	if l := ls.byName[LeaseName(ls.namespace, claim)]; l != nil {
		for _, e := range l.entries {
			if e.Namespace == ls.namespace && e.Claim == claim {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// ShowAllSince reports whether these Leases still have every entry that was written after an earlier read of them.
func (ls *Leases) ShowAllSince(earlier *Leases) bool {
	for name, l := range ls.byName {
		if len(without(l.entries, earlier.byName[name].entries)) > maxUnseen {
			return false
		}
	}
	return true
}

// Prune marks entries of this namespace for removal at the next write: each whose object has
// been deleted, and each whose object is stored unless it is among a Lease's newest.
// Whoever reads a Lease without such an entry lists later still, and finds its object.
func (ls *Leases) Prune(stored, deleted func(*Entry) bool) {
	for _, l := range ls.byName {
		var kept []Entry
		for _, e := range slices.Backward(l.entries) {
			spent := deleted(&e) || (len(kept) >= keptEntries && stored(&e))
			if e.Namespace != ls.namespace || !spent {
				kept = append(kept, e)
			}
		}
		slices.Reverse(kept)
		l.entries = kept
	}
}

// Write adds those of the entries that an earlier attempt has not, and returns [ErrContended] if a Lease has changed
// since it was read. It goes in the order of the Leases' names: side by side, two rivals could each win one.
func (ls *Leases) Write(ctx context.Context, entries []Entry) error {
	for _, name := range slices.Sorted(maps.Keys(ls.byName)) {
		l := ls.byName[name]
		missing := slices.DeleteFunc(without(entries, l.entries), func(e Entry) bool { return LeaseName(e.Namespace, e.Claim) != name })
		if len(missing) == 0 {
			continue
		}
		if err := l.write(ctx, ls.client, slices.Concat(l.entries, missing)); err != nil {
			return err
		}
	}
	return nil
}

// Withdraw tries once to remove the entries. One that stays runs out by itself.
func (ls *Leases) Withdraw(ctx context.Context, entries []Entry) {
	for _, l := range ls.byName {
		if rest := without(l.entries, entries); len(rest) < len(l.entries) {
			_ = l.write(ctx, ls.client, rest)
		}
	}
}

func without(entries, others []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool {
		return slices.ContainsFunc(others, func(other Entry) bool { return bytes.Equal(e.text, other.text) })
	})
}

// lease is one Lease as it was read. It has no resourceVersion if it does not exist yet.
type lease struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name            string            `json:"name"`
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Labels          map[string]string `json:"labels"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`

	// entries are those that were live at that moment, oldest first.
	entries []Entry
}

// read drops whatever has expired or cannot be parsed.
func (l *lease) read(ctx context.Context, client *kube.Client, name string, now time.Time) error {
	err := client.Get(ctx, kube.Path(leaseAPI, "leases", leaseNamespace, name), l)
	if kube.IsStatus(err, http.StatusNotFound) {
		l.APIVersion, l.Kind, l.Metadata.Name = leaseAPI, "Lease", name
		l.Metadata.Labels = map[string]string{"app.kubernetes.io/part-of": "admitfn"}
		return nil
	}
	var texts []jsontext.Value
	if json.Unmarshal([]byte(l.Metadata.Annotations[leaseAnnotation]), &texts) != nil {
		return err
	}
	for _, text := range texts {
		if e, live := readEntry(text, now); live {
			l.entries = append(l.entries, e)
		}
	}
	return err
}

// write stores the entries, unless the Lease has changed since it was read.
func (l *lease) write(ctx context.Context, client *kube.Client, entries []Entry) (err error) {
	var texts [][]byte
	for _, e := range entries {
		texts = append(texts, e.text)
	}
	if l.Metadata.Annotations == nil {
		l.Metadata.Annotations = map[string]string{}
	}
	l.Metadata.Annotations[leaseAnnotation] = fmt.Sprintf("[%s]", bytes.Join(texts, []byte(",")))
	existed := l.Metadata.ResourceVersion != ""
	if existed {
		err = client.Update(ctx, kube.Path(leaseAPI, "leases", leaseNamespace, l.Metadata.Name), l, nil)
	} else {
		err = client.Create(ctx, kube.Path(leaseAPI, "leases", leaseNamespace, ""), l, nil)
	}
	wasDeleted := existed && kube.IsStatus(err, http.StatusNotFound)
	if wasDeleted || kube.IsStatus(err, http.StatusConflict) {
		return ErrContended
	}
	return err
}
