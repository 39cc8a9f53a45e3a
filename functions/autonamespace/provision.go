package autonamespace

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// markAttempts bounds the retries when others keep changing a new namespace.
const markAttempts = 5

// provisioner makes namespaces. Every step may be repeated or raced by another
// instance, and a later trigger takes up the work wherever it stopped.
type provisioner struct {
	settings
	cluster *kube.Client
}

// provisionRequest is one trigger's request for a namespace.
type provisionRequest struct {
	namespace, requester string
	// whyNotCreate, if set, is the reason why a missing namespace stays so. A half-made one is
	// finished all the same, since its policy would otherwise refuse workloads for good.
	whyNotCreate string
}

// writes are the calls that make or finish a namespace.
type writes = func(context.Context) (admission.Decision, error)

// plan returns the decision and, if there is work to do, the writes to attach to it. ns is nil if it is missing.
func (p *provisioner) plan(ns *namespace, wanted provisionRequest) (admission.Decision, writes) {
	switch {
	case ns == nil && wanted.whyNotCreate != "":
		return admission.Allow(wanted.whyNotCreate), nil
	case ns == nil:
		create := func(ctx context.Context) (admission.Decision, error) { return p.create(ctx, wanted) }
		return admission.Allow("missing").Would("create the namespace " + wanted.namespace), create
	case isHalfMade(ns):
		finish := func(ctx context.Context) (admission.Decision, error) {
			return admission.Allow("finished"), p.finish(ctx, ns)
		}
		return admission.Allow("half-made").Would("finish setting up the namespace " + wanted.namespace), finish
	}
	return admission.Allow("exists"), nil
}

// read returns nil for a missing namespace.
func (p *provisioner) read(ctx context.Context, name string) (*namespace, error) {
	var ns namespace
	err := p.cluster.Get(ctx, kube.NamespacePath(name), &ns)
	switch {
	case kube.IsStatus(err, http.StatusNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read the namespace: %w", err)
	case ns.GetName() != name:
		return nil, fmt.Errorf("read the namespace %s: the answer is something else", name)
	}
	return &ns, nil
}

func (p *provisioner) create(ctx context.Context, wanted provisionRequest) (admission.Decision, error) {
	var created namespace
	err := p.cluster.Create(ctx, kube.NamespacePath(""), p.newNamespace(wanted.namespace, wanted.requester), &created)
	if err == nil {
		return admission.Allow("created"), p.finish(ctx, &created)
	}
	if !alreadyExists(err) {
		return admission.Decision{}, fmt.Errorf("create the namespace %s: %w", wanted.namespace, err)
	}
	// Whoever was first may not be one of our instances, and may die before it has finished.
	ns, err := p.read(ctx, wanted.namespace)
	if ns == nil {
		return admission.Allow("deleted"), err
	}
	return admission.Allow("exists"), p.finish(ctx, ns)
}

// finish gives a half-made namespace its objects and marks it as finished. It leaves any other alone.
func (p *provisioner) finish(ctx context.Context, ns *namespace) error {
	if !isHalfMade(ns) {
		return nil
	}
	name := ns.GetName()
	err := p.createObjects(ctx, name)
	if err == nil {
		err = p.mark(ctx, ns)
	}
	if err != nil {
		return fmt.Errorf("the namespace %s is half-made: %w", name, err)
	}
	return nil
}

// createObjects tries them all, so that a refused one does not cost the namespace the others.
// Quotas go last: until a controller has counted, a new one refuses what it limits.
func (p *provisioner) createObjects(ctx context.Context, namespace string) error {
	failures := make([]error, len(p.Objects))
	for _, quotas := range []bool{false, true} {
		var calls sync.WaitGroup
		for i, m := range p.Objects {
			if quotas == (m.Kind == "ResourceQuota") {
				calls.Go(func() { failures[i] = p.createObject(ctx, namespace, &m) })
			}
		}
		calls.Wait()
	}
	return errors.Join(failures...)
}

func (p *provisioner) createObject(ctx context.Context, namespace string, m *manifest) error {
	resource := kube.Plural(m.Kind)
	// Strict, or an older API server would drop a part of a policy without a word.
	err := p.cluster.Create(ctx, kube.Path(m.APIVersion, resource, namespace, "")+"?fieldValidation=Strict", m, nil)
	if err == nil || alreadyExists(err) {
		return nil
	}
	// Admission comes before the check for the name, so a full quota refuses an object that is there already.
	_, refused := errors.AsType[*kube.StatusError](err)
	if refused && p.cluster.Get(ctx, kube.Path(m.APIVersion, resource, namespace, m.Metadata.Name), nil) == nil {
		return nil
	}
	return fmt.Errorf("create the %s %s: %w", m.Kind, m.Metadata.Name, err)
}

// mark records that a namespace is finished. The update carries the resourceVersion
// that was read, so it can neither undo a change nor touch a successor of the same name.
func (p *provisioner) mark(ctx context.Context, ns *namespace) error {
	name, uid := ns.GetName(), ns.GetUID()
	for attempt := 1; ; attempt++ {
		setFinished(ns)
		err := p.cluster.Update(ctx, kube.NamespacePath(name), ns, nil)
		if !kube.IsStatus(err, http.StatusConflict) || attempt == markAttempts {
			return err
		}
		ns, err = p.read(ctx, name)
		if err != nil || ns == nil || !isHalfMade(ns) {
			return err
		}
		if ns.GetUID() != uid {
			return errors.New("it was deleted and made again meanwhile")
		}
	}
}

// alreadyExists is narrower than 409, which a busy quota answers too.
func alreadyExists(err error) bool {
	status, ok := errors.AsType[*kube.StatusError](err)
	return ok && status.Reason == "AlreadyExists"
}
