package volumeguard

import (
	"slices"
	"time"
)

// This file is the truth table. It reads and writes nothing.

// rule is a row of the truth table that warns or denies. Its value is the reason in the logs.
type rule string

const (
	fine          rule = ""
	claimMissing  rule = "claim-missing"
	writesROX     rule = "writes-read-only"
	sharedWriter  rule = "shared-writer"
	multiAttach   rule = "multi-attach"
	softSharing   rule = "unenforced-sharing"
	takesTurns    rule = "takes-turns"
	rolloutMayJam rule = "rollout-may-stall"
	onePodSharing rule = "one-pod"
	rolloutJams   rule = "rollout-stalls"
	runsOverlap   rule = "runs-overlap"
)

// denies reports whether a rule refuses a workload that has no excuse.
func (r rule) denies(strict bool) bool {
	switch r {
	case multiAttach, onePodSharing, rolloutJams:
		return true
	case writesROX, sharedWriter, softSharing, rolloutMayJam:
		return strict
	}
	return false
}

// sharing reports whether a rule is about pods that are meant to run side by side.
func (r rule) sharing() bool {
	return r == multiAttach || r == onePodSharing || r == softSharing || r == sharedWriter || r == claimMissing
}

// excuse is why a rule that denies only warns.
type excuse int

const (
	noExcuse excuse = iota
	noWorse
	replacement
	operatorOwned
)

// clash is a rule that matched, with the placement that it matched for.
type clash struct {
	rule      rule
	placement placement
}

// finding is one thing to tell the user about one claim.
type finding struct {
	clash
	claim   *claim
	subject *workload
	excuse  excuse
	denied  bool
	// rivals is empty if the workload is in its own way.
	rivals []ref
	// reservedFor is set if the rivals are known only from reservations.
	reservedFor time.Duration
}

// namedRivals is how many rivals a message names.
const namedRivals = 3

// scene is one workload among the holders of one claim.
type scene struct {
	claim    *claim
	class    class
	subject  *workload
	own      footprint
	crowd    *crowd
	reserved []holder
	// linked has the groups that a chain of affinities ties to the subject's node.
	linked map[*group]bool
}

func newScene(c *claim, subject *workload, stored *crowd, reserved []holder) *scene {
	return &scene{claim: c, class: c.class(), subject: subject, own: subject.uses[c.name], crowd: stored, reserved: reserved}
}

// judge returns the findings about a workload on one claim. old is nil unless it is updated.
func judge(c *claim, subject, old *workload, stored *crowd, reserved []holder, strict bool) (findings []finding) {
	now := newScene(c, subject, stored, reserved)
	var before *scene
	if old != nil && old.uses[c.name].pods() >= now.own.pods() {
		before = newScene(c, old, stored, reserved)
	}
	// weigh records the clash with a rival, or with itself for nil, and reports whether it counts in full.
	weigh := func(rival *holder) bool {
		f := finding{clash: now.clash(rival), claim: c, subject: subject}
		if f.rule == fine {
			return false
		}
		if f.rule.denies(strict) {
			f.excuse = now.excuse(f.clash, rival, before, strict)
			f.denied = f.excuse == noExcuse
		}
		findings = merge(findings, f, rival)
		return f.excuse == noExcuse || f.excuse == operatorOwned
	}
	weigh(nil)
	// The most lasting holders come first, so those after the first few add nothing but names.
	for i, counted := 0, 0; i < len(stored.holders) && counted <= 2*namedRivals && now.minds(stored.holders[i].duration); i++ {
		if weigh(&stored.holders[i]) {
			counted++
		}
	}
	for i := range reserved {
		weigh(&reserved[i])
	}
	return findings
}

// merge adds a finding, or adds its rival to one that says the same.
func merge(findings []finding, f finding, rival *holder) []finding {
	if rival == nil {
		return append(findings, f)
	}
	for i := range findings {
		same := &findings[i]
		if same.rivals == nil || same.clash != f.clash || same.excuse != f.excuse {
			continue
		}
		named := slices.Contains(same.rivals, rival.root.ref)
		if (same.reservedFor > 0) == (rival.reservedFor > 0) {
			same.reservedFor = max(same.reservedFor, rival.reservedFor)
			if !named && len(same.rivals) <= namedRivals {
				same.rivals = append(same.rivals, rival.root.ref)
			}
			return findings
		} else if named {
			return findings
		}
	}
	f.rivals, f.reservedFor = []ref{rival.root.ref}, rival.reservedFor
	return append(findings, f)
}

