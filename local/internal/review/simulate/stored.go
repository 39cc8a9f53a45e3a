package simulate

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// Stored is an object of the cluster with what the functions say to it.
type Stored struct {
	Resource    Resource
	Name        string
	Annotations map[string]string
	Object      jsontext.Value
	Answers     []Answer
	// MakesPods marks a workload that has not finished and is not another's ReplicaSet.
	// PodAnswers are what the functions say to a pod made from its template.
	MakesPods  bool
	PodAnswers []Answer
	// Unknown says what a function needed and could not be given.
	Unknown []string
	// Err is set if a function could not decide.
	Err error
}

// HasPodTemplate reports whether a resource is a kind of workload whose pods can be simulated.
func HasPodTemplate(r Resource) bool { return kindOf(r).template() != nil }

// Inspector puts a cluster's stored objects to the functions. It is safe for concurrent use.
type Inspector struct {
	live      http.RoundTripper
	functions []function
}

// NewInspector reads the functions' declarations and settings.
func NewInspector(setup Setup) (*Inspector, error) {
	functions, err := setup.prepare()
	for i, fn := range functions {
		functions[i].webhooks = slices.DeleteFunc(fn.webhooks, func(w catalog.Webhook) bool { return w.Route == fn.OnlyWarns })
	}
	return &Inspector{setup.Cluster, functions}, err
}

// Inspect takes the objects of one namespace, or with nil the cluster-wide ones, as if each were created now. It leaves out those
// that have finished or are being deleted, and grants every access review, since nobody records who created an object. It keeps nothing.
func (in *Inspector) Inspect(ctx context.Context, of *admission.Meta, resources []Resource, visit func(Stored)) error {
	cluster := liveFacts(in.live)
	cluster.permitAll = true
	c, err := newChain(in.functions, cluster)
	if err != nil {
		return err
	}
	var ns *namespace
	var name string
	if of != nil { // it gets no LimitRanges: one that is newer than a pod says nothing of what that pod missed
		ns, name = &namespace{name: of.Name, labels: of.Labels}, of.Name
	}

	for _, r := range resources {
		objects, err := cluster.list(ctx, kube.Path(r.APIVersion, r.Name, name, ""))
		if err != nil {
			return err
		}
		for _, object := range objects {
			// In a kind that we do not know, the same phases may mean something else.
			phase := object.at("status").text("phase")
			hasFinished := kindOf(r).known() && r.Namespaced && slices.Contains([]string{"Succeeded", "Failed"}, phase)
			if object.at("metadata")["deletionTimestamp"] == nil && !hasFinished {
				visit(c.inspect(ctx, r, object, ns))
			}
		}
	}
	return nil
}

func (c chain) inspect(ctx context.Context, r Resource, object tree, ns *namespace) Stored {
	w := creation(r, object, ns)
	s := Stored{Resource: r, Name: w.request.Name, Annotations: object.at("metadata", "annotations").texts(), Object: w.json()}
	admit := func(w *write) []Answer {
		s.Err = c.admit(ctx, w, asRegistered)
		for _, a := range w.answers {
			if a.Failure != nil && s.Err == nil {
				s.Err = fmt.Errorf("%s could not decide: %w", a.Function, a.Failure)
			}
		}
		s.Unknown = append(s.Unknown, w.missingFacts...)
		return w.answers
	}
	owner := controllerKind(object).name
	isChild := owner == "Deployment" || owner == "Rollout"
	w.ofWorkload = isChild || (kindOf(r) == podKind && owner != "")
	s.Answers = admit(w)

	holds := func(condition string) bool {
		return object.at("status").find("conditions", "type", condition)["status"] == "True"
	}
	hasFinished := holds("Complete") || holds("Failed")
	s.MakesPods = HasPodTemplate(r) && !isChild && !hasFinished
	if s.MakesPods && s.Err == nil {
		for _, pod := range kindOf(r).podCreations(object, s.Name, ns) {
			pod.runPlugins(ctx)
			s.PodAnswers = admit(pod)
		}
	}
	return s
}

// creation returns the write that would create a stored object now. The requester is known only where it is a controller.
func creation(r Resource, object tree, ns *namespace) *write {
	object["apiVersion"], object["kind"] = r.APIVersion, r.Kind // the items of a list have neither
	w := &write{kind: kindOf(r), namespace: ns, draft: draft{tree: object}}
	w.locate(r.Name)
	w.draft = draft{raw: w.json()} // patches leave the caller's tree alone
	if w.kind == podKind {
		w.request.User = controllerKind(object).controller()
	}
	return w
}
