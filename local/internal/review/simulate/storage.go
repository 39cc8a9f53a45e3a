package simulate

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// isShared reports whether an object of the kind is a fact for the other groups too.
func (k kind) isShared() bool {
	return slices.Contains([]kind{namespaceKind, claimKind, volumeKind, classKind, driverKind}, k)
}

// isBeside reports whether it surely goes to the state's cluster. An overlay may be for another.
func (e *entry) isBeside() bool { return e.group <= 1 }

// share stores for all groups what is named as state too, and each namespace and storage object that is not in doubt.
func (r *reviewer) share(ctx context.Context, state, input []*entry) (err error) {
	bind(slices.Concat(state, input))
	copies := map[string][]*entry{}
	for _, e := range input {
		switch {
		case e.err != nil:
		case e.kind.isShared():
			copies[e.path] = append(copies[e.path], e)
		case e.AlsoState && !e.InBase && e.Name != "":
			r.facts.Put(e.path, e.json())
		}
	}
	r.disputed = map[string]bool{}
	var shared []*entry
	for _, same := range copies {
		if e := r.settle(same); e != nil {
			shared = append(shared, e)
		}
	}
	slices.SortFunc(shared, inTurn)
	defaults := r.defaultClasses(ctx, shared)
	for _, e := range state {
		if e.err == nil && e.kind == claimKind && copies[e.path] == nil { // it too gets its class and volume
			shared = append(shared, e)
		}
	}

	for _, e := range shared {
		object := *e
		if defaults > 1 && e.isDefaultClass() && !isDefaultClass(decode(r.facts.Get(e.path))) { // they are those of two clusters
			object.draft = draft{raw: e.json()}
			delete(object.edit().at("metadata"), "annotations")
		}
		err = cmp.Or(err, r.store(ctx, &object))
	}
	return err
}

// settle returns that copy of an object which counts for the groups that have none. If the copies disagree, the stored
// one tells which. A copy that would change the stored one counts only if it surely goes to that cluster.
func (r *reviewer) settle(copies []*entry) *entry {
	first := copies[0]
	isLike := func(raw jsontext.Value) func(*entry) bool {
		essence := r.chain.essenceOf(first.kind, raw)
		return func(e *entry) bool { return reflect.DeepEqual(r.chain.essenceOf(e.kind, e.json()), essence) }
	}
	isLikeFirst, stored := isLike(first.json()), r.facts.Get(first.path)
	agree := !slices.ContainsFunc(copies[1:], func(e *entry) bool { return !isLikeFirst(e) || e.volume != first.volume })
	if agree && (stored == nil || first.isBeside()) {
		return first
	}
	if i := slices.IndexFunc(copies, isLike(stored)); stored != nil && i >= 0 {
		return copies[i]
	}
	r.disputed[first.path] = true
	r.facts.Put(first.path, nil)
	return nil
}

// defaultClasses counts those that are about to be stored and, if one may be for another cluster, those that are already.
func (r *reviewer) defaultClasses(ctx context.Context, coming []*entry) int {
	names, inDoubt := sets.New[string](), false
	for _, e := range coming {
		if e.isDefaultClass() {
			names.Insert(e.Name)
			inDoubt = inDoubt || !e.isBeside()
		}
	}
	if inDoubt {
		stored, _ := r.facts.list(ctx, classesPath) // a claim that needs them reports the error
		for _, class := range stored {
			if isDefaultClass(class) {
				names.Insert(class.at("metadata").text("name"))
			}
		}
	}
	return len(names)
}

// essenceOf returns the part of an object that a verdict on another can rest on.
func (c chain) essenceOf(k kind, raw jsontext.Value) tree {
	object := decode(raw)
	switch spec := object.at("spec"); k {
	case namespaceKind:
		labels := tree{}
		maps.Copy(labels, object.at("metadata", "labels"))
		maps.DeleteFunc(labels, func(key string, _ any) bool { return !strings.HasPrefix(key, "pod-security.") && !c.selectsBy(key) })
		return labels
	case claimKind:
		return tree{"modes": spec["accessModes"], "class": spec["storageClassName"], "volume": spec["volumeName"]}
	case classKind:
		return tree{"provisioner": object["provisioner"], "default": isDefaultClass(object)}
	}
	return object.at("spec")
}

// selectsBy reports whether a namespace's label can decide whether some function is called.
func (c chain) selectsBy(key string) bool {
	return key != config.NamespaceNameLabel && slices.ContainsFunc(c, func(h *hook) bool {
		return slices.ContainsFunc(h.NamespaceSelector.Requirements(), func(r config.Requirement) bool { return r.Key == key })
	})
}

func (e *entry) isDefaultClass() bool { return e.kind == classKind && isDefaultClass(e.read()) }

func isDefaultClass(class tree) bool {
	marks := class.at("metadata", "annotations")
	return marks["storageclass.kubernetes.io/is-default-class"] == "true" || marks["storageclass.beta.kubernetes.io/is-default-class"] == "true"
}

var classesPath = kube.Path(classKind.apiVersion, "storageclasses", "", "")

// setDefaultClass gives a claim that names no class the newest default one.
func (f facts) setDefaultClass(ctx context.Context, w *write) error {
	if w.kind != claimKind {
		return nil
	}
	claim := w.edit()
	if claim.at("spec")["storageClassName"] != nil || claim.at("metadata", "annotations")[corev1.BetaStorageClassAnnotation] != nil {
		return nil
	}
	classes, err := f.list(ctx, classesPath)
	var name any
	var newest string
	for _, class := range classes {
		meta := class.at("metadata")
		meta.fill("creationTimestamp", "now") // it sorts after every date
		if isDefaultClass(class) && meta.text("creationTimestamp") > newest {
			name, newest = meta["name"], meta.text("creationTimestamp")
		}
	}
	claim.at("spec").fill("storageClassName", name)
	return err
}
