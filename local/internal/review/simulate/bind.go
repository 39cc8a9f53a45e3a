package simulate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/admitfn/admitfn/shared/kube"
)

// persistentVolume is one of the state or the input.
type persistentVolume struct {
	*corev1.PersistentVolume
	group int
}

// bind does what the volume controller does: a claim gets the volume that names it, or else a free one that suits it.
// Groups that each have a copy of the claim are for different clusters, so it gets no volume from one of the others.
func bind(entries []*entry) {
	claims, free, promised := map[*entry]corev1.PersistentVolumeClaimSpec{}, map[string][]persistentVolume{}, map[string][]persistentVolume{}
	groupsWith, takenBy, defaultClass := map[string][]int{}, map[string]string{}, ""
	for _, e := range entries {
		switch {
		case e.err != nil:
		case e.isDefaultClass():
			defaultClass = e.Name
		case e.kind == claimKind:
			var claim corev1.PersistentVolumeClaim
			_ = check(e.json(), &claim) // it has passed that
			claims[e], groupsWith[e.path], takenBy[claim.Spec.VolumeName] = claim.Spec, append(groupsWith[e.path], e.group), e.path
		case e.kind == volumeKind:
			volume := persistentVolume{&corev1.PersistentVolume{}, e.group}
			_ = check(e.json(), volume.PersistentVolume)
			if ref := volume.Spec.ClaimRef; ref != nil {
				at := kube.Path("v1", "persistentvolumeclaims", ref.Namespace, ref.Name)
				promised[at], takenBy[e.Name] = append(promised[at], volume), at
			} else {
				free[volume.Spec.StorageClassName] = append(free[volume.Spec.StorageClassName], volume)
			}
		}
	}
	for _, e := range entries {
		claim, isClaim := claims[e]
		if !isClaim || claim.VolumeName != "" {
			continue
		}
		isInReach := func(v persistentVolume) bool {
			return v.group == 0 || v.group == e.group || !slices.Contains(groupsWith[e.path], v.group)
		}
		isOpen := func(v persistentVolume) bool {
			return cmp.Or(takenBy[v.Name], e.path) == e.path && suits(v.PersistentVolume, &claim)
		}
		ofClass := free[ptr.Deref(claim.StorageClassName, defaultClass)]
		if i := slices.IndexFunc(promised[e.path], isInReach); i >= 0 {
			e.volume = promised[e.path][i].Name
		} else if i := slices.IndexFunc(ofClass, func(v persistentVolume) bool { return isOpen(v) && isInReach(v) }); i >= 0 {
			e.volume = ofClass[i].Name
		}
		takenBy[e.volume] = e.path
	}
}

func suits(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaimSpec) bool {
	lacks := func(mode corev1.PersistentVolumeAccessMode) bool {
		return !slices.Contains(volume.Spec.AccessModes, mode)
	}
	if slices.ContainsFunc(claim.AccessModes, lacks) || volume.Spec.Capacity.Storage().Cmp(*claim.Resources.Requests.Storage()) < 0 {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(claim.Selector)
	return claim.Selector == nil || (err == nil && selector.Matches(labels.Set(volume.Labels)))
}
