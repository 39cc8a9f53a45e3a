package volumeguard

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/admitfn/admitfn/shared/admission"
)

// hearing gathers the facts for one request and puts them to the judgement.
type hearing struct {
	*guard
	namespace string
	// old is nil unless the subject is updated.
	subject, old *workload
	// notes are warnings that do not depend on the cluster.
	notes []string

	// claims are those that not everyone may share; exclusive names the ones that take reservations.
	claims    []*claim
	exclusive []string
	listed    *namespace
	// missingTarget names an autoscaler's target that does not exist.
	missingTarget string
}

// verdict is a judgement together with the reads that it rests on.
type verdict struct {
	decision admission.Decision
	findings []finding
	// takes is set if the subject is allowed as a holder in its own right.
	takes  bool
	ledger *ledger
	listed *namespace
}

func (h *hearing) admitWorkload(ctx context.Context) (admission.Decision, error) {
	if reason, err := h.prepare(ctx); reason != "" || err != nil {
		return admission.Allow(reason), err
	}
	for _, c := range h.claims {
		if h.Reservations && c.class().exclusive() {
			h.exclusive = append(h.exclusive, c.name)
		}
	}
	v, err := h.hear(ctx)
	if err != nil {
		return admission.Decision{}, err
	}
	if !v.takes || h.grown() == nil {
		return v.decision, nil
	}
	return v.decision.Then(func(ctx context.Context) (admission.Decision, error) { return h.reserve(ctx, v) }), nil
}

// prepare reads the subject's claims. It returns a reason if there is nothing to judge.
func (h *hearing) prepare(ctx context.Context) (reason string, err error) {
	switch w := h.subject; {
	case w.skip:
		return "opted-out", nil
	case w.parent != ref{} || (w.kind == pod && w.operated):
		return "child", nil
	case len(w.uses) == 0:
		return "no-claim", nil
	case h.old != nil && w.sameDemands(h.old):
		return "unchanged", nil
	}
	for _, name := range slices.Sorted(maps.Keys(h.subject.uses)) {
		h.claims = append(h.claims, &claim{name: name})
	}
	return h.classify(ctx)
}

func (h *hearing) classify(ctx context.Context) (reason string, err error) {
	if err := readClaims(ctx, h.source, h.namespace, h.claims); err != nil {
		return "", err
	}
	if h.claims = slices.DeleteFunc(h.claims, func(c *claim) bool { return c.class() == shared }); len(h.claims) == 0 {
		return "shared", nil
	}
	return "", nil
}

// hear reads the reservations first and lists second: a rival is reserved before
// it is stored, so it shows in at least one of the two, or makes our write fail.
func (h *hearing) hear(ctx context.Context) (*verdict, error) {
	book, err := readLedger(ctx, h.source, h.now(), h.namespace, h.exclusive)
	if err != nil {
		return nil, err
	}
	if h.listed, err = h.source.namespace(ctx, h.namespace); err != nil {
		return nil, err
	}
	v := &verdict{ledger: book, listed: h.listed}
	if h.listed.adopter(h.subject) != nil {
		v.decision = admission.Allow("child")
		return v, nil
	}
	for _, c := range h.claims {
		v.findings = append(v.findings, judge(c, h.subject, h.old, h.listed.crowd(c.name), book.holders(c.name, h.listed), h.Strict)...)
	}
	v.decision, v.takes = decide(v.findings).Warn(h.notes...), !denied(v.findings)
	return v, nil
}

// admitScale judges the parent at the new count. A Scale leaves out a count of 0.
func (h *hearing) admitScale(ctx context.Context, k kind, name string, scale, old *object) (admission.Decision, error) {
	var from, to int32
	if old != nil && old.Spec.Replicas != nil {
		from = *old.Spec.Replicas
	}
	if scale.Spec.Replicas != nil {
		to = *scale.Spec.Replicas
	}
	if to <= from {
		return admission.Allow("not-scaled-up"), nil
	}
	parent, err := readObject(ctx, h.source, k, h.namespace, name)
	if err != nil || parent == nil {
		return admission.Allow("no-target"), err
	}
	h.old, h.subject = h.scaled(k, parent, from), h.scaled(k, parent, to)
	h.subject.generation++
	return h.admitWorkload(ctx)
}

func (h *hearing) scaled(k kind, o *object, replicas int32) *workload {
	o.Spec.Replicas = &replicas
	return newWorkload(k.name, h.namespace, o)
}

// admitAutoscaler warns if its target's pods could not share their claims at maxReplicas.
func (h *hearing) admitAutoscaler(ctx context.Context, hpa, old *object) (admission.Decision, error) {
	target, most := hpa.Spec.ScaleTargetRef, hpa.Spec.MaxReplicas
	k, guarded := kindOf(target.APIVersion, target.Kind)
	switch {
	case !guarded || !k.scalable || most <= 1:
		return admission.Allow("no-claim"), nil
	case old != nil && old.Spec.ScaleTargetRef == target && old.Spec.MaxReplicas == most:
		return admission.Allow("unchanged"), nil
	}
	o, err := readObject(ctx, h.source, k, h.namespace, target.Name)
	if err != nil || o == nil {
		h.missingTarget = ref{k.name, target.Name}.String()
		return admission.Allow("no-target"), err
	}
	h.subject = h.scaled(k, o, most)
	if reason, err := h.prepare(ctx); reason != "" || err != nil {
		return admission.Allow(reason), err
	}
	v, err := h.hear(ctx)
	if err != nil {
		return admission.Decision{}, err
	}
	return forewarn(fmt.Sprintf("spec.maxReplicas: at %d replicas, ", most), v.findings, func(f finding) bool {
		return f.rivals == nil && f.rule.sharing()
	}), nil
}

// admitClaim warns if workloads that were waiting for a claim will fight over it.
func (h *hearing) admitClaim(ctx context.Context, pvc *object) (admission.Decision, error) {
	c := &claim{name: pvc.Meta().Name, pvc: pvc}
	if c.class() == shared {
		return admission.Allow("shared"), nil
	}
	h.claims = []*claim{c}
	reason, err := h.classify(ctx)
	if reason != "" || err != nil {
		return admission.Allow(reason), err
	}
	if h.listed, err = h.source.namespace(ctx, h.namespace); err != nil {
		return admission.Decision{}, err
	}
	fight := func(f finding) bool { return f.excuse != replacement && (f.rule.sharing() || f.rule == rolloutJams) }
	holders := h.listed.crowd(c.name)
	for _, each := range holders.holders {
		if w := each.root; w.uses[c.name] != nil && !w.skip {
			// The first is enough: its message names the others.
			if findings := judge(c, w, nil, holders, nil, true); slices.ContainsFunc(findings, fight) {
				return forewarn("existing workloads will fight over this claim: ", findings, fight), nil
			}
		}
	}
	return admission.Allow("no-conflict"), nil
}

// forewarn allows an object that is no workload, and warns of the findings that it would bring about.
func forewarn(prefix string, findings []finding, relevant func(finding) bool) admission.Decision {
	var warnings []string
	for _, f := range findings {
		if relevant(f) {
			f.excuse = noExcuse
			warnings = append(warnings, prefix+f.String())
		}
	}
	if warnings == nil {
		return admission.Allow("no-conflict")
	}
	return admission.Allow("conflict-ahead").Warn(warnings...)
}
