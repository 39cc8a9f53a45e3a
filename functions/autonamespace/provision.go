package autonamespace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// These are stored in clusters, so their meaning can never change.
const (
	managedByLabel        = "app.kubernetes.io/managed-by"
	manager               = "admitfn"
	requestedByAnnotation = "admitfn/requested-by"
	// A namespace of ours is half-made until it has this annotation. The value is the
	// format's version; a namespace with any value is left alone.
	provisionedAnnotation = "admitfn/provisioned"
	provisionedVersion    = "v1"
)

// markAttempts bounds the retries when others keep changing a new namespace.
const markAttempts = 5

// cluster is the part of [kube.Client] that the provisioner calls.
type cluster interface {
	Get(ctx context.Context, path string, into any) error
	Create(ctx context.Context, path string, object, into any) error
	Update(ctx context.Context, path string, object, into any) error
}

type fields map[string]jsontext.Value

// namespace keeps every field that it does not name, since it is written back whole.
type namespace struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name              string            `json:"name"`
		Labels            map[string]string `json:"labels"`
		Annotations       map[string]string `json:"annotations"`
		DeletionTimestamp string            `json:"deletionTimestamp,omitzero"`
		Rest              fields            `json:",embed"`
	} `json:"metadata"`
	Rest fields `json:",embed"`
}

func (ns *namespace) halfMade() bool {
	_, finished := ns.Metadata.Annotations[provisionedAnnotation]
	return ns.Metadata.Labels[managedByLabel] == manager && !finished && ns.Metadata.DeletionTimestamp == ""
}

func namespacePath(name string) string { return kube.Path("v1", "namespaces", "", name) }

// provisioner makes namespaces. Every step may be repeated or raced by another
// instance, and a later trigger takes up the work wherever it stopped.
type provisioner struct {
	settings
	cluster cluster
}

// job is one trigger's request for a namespace.
type job struct {
	name, user string
	// finishOnly forbids creating the namespace.
	finishOnly bool
	// settled is called once the namespace is known to need nothing more.
	settled func()
}

// plan reads the namespace and returns what to do about it. It writes nothing.
func (p *provisioner) plan(ctx context.Context, j job) (admission.Decision, error) {
	ns, err := p.read(ctx, j.name)
	switch {
	case err != nil:
		return admission.Decision{}, err
	case ns == nil && j.finishOnly:
		return admission.Allow("too-old"), nil
	case ns == nil:
		return admission.Allow("missing").Would("create the namespace " + j.name).
			Then(func(ctx context.Context) (admission.Decision, error) { return p.create(ctx, j) }), nil
	case ns.halfMade():
		return admission.Allow("half-made").Would("finish setting up the namespace " + j.name).
			Then(func(ctx context.Context) (admission.Decision, error) { return p.finish(ctx, j, ns, "finished") }), nil
	}
	j.settled()
	return admission.Allow("exists"), nil
}

// read returns nil for a missing namespace.
func (p *provisioner) read(ctx context.Context, name string) (*namespace, error) {
	var ns namespace
	switch err := p.cluster.Get(ctx, namespacePath(name), &ns); {
	case kube.IsStatus(err, http.StatusNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read the namespace: %w", err)
	case ns.Metadata.Name != name:
		return nil, fmt.Errorf("read the namespace %s: the answer is something else", name)
	}
	return &ns, nil
}

func (p *provisioner) create(ctx context.Context, j job) (admission.Decision, error) {
	var created namespace
	err := p.cluster.Create(ctx, namespacePath(""), p.newNamespace(j), &created)
	if err == nil {
		return p.finish(ctx, j, &created, "created")
	}
	if !alreadyExists(err) {
		return admission.Decision{}, fmt.Errorf("create the namespace %s: %w", j.name, err)
	}
	// The winner of the race may not be one of us, and may die before it has finished.
	ns, err := p.read(ctx, j.name)
	switch {
	case err != nil:
		return admission.Decision{}, err
	case ns == nil:
		return admission.Allow("deleted"), nil
	}
	return p.finish(ctx, j, ns, "exists")
}

func (p *provisioner) newNamespace(j job) *namespace {
	ns := &namespace{APIVersion: "v1", Kind: "Namespace"}
	ns.Metadata.Name = j.name
	ns.Metadata.Labels = with(p.Labels, managedByLabel, manager)
	ns.Metadata.Annotations = with(p.Annotations, requestedByAnnotation, j.user)
	if len(p.Objects) == 0 {
		ns.Metadata.Annotations[provisionedAnnotation] = provisionedVersion
	}
	return ns
}

// finish gives a half-made namespace its objects and its mark, and leaves any other alone.
func (p *provisioner) finish(ctx context.Context, j job, ns *namespace, reason string) (admission.Decision, error) {
	if ns.halfMade() {
		// A quota that the API server refuses must not cost the namespace its network policy.
		var failures []error
		for i := range p.Objects {
			failures = append(failures, p.createObject(ctx, j.name, &p.Objects[i]))
		}
		err := errors.Join(failures...)
		if err == nil {
			err = p.mark(ctx, ns)
		}
		if err != nil {
			return admission.Decision{}, fmt.Errorf("the namespace %s is half-made: %w", j.name, err)
		}
	}
	j.settled()
	return admission.Allow(reason), nil
}

func (p *provisioner) createObject(ctx context.Context, namespace string, m *manifest) error {
	resource := kube.Plural(m.Kind)
	// Strict, or an older API server would drop a part of a policy without a word.
	err := p.cluster.Create(ctx, kube.Path(m.APIVersion, resource, namespace, "")+"?fieldValidation=Strict", m, nil)
	if err == nil || alreadyExists(err) {
		return nil
	}
	// Admission comes before the check for the name, so a full quota refuses an object that is there already.
	if _, refused := errors.AsType[*kube.StatusError](err); refused &&
		p.cluster.Get(ctx, kube.Path(m.APIVersion, resource, namespace, m.Metadata.Name), nil) == nil {
		return nil
	}
	return fmt.Errorf("create the %s %s: %w", m.Kind, m.Metadata.Name, err)
}

// mark records that a namespace is finished. The update carries the resourceVersion
// that was read, so it can neither undo a change nor touch a successor of the same name.
func (p *provisioner) mark(ctx context.Context, ns *namespace) error {
	name, uid := ns.Metadata.Name, string(ns.Metadata.Rest["uid"])
	for attempt := 1; ; attempt++ {
		ns.Metadata.Annotations = with(ns.Metadata.Annotations, provisionedAnnotation, provisionedVersion)
		err := p.cluster.Update(ctx, namespacePath(name), ns, nil)
		if !kube.IsStatus(err, http.StatusConflict) || attempt == markAttempts {
			return err
		}
		ns, err = p.read(ctx, name)
		if err != nil || ns == nil || !ns.halfMade() {
			return err
		}
		if string(ns.Metadata.Rest["uid"]) != uid {
			return errors.New("it was deleted and made again meanwhile")
		}
	}
}

// alreadyExists is narrower than 409, which a busy quota answers too.
func alreadyExists(err error) bool {
	status, ok := errors.AsType[*kube.StatusError](err)
	return ok && status.Reason == "AlreadyExists"
}

func with(entries map[string]string, key, value string) map[string]string {
	out := make(map[string]string, len(entries)+1)
	maps.Copy(out, entries)
	out[key] = value
	return out
}
