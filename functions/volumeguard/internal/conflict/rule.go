package conflict

import (
	"slices"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/claim"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/placement"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/workload"
)

// rule is one way to be in conflict. Its value is the reason in the logs.
type rule string

const (
	none              rule = ""
	multiAttach       rule = "multi-attach"
	onePod            rule = "one-pod"
	rolloutStalls     rule = "rollout-stalls"
	rolloutMayStall   rule = "rollout-may-stall"
	scalesOldTemplate rule = "scales-old-template"
	attachedElsewhere rule = "attached-elsewhere"
	unenforcedSharing rule = "unenforced-sharing"
	affinityUnmatched rule = "affinity-unmatched"
	wrongNode         rule = "wrong-node"
	writesReadOnly    rule = "writes-read-only"
	sharedWriter      rule = "shared-writer"
	takesTurns        rule = "takes-turns"
	runsOverlap       rule = "runs-overlap"
	claimMissing      rule = "claim-missing"
)

// aboutSharing reports whether the rule is about pods that are meant to run side by side.
func (r rule) aboutSharing() bool {
	return slices.Contains([]rule{multiAttach, onePod, unenforcedSharing, sharedWriter, claimMissing}, r)
}

// violation is a rule that matched, with the placement that it matched for.
type violation struct {
	rule      rule
	placement placement.Relation
	// certain is set if the pods that exist show that a new one will hang.
	certain bool
	// exemption says why a rule that denies only warns. It completes "Allowed because".
	exemption string
}

// denies reports whether the violation refuses a workload that has no exemption. The others only warn.
func (v violation) denies(strict bool) bool {
	switch v.rule {
	case multiAttach, onePod, rolloutStalls:
		return true
	case none, takesTurns, runsOverlap, claimMissing:
		return false
	}
	return strict || v.certain
}

// check returns the rule that the subject breaks with a rival, or by itself for nil.
func (j *judge) check(rival *workload.Holder) violation {
	if rival == nil {
		return j.checkAlone()
	}
	where := j.placeBeside(rival)
	// Waiting for such a rival to end is no way out.
	returnsMeanwhile := rival.Duration == workload.Recurring && j.Subject.Duration == workload.Lasting
	alongside := rival.Duration == workload.Lasting || returnsMeanwhile
	switch {
	case where == placement.Together || j.Subject.SamePods(rival.Root):
	case alongside:
		return j.sharing(where, j.own.Writes() || !rival.Group.ReadOnly)
	case j.claim.Class.Exclusive():
		return violation{rule: takesTurns}
	}
	return violation{}
}

func (j *judge) checkAlone() violation {
	where := j.placeOwn()
	pinnedAway := slices.ContainsFunc(j.own, func(g placement.Group) bool { return g.Host != "" && g.Host != j.claim.Host })
	readOnly := j.claim.Class == claim.ReadMany && !slices.Contains(j.claim.Modes, claim.ReadWriteOnce)
	switch {
	case j.claim.Host != "" && pinnedAway && where != placement.Apart:
		return violation{rule: wrongNode}
	case j.Subject.ClaimTemplates[j.claim.Name] != nil:
		return violation{} // a claim from a template has one pod of its own workload
	case readOnly && j.own.Writes():
		return violation{rule: writesReadOnly}
	case where != placement.Together:
		return j.sharing(where, j.own.Writes())
	}
	return violation{rule: j.checkSuccessor()}
}

// checkSuccessor looks at the pods of the next rollout or run, which meet the present ones.
func (j *judge) checkSuccessor() rule {
	w, g := j.Subject, &j.own[0]
	meet := w.RunsMayOverlap || w.Replacement == workload.Overlapping
	attaches := j.claim.Class == claim.OneNode && !j.claim.NodeLocal
	switch {
	case attaches && !w.KeepsPods && g.FollowOneMember():
		return rolloutMayStall // that pod's successor is free to start elsewhere
	case !meet || !j.claim.Class.Enforced():
		return none
	case j.claim.Class == claim.OneNode && j.compare.WithSuccessor(g) == placement.Together:
		return none
	case w.RunsMayOverlap:
		return runsOverlap
	case j.claim.Class == claim.OnePod:
		return rolloutStalls
	}
	return rolloutMayStall
}

var sharingRules = map[claim.Class]rule{
	claim.Missing: claimMissing, claim.OneNodeUnenforced: unenforcedSharing, claim.OneNode: multiAttach, claim.OnePod: onePod,
}

// sharing returns the rule for pods that run side by side and are not together.
func (j *judge) sharing(where placement.Relation, anyWriter bool) violation {
	v := violation{rule: sharingRules[j.claim.Class], placement: where}
	bothModes := j.claim.Class == claim.ReadMany && slices.Contains(j.claim.Modes, claim.ReadWriteOnce)
	if where == placement.Waiting {
		v.rule = affinityUnmatched
	} else if bothModes && anyWriter {
		v.rule = sharedWriter
	}
	return v
}

// placeOwn returns the worst placement of any two of the subject's pods. A single pod is together with itself.
func (j *judge) placeOwn() (worst placement.Relation) {
	if j.own.Count() > 1 && !j.claim.Class.PerNode() {
		return placement.Free // one node is of no help
	}
	for i := range j.own {
		for k := range i + 1 {
			if i != k || j.own[i].Pods > 1 {
				worst = max(worst, j.compare.Among(&j.own[i], &j.own[k]))
			}
		}
	}
	return worst
}

// placeBeside returns the worst placement of a pod of the subject and one of a rival.
func (j *judge) placeBeside(rival *workload.Holder) (worst placement.Relation) {
	if !j.claim.Class.PerNode() {
		return placement.Free
	}
	for i := range j.own {
		where := j.compare.Between(&j.own[i], rival.Group)
		if where != placement.Together && !j.togetherNow(&j.own[i], rival) {
			worst = max(worst, where)
		}
	}
	return worst
}

// togetherNow reports whether a group would start on the node that a rival has at this moment. That holds only until
// the rival's pods are replaced, and so counts only if one of the two is a Pod or Job that has chosen its place, such as a debug pod,
// or if the rival's next pods will not have the claim.
func (j *judge) togetherNow(own *placement.Group, rival *workload.Holder) bool {
	leftover := rival.ReservedFor == 0 && rival.Root.Mounts[j.claim.Name] == nil
	pinnedRival := (leftover || rival.Root.OneOff()) && rival.Group.Host != ""
	chosen := pinnedRival || (j.Subject.OneOff() && own.Placed())
	if !chosen || own.Excludes(rival.Group) {
		return false
	}
	theirs := j.Namespace.Destination(rival.Group, nil)
	if pod := j.Namespace.PodOf(rival.Root, j.claim.Name); pod != nil {
		theirs = pod.Node()
	}
	return theirs != "" && theirs == j.Namespace.Destination(own, j.Subject)
}
