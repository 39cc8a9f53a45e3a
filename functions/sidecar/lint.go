package sidecar

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/admitfn/admitfn/functions/sidecar/internal/annotations"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// workload is any object that the lint route sees. Those that make no pods have only their metadata.
type workload struct {
	admission.Object
	Spec struct {
		Selector             config.Selector    `json:"selector"`
		Template             *podParts          `json:"template"`
		JobTemplate          *workload          `json:"jobTemplate"`
		VolumeClaimTemplates []admission.Object `json:"volumeClaimTemplates"`
	} `json:"spec"`
}

// lint warns when a workload is written, because that is the only request whose answer its author sees. It never refuses.
func (in *injector) lint(_ context.Context, req *admission.Request, w, _ *workload) (admission.Decision, error) {
	// A controller copies annotations from its own object, whose author has been told.
	if w.Meta().Controller() != (admission.Owner{}) {
		return admission.Allow("made-by-a-controller"), nil
	}
	if isMirror(w.Meta()) {
		return admission.Allow("mirror-pod"), nil
	}

	root := "spec.template."
	outer := []annotations.Map{{Path: "metadata.annotations", Values: w.Meta().Annotations}}
	if job := w.Spec.JobTemplate; job != nil {
		w, root = job, "spec.jobTemplate.spec.template."
		outer = append(outer, annotations.Map{Path: "spec.jobTemplate.metadata.annotations", Values: job.Meta().Annotations})
	}

	var inner *annotations.Map
	var reason string
	var warnings []string
	if pod := w.Spec.Template; pod != nil {
		inner = &annotations.Map{Path: root + "metadata.annotations", Values: pod.Meta().Annotations}
		// A StatefulSet's claims replace the volumes of their names, and findVolume takes the first.
		var claims []corev1.Volume
		for _, claim := range w.Spec.VolumeClaimTemplates {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}
			claims = append(claims, corev1.Volume{Name: claim.Meta().Name, VolumeSource: source})
		}
		pod.Spec.Volumes = append(claims, pod.Spec.Volumes...)
		reason, warnings = in.forecast(pod, w.Spec.Selector, root, req.Resource.Resource)
	}
	if len(warnings) == 0 {
		reason = "stray-annotation"
	}
	warnings = append(warnings, annotations.Mistakes(outer, inner)...)
	if len(warnings) == 0 {
		return admission.Allow("no-mistake"), nil
	}
	return admission.Allow(reason).Warn(warnings[:min(len(warnings), maxFindings)]...), nil
}

// forecast says why a workload's pods would be refused, or else what they would lose.
func (in *injector) forecast(pod *podParts, selector config.Selector, root, resource string) (reason string, warnings []string) {
	if reasonToPass(pod) != "" {
		return "", nil
	}
	j := in.plan(pod, root)
	head := "its pods would be refused: "
	// Nothing tells the cluster's version, so the stricter one is tried too.
	if older := withDefaultRequests(pod); older != nil && len(j.refusals) == 0 {
		j = in.plan(older, root)
		head = "before Kubernetes 1.37, which fills in a missing request from your own containers, its pods would be refused: "
	}

	reason = "pods-lose-something"
	for _, refusal := range j.refusals {
		reason, warnings = "pods-refused", append(warnings, head+refusal)
	}
	if len(j.refusals) == 0 {
		if slices.Contains([]string{"deployments", "statefulsets", "replicasets", "replicationcontrollers"}, resource) {
			j.warnOfStoppedAutoscaling()
		}
		if unmet := selector.Unmet(j.Metadata.Labels); unmet != "" && selector.Matches(pod.Meta().Labels) {
			j.warn("metadata.labels", "a template's label takes the pods out of the selector (%.200s), so their controller would make more without end; change the selector", unmet)
		}
		warnings = j.warnings
	}
	if j.reason == notConfigured {
		reason = notConfigured
	}
	return reason, warnings
}
