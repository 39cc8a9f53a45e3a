// Package conflict is the decision: from the facts about one claim it finds what
// is wrong with a workload, and puts that into words. It reads and writes nothing.
package conflict

import (
	"iter"
	"math"
	"reflect"
	"slices"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/claim"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/placement"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/workload"
)

// namedRivals is how many rivals a message names.
const namedRivals = 3

// Change is a write to a workload.
type Change struct {
	// Subject is the workload that is judged. Old is nil unless it is being updated.
	Subject, Old *workload.Workload
	// Rolls is set if an update gives the subject's pods another template, or ends a pause in their replacement.
	Rolls bool
	// ScaledOld, if the controller will add pods of the old template, is that template at their number.
	ScaledOld *workload.Workload
	Namespace *workload.Namespace
	Strict    bool

	// unscheduled is set if the subject's stored pods have no node, so that no others have joined them.
	unscheduled bool
}

// Finding is one thing to tell the user about one claim.
type Finding struct {
	violation
	Denied bool
	// Rivals are the first few holders that the subject conflicts with. It is empty if the subject is in its own way.
	Rivals []workload.Holder
	*judge
	// pod has the claim now, if the finding rests on that.
	pod *workload.Workload
}

// Denies reports whether any finding refuses the workload.
func Denies(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Denied })
}

// judge applies the rules to one version of a workload on one claim.
type judge struct {
	Change
	claim   *claim.Claim
	own     workload.Footprint
	compare placement.Comparison
}

// version returns a judge of another version of the subject.
func (j judge) version(w *workload.Workload) *judge {
	j.Subject, j.own = w, w.Mounts[j.claim.Name]
	j.compare.Subject, j.compare.NodeLocal = w.Pods, j.claim.NodeLocal
	return &j
}

// Find returns what is wrong with the change on one claim. reserved has the holders that were allowed a moment ago and are not stored yet.
func (c Change) Find(on *claim.Claim, reserved []workload.Holder) []Finding {
	j := judge{Change: c, claim: on, compare: c.Namespace.Comparison(c.Subject, reserved)}.version(c.Subject)
	if c.unscheduled {
		j.compare.Stored = nil
	}
	if j.own == nil {
		return j.inOldTemplate()
	}
	// Specs tell where new pods go. Only where they show nothing wrong do the pods that exist matter.
	own := j.finding(nil)
	if own == nil {
		own = j.inOldTemplate()
	}
	if own == nil {
		own = j.besideOwnPods()
	}
	rivals := j.besideRivals(reserved)
	if rivals == nil && !Denies(own) {
		rivals = j.besideRivalPods()
	}
	return append(own, rivals...)
}

// besideRivals stops once it has a full message and no further rival could change the verdict.
func (j *judge) besideRivals(reserved []workload.Holder) (findings []Finding) {
	mayDeny := (j.Strict || j.claim.Class.Enforced()) && !j.sameDemand()
	settles := func(f Finding) bool { return len(f.Rivals) > namedRivals && (f.Denied || !mayDeny) }
	for _, rivals := range []iter.Seq[workload.Holder]{j.Namespace.Rivals(j.claim.Name, j.Subject, j.rivalsPerClass()), slices.Values(reserved)} {
		for rival := range rivals {
			for _, f := range j.finding(&rival) {
				findings = merge(findings, f)
			}
			if slices.ContainsFunc(findings, settles) {
				return findings
			}
		}
	}
	return findings
}

// FindWaiting is [Change.Find] for a stored workload that waits for a new claim. All its users then start
// at once, and one whose affinity selects itself too need not wait for the pod that it is meant to join.
func (c Change) FindWaiting(on *claim.Claim) []Finding {
	if findings := c.Find(on, nil); findings != nil {
		return findings
	}
	c.unscheduled = true
	return c.Find(on, nil)
}

// rivalsPerClass is enough to fill a message, so that a thousand workloads on one claim cost no more each than ten.
// Anti-affinity, and affinity that an update drops, can single out any one of a class by its labels.
func (j *judge) rivalsPerClass() int {
	g := &j.own[0]
	singlesOut := g.AntiAffinity != nil || len(j.own) > 1
	for _, old := range j.had() {
		dropsAffinity := old.Affinity != nil && !reflect.DeepEqual(old.Affinity, g.Affinity)
		singlesOut = singlesOut || dropsAffinity
	}
	if singlesOut {
		return math.MaxInt
	}
	return 2*namedRivals + len(j.Subject.Replaces)
}

// had returns the old version's pods on the claim.
func (j *judge) had() workload.Footprint {
	if j.Old == nil {
		return nil
	}
	return j.Old.Mounts[j.claim.Name]
}

func (j *judge) grows() bool { return j.own.Count() > j.had().Count() }

// finding returns the subject's conflict with a rival, or with itself for nil. There is at most one.
func (j *judge) finding(rival *workload.Holder) []Finding {
	now := j.check(rival)
	if now.rule == none {
		return nil
	}
	wasThere := false
	if !j.grows() {
		then := j.version(j.Old).check(rival)
		fartherApart := now.rule.aboutSharing() && now.placement > then.placement
		wasThere = then.denies(j.Strict) && !fartherApart
	}
	return j.weigh(Finding{violation: now}, rival, wasThere)
}

// weigh completes a finding, and settles whether it denies.
func (j *judge) weigh(f Finding, rival *workload.Holder, wasThere bool) []Finding {
	f.judge = j
	if rival != nil {
		f.Rivals = []workload.Holder{*rival}
	}
	switch {
	case !f.denies(j.Strict):
	case wasThere:
		f.exemption = "this update does not make it worse"
	case j.unscheduled:
		f.exemption = "that turns on which pod starts first"
	case rival != nil && j.Subject.RenamedWith(rival.Root):
		f.exemption = replacement
	case j.Subject.OperatorOwned && !j.Strict:
		f.exemption = "an operator controls " + j.Subject.String()
	default:
		f.Denied = true
	}
	return []Finding{f}
}

// merge adds a finding that has one rival, or adds the rival to a finding that says the same.
func merge(findings []Finding, f Finding) []Finding {
	i := slices.IndexFunc(findings, func(same Finding) bool { return same.violation == f.violation })
	if i < 0 {
		return append(findings, f)
	}
	same, rival := &findings[i], f.Rivals[0]
	named := slices.ContainsFunc(same.Rivals, func(h workload.Holder) bool { return h.Root.Ref == rival.Root.Ref })
	// A reserved rival adds nothing to what a stored one has brought about.
	needless := f.Reserved() && !same.Reserved()
	if !named && !needless && len(same.Rivals) <= namedRivals {
		same.Rivals = append(same.Rivals, rival)
	}
	return findings
}

// Reserved reports whether the rivals are known only from their reservations.
func (f Finding) Reserved() bool { return f.Rivals != nil && f.Rivals[0].ReservedFor > 0 }
