package volumeguard

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/admitfn/admitfn/shared/kube"
)

// maxParallelReads bounds the connections of one admission. It is more claims than a
// node can attach, and half of the files that a Lambda function may have open.
const maxParallelReads = 512

// source is where the facts for a judgement come from.
type source interface {
	// get reports false if the object does not exist.
	get(ctx context.Context, path string, into any) (bool, error)
	namespace(ctx context.Context, name string) (*namespace, error)
}

// live reads the cluster afresh each time.
type live struct{ client *kube.Client }

func (l live) get(ctx context.Context, path string, into any) (bool, error) {
	err := l.client.Get(ctx, path, into)
	if kube.IsStatus(err, http.StatusNotFound) {
		return false, nil
	}
	return err == nil, err
}

// namespace lists every guarded kind side by side.
func (l live) namespace(ctx context.Context, name string) (*namespace, error) {
	lists := make([][]*workload, len(kinds))
	group, ctx := errgroup.WithContext(ctx)
	for i, k := range kinds {
		group.Go(func() (err error) {
			lists[i], err = l.list(ctx, k, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("list the workloads: %w", err)
	}
	return newNamespace(slices.Concat(lists...)), nil
}

// list keeps only what a judgement needs of each object.
func (l live) list(ctx context.Context, k kind, namespace string) (workloads []*workload, err error) {
	err = kube.List(ctx, l.client, kube.Path(k.apiVersion, k.resource, namespace, ""), func(o *object) error {
		if k.name != pod || o.Spec.hasClaim() {
			workloads = append(workloads, newWorkload(k.name, namespace, o))
		}
		return nil
	})
	if k.name == tapp && kube.IsStatus(err, http.StatusNotFound) {
		return nil, nil // the cluster does not have the kind
	}
	return workloads, err
}

func (s *podSpec) hasClaim() bool {
	for _, volume := range s.Volumes {
		if volume.Claim != nil || volume.Ephemeral != nil {
			return true
		}
	}
	return false
}

// batch is a set of reads that run side by side. Each object is read once.
type batch struct {
	ctx   context.Context
	from  source
	group *errgroup.Group
	// waiting has, for each path, a pointer to the variable that its object goes to.
	waiting map[string]any
	then    []func()
}

func newBatch(ctx context.Context, from source) *batch {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelReads)
	return &batch{ctx: ctx, from: from, group: group, waiting: map[string]any{}}
}

// read sets *into by the time that wait returns, and leaves it nil if there is no such object.
func read[T any](b *batch, into **T, apiVersion, resource, namespace, name string) {
	// A pod may name a claim anything, and the API server answers 400 for what cannot be a name.
	if name == "" || name == "." || name == ".." || len(name) > 253 || strings.ContainsAny(name, "/%") {
		return
	}
	path := kube.Path(apiVersion, resource, namespace, name)
	if first, ok := b.waiting[path].(**T); ok {
		b.then = append(b.then, func() { *into = *first })
		return
	}
	b.waiting[path] = into
	b.group.Go(func() error {
		if err := b.ctx.Err(); err != nil {
			return err
		}
		var object T
		found, err := b.from.get(b.ctx, path, &object)
		if found {
			*into = &object
		}
		return err
	})
}

func (b *batch) wait() error {
	if err := b.group.Wait(); err != nil {
		return err
	}
	for _, share := range b.then {
		share()
	}
	return nil
}

// readClaims fills in the objects behind the claims, in three rounds of reads however many there are.
func readClaims(ctx context.Context, from source, namespace string, claims []*claim) error {
	const storage = "storage.k8s.io/v1"
	for _, round := range []func(*batch, *claim){
		func(b *batch, c *claim) {
			if c.pvc == nil {
				read(b, &c.pvc, "v1", "persistentvolumeclaims", namespace, c.name)
			}
		},
		func(b *batch, c *claim) {
			volume, class := c.volumeName(), c.storageClassName()
			read(b, &c.volume, "v1", "persistentvolumes", "", volume)
			read(b, &c.storageClass, storage, "storageclasses", "", class)
		},
		func(b *batch, c *claim) { read(b, &c.driver, storage, "csidrivers", "", c.driverName()) },
	} {
		b := newBatch(ctx, from)
		for _, c := range claims {
			round(b, c)
		}
		if err := b.wait(); err != nil {
			return fmt.Errorf("read the claims: %w", err)
		}
	}
	return nil
}

// readObject returns nil if there is no such workload.
func readObject(ctx context.Context, from source, k kind, namespace, name string) (o *object, err error) {
	b := newBatch(ctx, from)
	read(b, &o, k.apiVersion, k.resource, namespace, name)
	if err := b.wait(); err != nil {
		return nil, fmt.Errorf("read the workload to be scaled: %w", err)
	}
	return o, nil
}
