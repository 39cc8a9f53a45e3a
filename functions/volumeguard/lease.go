package volumeguard

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/kube"
)

const (
	leaseAPI        = "coordination.k8s.io/v1"
	leaseNamespace  = "admitfn-system"
	leaseAnnotation = "admitfn/reservations"
	formatVersion   = 1

	// life covers the 34 s after which an API server cuts off a write, and maxSkew between clocks.
	life    = 60 * time.Second
	maxSkew = 26 * time.Second
)

// errContended says that a Lease has changed since it was read.
var errContended = errors.New("another request changed the Lease")

// leaseName picks one of 256 Leases. Every instance and version must pick alike.
func leaseName(namespace, claim string) string {
	return fmt.Sprintf("volumeguard-%02x", sha256.Sum256([]byte(namespace + "/" + claim))[0])
}

// entry is one workload's reservation of one claim, as it is stored.
type entry struct {
	stamp
	Namespace  string `json:"namespace"`
	Claim      string `json:"claim"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
	Generation int64  `json:"generation"`

	Duration  duration  `json:"duration"`
	Footprint footprint `json:"footprint"`
	Replaces  []string  `json:"replaces,omitempty"`
	Selector  *selector `json:"selector,omitzero"`
	// Labels are set for an object that another may adopt.
	Labels map[string]string `json:"labels,omitempty"`
}

// stamp is the part of an entry that every version of the format keeps.
type stamp struct {
	Version int       `json:"version"`
	Expires time.Time `json:"expires"`
}

// liveAt refuses an expiry that no sound clock can have set, which would otherwise block for as long as it says.
func (s stamp) liveAt(now time.Time) bool {
	return s.Expires.After(now) && s.Expires.Sub(now) <= life+maxSkew
}

func newEntry(namespace, claim string, w *workload, expires time.Time) entry {
	e := entry{
		stamp: stamp{formatVersion, expires}, Namespace: namespace, Claim: claim, Kind: w.kind, Name: w.name, UID: w.uid, Generation: w.generation,
		Duration: w.duration, Footprint: w.uses[claim], Replaces: w.replaces, Selector: w.selector,
	}
	if w.ownerless() {
		e.Labels = w.labels
	}
	return e
}

// lease is one Lease as it was read, with the entries that were live at that moment.
type lease struct {
	name string
	// stored is nil if the Lease does not exist yet.
	stored  *leaseObject
	entries []entry
	// foreign are entries of other versions. They block no one, and are kept until they expire.
	foreign []jsontext.Value
}

type leaseObject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name            string            `json:"name"`
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Labels          map[string]string `json:"labels"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
}

// parse drops whatever has expired or cannot be read.
func (l *lease) parse(now time.Time) {
	var all []jsontext.Value
	if l.stored == nil || json.Unmarshal([]byte(l.stored.Metadata.Annotations[leaseAnnotation]), &all) != nil {
		return
	}
	for _, raw := range all {
		var e entry
		switch {
		case json.Unmarshal(raw, &e.stamp) != nil || !e.liveAt(now):
		case e.Version != formatVersion:
			l.foreign = append(l.foreign, raw)
		case json.Unmarshal(raw, &e) == nil:
			l.entries = append(l.entries, e)
		}
	}
}

// write stores the entries, unless the Lease has changed since it was read.
func (l *lease) write(ctx context.Context, client *kube.Client) error {
	all := make([]any, 0, len(l.foreign)+len(l.entries))
	for _, raw := range l.foreign {
		all = append(all, raw)
	}
	for i := range l.entries {
		all = append(all, &l.entries[i])
	}
	text, err := json.Marshal(all, json.Deterministic(true))
	if err != nil {
		return fmt.Errorf("encode the reservations: %w", err)
	}
	object := leaseObject{APIVersion: leaseAPI, Kind: "Lease"}
	meta := &object.Metadata
	meta.Name, meta.Labels, meta.Annotations = l.name, map[string]string{"app.kubernetes.io/part-of": "admitfn"}, map[string]string{}
	if l.stored != nil {
		meta.ResourceVersion = l.stored.Metadata.ResourceVersion
		maps.Copy(meta.Labels, l.stored.Metadata.Labels)
		maps.Copy(meta.Annotations, l.stored.Metadata.Annotations)
	}
	meta.Annotations[leaseAnnotation] = string(text)
	if l.stored == nil {
		err = client.Create(ctx, kube.Path(leaseAPI, "leases", leaseNamespace, ""), &object, nil)
	} else {
		err = client.Update(ctx, kube.Path(leaseAPI, "leases", leaseNamespace, l.name), &object, nil)
	}
	if kube.IsStatus(err, http.StatusConflict) || (l.stored != nil && kube.IsStatus(err, http.StatusNotFound)) {
		return errContended
	}
	return err
}

// ledger is the Leases of some claims in one namespace, by name.
type ledger struct {
	namespace string
	readAt    time.Time
	leases    map[string]*lease
}

func readLedger(ctx context.Context, from source, now time.Time, namespace string, claims []string) (*ledger, error) {
	book := &ledger{namespace: namespace, readAt: now, leases: map[string]*lease{}}
	b := newBatch(ctx, from)
	for _, claim := range claims {
		if name := leaseName(namespace, claim); book.leases[name] == nil {
			book.leases[name] = &lease{name: name}
			read(b, &book.leases[name].stored, leaseAPI, "leases", leaseNamespace, name)
		}
	}
	if err := b.wait(); err != nil {
		return nil, fmt.Errorf("read the reservations: %w", err)
	}
	for _, l := range book.leases {
		l.parse(now)
	}
	return book, nil
}

// fulfilled reports whether the list shows the write that an entry stands in for.
func (b *ledger) fulfilled(e *entry, listed *namespace) bool {
	generation, ok := listed.generations[e.UID]
	return ok && e.Namespace == b.namespace && generation >= e.Generation
}

// holders returns those who have reserved a claim and are not listed yet.
func (b *ledger) holders(claim string, listed *namespace) (holders []holder) {
	l := b.leases[leaseName(b.namespace, claim)]
	if l == nil {
		return nil
	}
	for _, e := range l.entries {
		if e.Namespace != b.namespace || e.Claim != claim || b.fulfilled(&e, listed) {
			continue
		}
		root := &workload{ref: ref{e.Kind, e.Name}, replaces: e.Replaces, selector: e.Selector, labels: e.Labels}
		for i := range e.Footprint {
			holders = append(holders, holder{root: root, group: &e.Footprint[i], duration: e.Duration, reservedFor: e.Expires.Sub(b.readAt)})
		}
	}
	return holders
}
