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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// isShared reports whether an object of the kind is a fact for the other groups too.
func (k kind) isShared() bool {
	return slices.Contains([]kind{namespaceKind, claimKind, volumeKind, classKind, driverKind}, k)
}

// share stores each namespace and storage object on which all of the input, the state and the live cluster agree.
func (r *reviewer) share(ctx context.Context, state, input []*entry) (err error) {
	r.disputed, r.bound = map[string]bool{}, bind(slices.Concat(state, input))
	agreed := map[string]*entry{}
	for _, e := range input {
		if e.err != nil || !e.kind.isShared() {
			continue
		}
		agreed[e.path] = cmp.Or(agreed[e.path], e)
		own := r.chain.essenceOf(e.kind, e.json())
		for _, other := range []jsontext.Value{agreed[e.path].json(), r.facts.Get(e.path)} {
			if other != nil && !reflect.DeepEqual(r.chain.essenceOf(e.kind, other), own) {
				r.disputed[e.path] = true
			}
		}
	}
	maps.DeleteFunc(agreed, func(at string, _ *entry) bool { return r.disputed[at] })
	shared := slices.SortedFunc(maps.Values(agreed), inTurn)
	defaults := slices.DeleteFunc(slices.Clone(shared), func(e *entry) bool { return !e.isDefaultClass() })
	for _, e := range state {
		if e.err == nil && e.kind == claimKind && agreed[e.path] == nil { // it too gets its class and volume
			shared = append(shared, e)
		}
	}

	for _, e := range shared {
		object := *e
		if len(defaults) > 1 && e.isDefaultClass() { // they are those of two clusters
			object.draft = draft{raw: e.json()}
			delete(object.edit().at("metadata"), "annotations")
		}
		err = cmp.Or(err, r.store(ctx, &object))
	}
	return err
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

// setDefaultClass gives a claim that names no class the newest default one.
func (f facts) setDefaultClass(ctx context.Context, w *write) error {
	if w.kind != claimKind {
		return nil
	}
	claim := w.edit()
	if claim.at("spec")["storageClassName"] != nil || claim.at("metadata", "annotations")[corev1.BetaStorageClassAnnotation] != nil {
		return nil
	}
	classes, err := f.list(ctx, kube.Path(classKind.apiVersion, "storageclasses", "", ""))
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

// bind does what the volume controller does: a claim gets the volume that names it, or else a
// free one that suits it. It returns the volumes' names by the claims' paths.
func bind(entries []*entry) map[string]string {
	bound, taken, defaultClass := map[string]string{}, map[string]bool{}, ""
	var claims []corev1.PersistentVolumeClaim
	var free []corev1.PersistentVolume
	pathOf := func(namespace, name string) string { return kube.Path("v1", "persistentvolumeclaims", namespace, name) }
	for _, e := range entries {
		var claim corev1.PersistentVolumeClaim
		var volume corev1.PersistentVolume
		switch {
		case e.err != nil:
		case e.isDefaultClass():
			defaultClass = e.Name
		case e.kind == claimKind && check(e.json(), &claim) == nil:
			claims, taken[claim.Spec.VolumeName] = append(claims, claim), true
		case e.kind != volumeKind || check(e.json(), &volume) != nil:
		case volume.Spec.ClaimRef != nil:
			bound[pathOf(volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name)], taken[e.Name] = e.Name, true
		default:
			free = append(free, volume)
		}
	}
	for _, claim := range claims {
		at, class := pathOf(claim.Namespace, claim.Name), ptr.Deref(claim.Spec.StorageClassName, defaultClass)
		for i := 0; i < len(free) && claim.Spec.VolumeName+bound[at] == ""; i++ {
			if volume := &free[i]; !taken[volume.Name] && volume.Spec.StorageClassName == class && suits(volume, &claim.Spec) {
				bound[at], taken[volume.Name] = volume.Name, true
			}
		}
	}
	return bound
}

func suits(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaimSpec) bool {
	selector, err := metav1.LabelSelectorAsSelector(claim.Selector)
	isSelected := claim.Selector == nil || (err == nil && selector.Matches(labels.Set(volume.Labels)))
	isLargeEnough := volume.Spec.Capacity.Storage().Cmp(*claim.Resources.Requests.Storage()) >= 0
	return isSelected && isLargeEnough && sets.New(volume.Spec.AccessModes...).HasAll(claim.AccessModes...)
}
