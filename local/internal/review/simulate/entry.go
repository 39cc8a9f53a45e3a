package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/admitfn/admitfn/local/internal/manifest"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// maxRequest is the largest body that an API server reads.
const maxRequest = 3 << 20

// entry is one object of the input or the state on its way through a review. It ends with a result or an error.
type entry struct {
	manifest.Object
	*served
	write
	// path is where a cluster keeps it. serial tells apart those with the same generateName.
	path      string
	serial    int
	makesPods bool
	turn
	// group is its index among the state, which is 0, and the groups of the input.
	group int
	// volume is the one that a claim would be bound to.
	volume string
	// unmerged is the manifest, if the write has a stored object's fields as well.
	unmerged jsontext.Value

	// incomplete is the fault that [validate] found. It counts only after mutation, which may mend it.
	incomplete error
	result     *Result
	err        error
}

// identify checks an object, and settles where it goes.
func (e *entry) identify(namespace string) error {
	if e.JSON == nil {
		return errors.New(strings.Join(e.Guesses, "; "))
	}
	e.raw = e.JSON
	object := e.edit()
	if object == nil {
		return errors.New("it has a number that is out of range")
	}
	e.makesPods = len(e.kind.templates(object)) > 0
	switch {
	case e.scope == "Cluster":
		e.Namespace = ""
	case e.scope == "Namespaced" || e.makesPods:
		e.Namespace = cmp.Or(e.Namespace, namespace, "default")
	case e.named:
		e.lacks("it is taken to be cluster-wide, as only its CustomResourceDefinition tells; %s", howToSupply)
	}
	err := check(e.JSON, e.kind.newValue())
	if err != nil { // kubectl too encodes it again, and so sends 1.0 as 1
		err = check(encode(object), e.kind.newValue())
	}
	if err := cmp.Or(e.misspelt, err); err != nil {
		return err
	}

	object["apiVersion"], object["kind"] = e.APIVersion, e.Kind // the items of a list may lack them
	meta := object.make("metadata")
	delete(meta, "namespace")
	if e.Namespace != "" {
		meta["namespace"] = e.Namespace
	}
	e.finalName = cmp.Or(e.Name, fmt.Sprintf("%.58s%05d", meta.text("generateName"), e.serial))
	e.path = kube.Path(e.APIVersion, e.plural, e.Namespace, e.finalName)
	e.locate(e.plural)
	e.turn = e.kind.turnOf(object)
	switch needsName := e.kind.known() || e.named; {
	case needsName && e.Name+meta.text("generateName") == "":
		return invalid("/metadata/name", "is required, or generateName")
	case content.IsPathSegmentName(e.Namespace) != nil:
		return invalid("/metadata/namespace", "%q is not a valid name", e.Namespace)
	case content.IsPathSegmentName(e.Name) != nil:
		return invalid("/metadata/name", "%q is not a valid name", e.Name)
	}
	return nil
}

// locate makes the write one that creates its object. An API server takes a Namespace to be in itself.
func (w *write) locate(plural string) {
	meta, resource := w.read().at("metadata"), Resource{APIVersion: w.kind.apiVersion, Name: plural}
	w.request = admission.Request{Resource: resource.ID(), Namespace: meta.text("namespace"), Name: meta.text("name"), Operation: admission.Create}
	if w.kind == namespaceKind {
		w.request.Namespace = w.request.Name
	}
}

// complete gives the object its defaults.
func (e *entry) complete() error {
	setDefaults(e.edit())
	e.incomplete = validate(e.kind, e.read())
	if len(e.json()) > maxRequest {
		return fmt.Errorf("the object is over %d MiB, which no API server accepts", maxRequest>>20)
	}
	return nil
}

func (e *entry) fault() *manifest.Error {
	var at jsontext.Pointer
	if field, ok := errors.AsType[*fieldError](e.err); ok {
		at = field.at
	}
	return e.Fault(at, fmt.Errorf("%s: %w", e.newResult().Title(), e.err))
}

// apply turns the manifest into what an API server is asked to store.
// An object on which no verdict can rest stays as it is, and the live cluster is not asked for it.
func (e *entry) apply(ctx context.Context, rules chain, stored facts) (err error) {
	update := e.request
	update.Operation = admission.Update
	matters := e.kind.known() || rules.handles(e.request) || rules.handles(update)
	if matters || e.makesPods {
		e.missingFacts = append(e.missingFacts, e.Guesses...)
	}
	e.old = stored.Get(e.path)
	if matters && e.Name != "" {
		e.old, err = stored.get(ctx, e.path)
	}
	if !e.kind.known() && kube.IsStatus(err, http.StatusForbidden) { // as with Secrets, under a rule for every kind
		e.lacks("you may not read this object in the cluster, so it is taken to be new")
		err = nil
	}
	if e.old != nil {
		e.request = update
	}
	if !matters {
		return nil
	}

	old, serverSet := decode(e.old), []string{"deletionTimestamp"}
	if old != nil {
		e.mergeInto(old)
		serverSet = append(serverSet, "uid", "generation", "creationTimestamp")
	}
	object := e.edit()
	for _, key := range serverSet {
		delete(object.at("metadata"), key)
		object.at("metadata").fill(key, old.at("metadata")[key])
	}
	if e.stage >= stageInOrder { // the status of a claim or a DataSource is a fact like any other
		delete(object, "status")
	}
	object.fill("status", old["status"])
	return err
}

