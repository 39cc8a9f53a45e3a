package simulate

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"
)

// templates returns an object's pod templates.
func (k kind) templates(object tree) []tree {
	if k.template() != nil && object.at(k.template()...).at("spec")["containers"] != nil {
		return []tree{object.at(k.template()...)}
	}
	if k.known() || k.builtIn() {
		return nil
	}
	return findTemplates(object.at("spec"), 4)
}

var templateKey = regexp.MustCompile(`^template$|Template(Spec)?$`)

// findTemplates searches a custom kind. A template counts if each container has an image: one without is a
// patch for a pod that an operator makes. Those that lie deeper, among a chart's values or in a manifest, are data for something else.
func findTemplates(parent tree, depth int) (found []tree) {
	for _, key := range slices.Sorted(maps.Keys(parent)) {
		for _, child := range append(parent.items(key), parent.at(key)) {
			spec := child.at("spec")
			isWhole := len(spec.items("containers")) > 0 && spec.find("containers", "image", "") == nil
			switch {
			case isWhole && templateKey.MatchString(key):
				found = append(found, child)
			case depth > 1 && !slices.Contains([]string{"values", "valuesObject", "manifest"}, key):
				found = append(found, findTemplates(child, depth-1)...)
			}
		}
	}
	return found
}

// podCreations returns the writes in which a workload's controller creates a pod from each
// of its templates. They share the workload's maps, so it must not be used afterwards.
func (k kind) podCreations(workload tree, name string, ns *namespace) (writes []*write) {
	if ns == nil { // it is cluster-wide, and nothing tells where its pods go
		return nil
	}
	owner := k
	switch {
	case !k.known():
	case k.name == "Deployment" || k.name == "Rollout":
		owner = kind{"apps/v1", "ReplicaSet"}
	case k.name == "CronJob":
		owner.name = "Job"
	}
	for _, template := range k.templates(workload) {
		pod := tree{"apiVersion": "v1", "kind": "Pod", "spec": template["spec"]}
		meta, from := pod.make("metadata"), template.at("metadata")
		meta.fillFrom(tree{"generateName": name + "-", "namespace": ns.name, "labels": from["labels"], "annotations": from["annotations"]})
		meta.append("ownerReferences", tree{
			"apiVersion": owner.apiVersion, "kind": owner.name, "name": name, "uid": "00000000-0000-0000-0000-000000000000", "controller": true,
		})
		addClaims(pod.at("spec"), workload.at("spec").items("volumeClaimTemplates"), name)
		setDefaults(pod)
		w := &write{kind: podKind, draft: draft{tree: pod}, finalName: name + "-00000", namespace: ns, ofWorkload: true}
		w.locate("pods")
		w.request.User = owner.controller()
		writes = append(writes, w)
	}
	return writes
}

// addClaims gives a StatefulSet's first pod its claims, which hide the pod's own volumes of the same name.
func addClaims(spec tree, templates []tree, set string) {
	own := spec.items("volumes")
	delete(spec, "volumes")
	for _, template := range templates {
		name := template.at("metadata").text("name")
		spec.append("volumes", tree{"name": name, "persistentVolumeClaim": map[string]any{"claimName": name + "-" + set + "-0"}})
		own = slices.DeleteFunc(own, func(volume tree) bool { return volume.text("name") == name })
	}
	for _, volume := range own {
		spec.append("volumes", volume)
	}
}

func controllerKind(object tree) kind {
	for _, owner := range object.at("metadata").items("ownerReferences") {
		if owner["controller"] == true {
			return kind{owner.text("apiVersion"), owner.text("kind")}
		}
	}
	return kind{}
}

// controller returns who creates the pods that a kind owns.
func (k kind) controller() admission.User {
	if k.template() == nil {
		return admission.User{}
	}
	account := strings.NewReplacer("DaemonSet", "daemon-set", "Controller", "").Replace(k.name) + "-controller"
	return impersonated(admission.User{Username: "system:serviceaccount:kube-system:" + strings.ToLower(account)})
}

// impersonated completes a user as impersonation would.
func impersonated(user admission.User) admission.User {
	account, isAccount := strings.CutPrefix(user.Username, "system:serviceaccount:")
	if isAccount && len(user.Groups) == 0 {
		namespace, _, _ := strings.Cut(account, ":")
		user.Groups = []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace}
	}
	user.Groups = addOnce(slices.Clip(user.Groups), "system:authenticated")
	return user
}
