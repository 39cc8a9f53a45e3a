package autonamespace

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// These are stored in clusters, so their meaning can never change.
const (
	managedByLabel = "app.kubernetes.io/managed-by"
	// manager is the label's value. It is also our user agent, and so our name in managedFields.
	manager               = "admitfn"
	requestedByAnnotation = "admitfn/requested-by"
	// A namespace of ours is half-made until it has this annotation. The value is the
	// format's version; a namespace with any value is left alone.
	provisionedAnnotation = "admitfn/provisioned"
	provisionedVersion    = "v1"
)

// namespace keeps the fields that a newer cluster may have, since it is written back whole.
type namespace = unstructured.Unstructured

// newNamespace returns a half-made namespace, with the labels and annotations of the settings.
func (s *settings) newNamespace(name, requester string) *namespace {
	ns := &namespace{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	ns.SetName(name)
	ns.SetLabels(labels.Merge(s.Labels, labels.Set{managedByLabel: manager}))
	ns.SetAnnotations(labels.Merge(s.Annotations, labels.Set{requestedByAnnotation: requester}))
	return ns
}

func isOurs(ns *namespace) bool { return ns.GetLabels()[managedByLabel] == manager }

func isHalfMade(ns *namespace) bool {
	_, finished := ns.GetAnnotations()[provisionedAnnotation]
	return isOurs(ns) && !finished && ns.GetDeletionTimestamp() == nil
}

// setFinished adds the provisioned annotation, and gives up our ownership of every other field.
// The fields keep their values, but a later server-side apply can change them without a conflict.
//
// A create cannot do this, as its sender always owns what it sets. Nor can our entry simply go:
// an update with no managedFields keeps the stored ones.
func setFinished(ns *namespace) {
	ns.SetAnnotations(labels.Merge(ns.GetAnnotations(), labels.Set{provisionedAnnotation: provisionedVersion}))
	owners := ns.GetManagedFields()
	for i, entry := range owners {
		if entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationUpdate {
			owners[i].FieldsV1 = metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:` + provisionedAnnotation + `":{}}}}`)
		}
	}
	ns.SetManagedFields(owners)
}
