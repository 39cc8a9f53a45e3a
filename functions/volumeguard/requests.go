package volumeguard

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/claim"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/conflict"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/workload"
	"github.com/admitfn/admitfn/shared/admission"
)

// This file turns each kind of request into a change to a workload.

func (r *review) admitWorkload(ctx context.Context, kind workload.Kind, o, old *submitted) (admission.Decision, error) {
	if err := r.complete(ctx, &o.Object); err != nil {
		return admission.Decision{}, err
	}
	r.Subject = workload.New(kind.Name, &o.Object)
	r.notes = specWarnings(o.Meta(), r.Subject)
	if old == nil {
		return r.admitChange(ctx)
	}

	if err := r.complete(ctx, &old.Object); err != nil {
		return admission.Decision{}, err
	}
	r.Old = workload.New(kind.Name, &old.Object)
	newTemplate := !reflect.DeepEqual(o.template, old.template)
	resumed := r.Old.KeepsPods && !r.Subject.KeepsPods
	r.Rolls = newTemplate || resumed
	if newTemplate && r.Old.Pods != nil && r.Subject.OldTemplatePods > r.Old.Pods.Count() {
		r.ScaledOld = workload.New(kind.Name, old.Scaled(r.Subject.OldTemplatePods))
	}
	if !r.Subject.SameDemand(r.Old) {
		return r.admitChange(ctx)
	}
	if !newTemplate || r.Subject.KeepsPods {
		return admission.Allow("unchanged"), nil
	}
	// A new image replaces the pods, which may earn a warning but never a denial.
	d, err := r.admitChange(ctx)
	return d, admission.FailOpen(err)
}

// complete gives an object its namespace, and a Rollout the template of the workload that its workloadRef names.
func (r *review) complete(ctx context.Context, o *workload.Object) error {
	o.Meta().Namespace = r.namespace
	var lender workload.Object
	found, err := r.readWorkload(ctx, o.Spec.WorkloadRef, &lender)
	if found {
		o.Spec.Template = lender.Spec.Template
	}
	if found && o.Spec.Selector == nil {
		o.Spec.Selector = lender.Spec.Selector
	}
	return err
}

// readWorkload fails open: nothing shows yet that a claim is involved, and every scale-up in the cluster comes this way.
func (r *review) readWorkload(ctx context.Context, ref workload.Reference, into *workload.Object) (found bool, err error) {
	kind, guarded := workload.KindOf(ref.APIVersion, ref.Kind)
	if !guarded || !kind.Scalable {
		return false, nil
	}
	found, err = r.objects.Get(ctx, kind.APIVersion, kind.Name, r.namespace, ref.Name, into)
	if err != nil {
		return false, admission.FailOpen(fmt.Errorf("read the %s: %w", kind.Name, err))
	}
	if !found {
		r.missing = append(r.missing, kind.Name+"/"+ref.Name)
	}
	return found, nil
}

// readScaled makes the change that takes a stored workload from one count to another.
func (r *review) readScaled(ctx context.Context, ref workload.Reference, from, to int) (found bool, err error) {
	var target workload.Object
	found, err = r.readWorkload(ctx, ref, &target)
	if !found {
		return false, err
	}
	if err := r.complete(ctx, &target); err != nil {
		return false, err
	}
	r.Old = workload.New(ref.Kind, target.Scaled(from))
	r.Subject = workload.New(ref.Kind, target.Scaled(to))
	r.Subject.Generation++
	return true, nil
}

// admitScale judges the workload at its new count. A Scale leaves out a count of 0.
func (r *review) admitScale(ctx context.Context, ref workload.Reference, scale, old *submitted) (admission.Decision, error) {
	from, to := 0, scale.Spec.Replicas.Or(0)
	if old != nil {
		from = old.Spec.Replicas.Or(0)
	}
	if to <= from {
		return admission.Allow("not-scaled-up"), nil
	}
	if found, err := r.readScaled(ctx, ref, from, to); !found {
		return admission.Allow("no-target"), err
	}
	return r.admitChange(ctx)
}