// excuse takes the scene before an update, if that had at least as many pods.
func (s *scene) excuse(now clash, rival *holder, before *scene, strict bool) excuse {
	if before != nil {
		if then := before.clash(rival); then.rule.denies(strict) && (now.placement <= then.placement || !now.rule.sharing()) {
			return noWorse
		}
	}
	switch {
	case rival != nil && (s.subject.succeeds(rival.root) || rival.root.succeeds(s.subject)):
		return replacement
	case s.subject.operated && !strict:
		return operatorOwned
	}
	return noExcuse
}

func (s *scene) clash(rival *holder) clash {
	if rival != nil && s.subject.kin(rival.root) {
		return clash{}
	}
	where := free // placement helps only on a claim for one node
	if s.class.oneNode() {
		if where = s.placement(rival); where == together {
			return clash{}
		}
	}
	if rival == nil {
		return clash{s.alone(), where}
	}
	return clash{s.against(rival), where}
}

// alone returns the rule that the subject breaks with no other holder.
func (s *scene) alone() rule {
	switch {
	case s.class == readMany && s.own.writes() && !slices.Contains(s.claim.modes(), readWriteOnce):
		return writesROX
	case s.own.pods() > 1:
		return s.sharingRule(s.own.writes())
	case s.class != oneNodeEnforced && s.class != onePod:
		return fine
	case s.subject.stalls && s.class == onePod:
		return rolloutJams
	case s.subject.stalls:
		return rolloutMayJam
	case s.subject.overlaps:
		return runsOverlap
	}
	return fine
}

func (s *scene) against(rival *holder) rule {
	switch {
	case s.sharesWith(rival.duration):
		return s.sharingRule(s.own.writes() || !rival.group.ReadOnly)
	case s.class.exclusive():
		return takesTurns
	}
	return fine
}

func (s *scene) sharesWith(rival duration) bool {
	return rival == lasting || (rival == recurring && s.subject.duration == lasting)
}

// minds reports whether a rival of this duration, or a shorter one, can break any rule.
func (s *scene) minds(rival duration) bool {
	return s.class.exclusive() || (s.sharesWith(rival) && s.sharingRule(true) != fine)
}

func (s *scene) sharingRule(anyWriter bool) rule {
	switch s.class {
	case unknown:
		return claimMissing
	case readMany:
		if anyWriter && slices.Contains(s.claim.modes(), readWriteOnce) {
			return sharedWriter
		}
	case oneNodeSoft:
		return softSharing
	case oneNodeEnforced:
		return multiAttach
	case onePod:
		return onePodSharing
	}
	return fine
}

// placement returns the worst placement of the subject's pods and a rival's, or of its own for nil.
func (s *scene) placement(rival *holder) placement {
	worst := together
	for i := range s.own {
		g := &s.own[i]
		if rival != nil {
			worst = max(worst, s.between(g, rival.group))
			continue
		}
		// A lone pod is set beside its successor in the next rollout or run.
		if g.Pods > 1 || len(s.own) == 1 {
			worst = max(worst, s.among(g, g))
		}
		for j := range i {
			worst = max(worst, s.among(g, &s.own[j]))
		}
	}
	return worst
}

// among places two groups of the subject. Pods that each must join another holder meet on its node.
func (s *scene) among(a, b *group) placement {
	where := a.beside(b)
	if where == free && (s.claim.onOneHost() || (s.followsRival(a) && s.followsRival(b))) {
		return together
	}
	return where
}

func (s *scene) followsRival(g *group) bool {
	follows := func(h holder) bool { return selects(g.Near, h.group) && !s.subject.kin(h.root) }
	return g.Near != nil && (slices.ContainsFunc(s.crowd.holders, follows) || slices.ContainsFunc(s.reserved, follows))
}

func (s *scene) between(own, rival *group) placement {
	where := own.beside(rival)
	if where == free && (s.claim.onOneHost() || s.links()[rival]) {
		return together
	}
	return where
}

// links follows togetherness from holder to holder: two helpers that each must
// run beside one server are beside each other.
func (s *scene) links() map[*group]bool {
	attracted := s.crowd.attracted || len(s.reserved) > 0 || slices.ContainsFunc(s.own, func(g group) bool { return g.Near != nil })
	if s.linked != nil || !attracted {
		return s.linked
	}
	s.linked = map[*group]bool{}
	var reached, rest []*group
	for i := range s.own {
		reached = append(reached, &s.own[i])
	}
	for _, h := range slices.Concat(s.crowd.holders, s.reserved) {
		if !s.subject.kin(h.root) {
			rest = append(rest, h.group)
		}
	}
	for i := 0; i < len(reached); i++ {
		rest = slices.DeleteFunc(rest, func(g *group) bool {
			if reached[i].beside(g) != together {
				return false
			}
			reached, s.linked[g] = append(reached, g), true
			return true
		})
	}
	return s.linked
}