// mergeInto keeps those of a stored object's fields that an apply leaves alone. If kubectl has noted what it applied
// last, its own merge tells. If not, they are the ones that others usually set, such as an autoscaler's replicas.
func (e *entry) mergeInto(old tree) {
	lastApplied := old.at("metadata", "annotations").text(corev1.LastAppliedConfigAnnotation)
	if fields, err := strategicpatch.NewPatchMetaFromStruct(e.kind.newValue()); err == nil && lastApplied != "" {
		patch, err := strategicpatch.CreateThreeWayMergePatch([]byte(lastApplied), e.json(), e.old, fields, true)
		merged, mergeErr := strategicpatch.StrategicMergePatchUsingLookupPatchMeta(e.old, patch, fields)
		if err == nil && mergeErr == nil { // it fails for a kind whose type we lack
			e.unmerged, e.draft = e.json(), draft{raw: merged}
			return
		}
	}
	for _, key := range []string{"replicas", "volumeName", "storageClassName"} {
		e.edit().at("spec").fill(key, old.at("spec")[key])
	}
	if e.kind == namespaceKind {
		e.edit().fillAt(old.at("metadata", "labels"), "metadata", "labels")
	}
}

// patchUnmerged returns the manifest with what admission made of the write that was sent. A stored object's values may be secret.
func (e *entry) patchUnmerged(sent jsontext.Value) jsontext.Value {
	object := decode(e.unmerged)
	setDefaults(object)
	patch, _ := strategicpatch.CreateTwoWayMergePatch(sent, e.json(), e.kind.newValue()) // if it fails, so does the next step
	if patched, err := strategicpatch.StrategicMergePatch(encode(object), patch, e.kind.newValue()); err == nil {
		return patched
	}
	return encode(object)
}

// turn is when an object is judged: by its stage, and then as Helm and Argo CD run their hooks.
type turn struct {
	stage         stage
	phase, weight int
	isHook        bool
}

// hookPhases orders the hooks around a release's ordinary objects, which are at 0. Only the first run
// while those are absent: an upgrade or a rollback finds them there, and so does every sync but the first.
var hookPhases = map[string]int{
	"pre-install": -2, "post-delete": -1, "postdelete": -1, "sync": 0,
	"post-install": 1, "test": 2, "test-success": 2, "pre-upgrade": 3, "presync": 3, "post-upgrade": 4, "postsync": 4,
	"pre-rollback": 5, "syncfail": 5, "post-rollback": 6, "pre-delete": 7, "predelete": 7,
}

// turnOf takes a hook for several events at the earliest.
func (k kind) turnOf(object tree) turn {
	t, annotations := turn{stage: knownKinds[k]}, object.at("metadata", "annotations")
	if controllerKind(object) != (kind{}) && t.stage == stageInOrder {
		t.stage = map[string]stage{"Pod": stageOwnedPods, "ReplicaSet": stageOwned, "Job": stageOwned}[k.name]
	}
	if k.name == "Rollout" && object.at("spec", "workloadRef") != nil {
		t.stage = stageOwned
	}
	for event := range strings.SplitSeq(cmp.Or(annotations.text("argocd.argoproj.io/hook"), annotations.text("helm.sh/hook")), ",") {
		phase, isHook := hookPhases[strings.ToLower(strings.TrimSpace(event))]
		if isHook && (!t.isHook || phase < t.phase) {
			t.phase, t.isHook = phase, true
		}
	}
	weight := cmp.Or(annotations.text("argocd.argoproj.io/sync-wave"), annotations.text("helm.sh/hook-weight"))
	t.weight, _ = strconv.Atoi(weight) // they too take 0 for what is no number
	return t
}

func inTurn(a, b *entry) int {
	order := cmp.Or(cmp.Compare(a.stage, b.stage), cmp.Compare(a.phase, b.phase), cmp.Compare(a.weight, b.weight))
	if order == 0 && a.phase != 0 {
		return cmp.Compare(a.Name, b.Name)
	}
	return order
}