// admitAutoscaler warns if its target's pods could not share their claims at maxReplicas.
func (r *review) admitAutoscaler(ctx context.Context, hpa, old *submitted) (admission.Decision, error) {
	ref, most := hpa.Spec.ScaleTargetRef, hpa.Spec.MaxReplicas
	switch {
	case most <= 1:
		return admission.Allow("no-claim"), nil
	case old != nil && old.Spec.ScaleTargetRef == ref && old.Spec.MaxReplicas == most:
		return admission.Allow("unchanged"), nil
	}
	if found, err := r.readScaled(ctx, ref, 0, most); !found {
		return admission.Allow("no-target"), err
	}
	if r.Subject.NamedClaims() == nil {
		return admission.Allow("no-claim"), nil // replicas never share the claims of templates
	}
	if _, err := r.admitChange(ctx); err != nil {
		return admission.Decision{}, admission.FailOpen(err)
	}
	warnings := conflict.AmongReplicas(r.findings, fmt.Sprintf("spec.maxReplicas: at %d replicas, ", most))
	if warnings == nil {
		return admission.Allow("no-conflict"), nil
	}
	return admission.Allow("conflict-ahead").Warn(warnings...), nil
}

// admitClaim gives a new claim the verdict that the workloads which wait for it would get if they came after it.
func (r *review) admitClaim(ctx context.Context, user string, o *submitted) (admission.Decision, error) {
	if madeByController(user, o.Meta()) {
		return admission.Allow("child"), nil
	}
	if slices.Contains(o.Spec.AccessModes, claim.ReadWriteMany) {
		return admission.Allow("shared"), nil
	}
	c := &claim.Claim{Name: o.Meta().Name, PVC: &claim.PersistentVolumeClaim{Object: o.Object.Object, Spec: o.Spec.Spec}}
	if err := r.readClaims(ctx, []*claim.Claim{c}); err != nil || len(r.claims) == 0 {
		return admission.Allow("shared"), err
	}
	if err := r.listNamespace(ctx); err != nil {
		return admission.Decision{}, err
	}
	// One workload's findings are enough: they name the others.
	for _, h := range r.Namespace.Holders(c.Name) {
		if !slices.Contains(h.Root.NamedClaims(), c.Name) || h.Root.Skip {
			continue
		}
		r.Subject = h.Root
		findings := r.FindWaiting(c)
		if r.findings == nil || conflict.Denies(findings) {
			r.findings = findings
		}
		if conflict.Denies(findings) {
			break
		}
	}
	return conflict.Decide(r.findings, "spec.accessModes"), nil
}

// madeByController reports whether no person would see the answer about a new claim.
// The match conditions keep such claims from the function, but not from a survey.
func madeByController(user string, meta *admission.Meta) bool {
	ownAccount := strings.HasPrefix(user, "system:serviceaccount:kube-system:") && strings.HasSuffix(user, "-controller")
	owned := meta.Controller() != admission.Owner{}
	return owned || ownAccount || user == "system:kube-controller-manager"
}

// specWarnings points out what is wrong with a workload whatever the cluster holds.
func specWarnings(meta *admission.Meta, w *workload.Workload) (warnings []string) {
	if value, ok := meta.Annotations[workload.SkipAnnotation]; ok {
		warnings = append(warnings, fmt.Sprintf(`annotation %s: %.40q means nothing; write "skip" to opt out`, workload.SkipAnnotation, value))
	}
	if len(w.ReplacedRefs()) < len(w.Replaces) {
		warnings = append(warnings, fmt.Sprintf("annotation %s: %.80q has an entry that names no workload; write Kind/name, as in Deployment/web",
			workload.ReplacesAnnotation, meta.Annotations[workload.ReplacesAnnotation]))
	}
	// https://github.com/kubernetes/kubernetes/issues/127004
	if w.Repeated != "" {
		warnings = append(warnings, fmt.Sprintf("claim %.253q is named in two volumes of one pod, which then hangs on Kubernetes up to 1.34. "+
			"To fix it, name it in one volume and mount that twice.", w.Repeated))
	}
	return warnings
}
