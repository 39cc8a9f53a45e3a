package volumeguard

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/claim"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/conflict"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/reservation"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/workload"
	"github.com/admitfn/admitfn/shared/admission"
)

const (
	// maxReservedTemplateClaims bounds the reads and writes for a StatefulSet. Its other claims are judged if someone holds them, but not reserved.
	maxReservedTemplateClaims = 32
	// maxPodQueries bounds the lists of pods that one request makes beyond the first.
	maxPodQueries = 16
	// maxParallelReads is more claims than a node can attach, and half of the files that a Lambda function may have open.
	maxParallelReads = 512
)

// review gathers the facts for one request and has package conflict decide on them.
type review struct {
	*guard
	conflict.Change
	namespace string
	objects   claim.Objects
	// notes are warnings beside the findings.
	notes []string

	// claims are those of the change, without any that everyone may share.
	claims []*claim.Claim
	// reservable names those of them whose Leases are read.
	reservable []string
	leases     *reservation.Leases
	listed     *round
	// deleted has the UIDs of reserved objects that were stored and are gone again.
	deleted map[string]bool
	// missing names the workloads that the request refers to and that do not exist.
	missing []string

	// findings are the outcome. There are none if the subject is adopted, which makes it a child.
	findings []conflict.Finding
	adopted  bool
}

func (r *review) admitChange(ctx context.Context) (admission.Decision, error) {
	w := r.Subject
	switch {
	case w.Skip:
		return admission.Allow("opted-out"), nil
	case w.Parent != workload.Ref{}, w.Kind == workload.Pod && w.OperatorOwned:
		return admission.Allow("child"), nil
	}
	names := w.NamedClaims()
	if r.ScaledOld != nil {
		names = append(names, r.ScaledOld.NamedClaims()...)
	}
	if len(names)+len(w.ClaimTemplates) == 0 {
		return admission.Allow("no-claim"), nil
	}
	addsOutdatedPods := r.Old != nil && r.Old.Outdated && w.OldTemplatePods > r.Old.Pods.Count()
	if addsOutdatedPods && names != nil {
		r.notes = append(r.notes, "the rollout is held back, so the added pods are made from an earlier template, whose claims were not checked")
	}

	// The first new claims of its templates are read now, so that they can be reserved. The list shows which others matter.
	if err := r.readClaims(ctx, r.claimsNamed(append(r.newTemplateClaims(), names...))); err != nil {
		return admission.Decision{}, err
	}
	if len(r.claims)+len(w.ClaimTemplates) == 0 {
		return admission.Allow("shared").Warn(r.notes...), nil
	}
	for _, c := range r.claims {
		if r.settings.Reservations && c.Class.Exclusive() && w.Mounts[c.Name] != nil {
			r.reservable = append(r.reservable, c.Name)
		}
	}
	// A rival is reserved before it is stored, so the Leases are read before the list.
	if err := r.readLeases(ctx); err != nil {
		return admission.Decision{}, err
	}
	if err := r.listAndJudge(ctx); err != nil {
		return admission.Decision{}, err
	}
	if r.adopted || conflict.Denies(r.findings) || r.grownClaims() == nil {
		return r.decision(), nil
	}
	return r.decision().Then(r.reserve), nil
}

func (r *review) newTemplateClaims() (names []string) {
	for name := range r.Subject.ClaimTemplates {
		if r.Old == nil || r.Old.Mounts[name] == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names[:min(len(names), maxReservedTemplateClaims)]
}

// claimsNamed gives each claim the template that will make it, once the namespace is listed.
func (r *review) claimsNamed(names []string) (claims []*claim.Claim) {
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		c := &claim.Claim{Name: name}
		if r.Namespace != nil {
			c.Template = cmp.Or(r.Subject.ClaimTemplates[name], r.Namespace.TemplateOf(name))
		}
		claims = append(claims, c)
	}
	return claims
}

// readClaims sets r.claims.
func (r *review) readClaims(ctx context.Context, claims []*claim.Claim) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelReads)
	for _, c := range claims {
		group.Go(func() error { return c.Read(ctx, r.objects, r.namespace) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("read the claims: %w", err)
	}
	r.claims = slices.DeleteFunc(claims, func(c *claim.Claim) bool { return c.Class == claim.Shared })
	return nil
}

// listNamespace sets r.Namespace. A survey lists one only once, but with all its pods.
func (r *review) listNamespace(ctx context.Context) (err error) {
	if r.survey != nil && r.Namespace != nil {
		return nil
	}
	r.listed, err = r.listAll(ctx, r.namespace)
	if err != nil {
		return fmt.Errorf("list the workloads: %w", err)
	}
	r.Namespace = workload.NewNamespace(slices.Concat(r.listed.workloads...))
	return nil
}

// listAndJudge judges on the namespace's workloads, and then reads whatever else that verdict may turn on.
func (r *review) listAndJudge(ctx context.Context) error {
	if err := r.listNamespace(ctx); err != nil {
		return err
	}
	var names []string
	for name := range r.Subject.ClaimTemplates {
		for range r.Namespace.Rivals(name, r.Subject, 1) {
			names = append(names, name)
			break
		}
	}
	for _, c := range r.claims {
		names = append(names, c.Name)
	}
	if err := r.readClaims(ctx, r.claimsNamed(names)); err != nil {
		return err
	}
	r.judge()
	if r.survey != nil || r.adopted {
		return nil // a survey has listed every pod
	}
	if err := r.checkReservations(ctx); err != nil {
		return err
	}
	return r.checkPods(ctx)
}

// judge decides on the facts read so far.
func (r *review) judge() {
	r.findings, r.adopted = nil, r.Namespace.Adopter(r.Subject) != nil
	if r.adopted {
		return
	}
	for _, c := range r.claims {
		r.findings = append(r.findings, r.Find(c, r.reservedHolders(c.Name))...)
	}
}

// checkPods reads the controllers' pods that could change the verdict, and judges again.
func (r *review) checkPods(ctx context.Context) error {
	var queries []string
	add := func(query string) {
		if len(queries) < maxPodQueries && !slices.Contains(queries, query) {
			queries = append(queries, query)
		}
	}
	for _, c := range r.claims {
		if pod := c.OwnerPod(); pod != "" {
			add(named(pod))
		}
		for _, s := range r.PodSelectors(c) {
			add(labelled(s.String()))
		}
	}
	pods, err := r.findPods(ctx, r.namespace, queries)
	for _, pod := range pods {
		r.Namespace.Put(pod)
	}
	r.judge()
	return err
}

func (r *review) decision() admission.Decision {
	if r.adopted {
		return admission.Allow("child")
	}
	return conflict.Decide(r.findings, "").Warn(r.notes...)
}
