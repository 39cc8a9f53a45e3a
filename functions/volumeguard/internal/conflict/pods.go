package conflict

import (
	"reflect"
	"slices"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/claim"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/placement"
	"github.com/admitfn/admitfn/functions/volumeguard/internal/workload"
)

// This file judges new pods against those that a change leaves where they are.

// inOldTemplate judges the pods that the controller adds from the old template. A rollout replaces them in the end, unless it is held back.
func (j *judge) inOldTemplate() []Finding {
	if j.ScaledOld == nil || !j.claim.Class.Enforced() {
		return nil
	}
	old := j.version(j.ScaledOld)
	if old.placeOwn() == placement.Together {
		return nil
	}
	kept := j.Subject.KeepsPods || j.Subject.Replacement == workload.OneByOne
	return old.weigh(Finding{violation: violation{rule: scalesOldTemplate, certain: kept}}, nil, false)
}

// bringsStrangers reports whether the change brings pods that could start elsewhere than those on the claim.
// One more pod of a template that all its pods have is placed like them.
func (j *judge) bringsStrangers() bool {
	if j.claim.Class != claim.OneNode || j.claim.NodeLocal {
		return false
	}
	joinsKeptPods := j.grows() && j.Subject.KeepsPods
	return j.Rolls || j.had() == nil || joinsKeptPods
}

// ownPodsStay reports whether one of the subject's pods keeps the claim while a new one starts.
func (j *judge) ownPodsStay() bool {
	w := j.Subject
	switch {
	case w.Kind == workload.DaemonSet:
		return false // it removes a pod from a node that it no longer selects
	case w.KeepsPods || w.Replacement == workload.OneByOne:
		return j.own.Count() > 1
	}
	return w.Replacement == workload.Overlapping
}

// startsOnNewPin reports whether the change is sure to start a pod of this group at once, on a node that it names.
func (j *judge) startsOnNewPin(g *placement.Group) bool {
	switch {
	case g.Host == "":
		return false
	case j.Subject.KeepsPods:
		return j.grows() && j.Subject.OldTemplatePods == 0
	case j.Old == nil || j.Old.KeepsPods:
		return true
	}
	return !slices.ContainsFunc(j.had(), func(old placement.Group) bool { return old.Host == g.Host })
}

func (j *judge) besideOwnPods() []Finding {
	if !j.bringsStrangers() {
		return nil
	}
	g := &j.own[0]
	f := Finding{violation: violation{rule: attachedElsewhere}}
	if j.Rolls && j.scatters(g) {
		return j.weigh(f, nil, false)
	}

	moves := j.movesAway(g)
	pod := j.Namespace.PodOf(j.Subject, j.claim.Name)
	if pod != nil && pod.Running {
		moves = j.Namespace.Destination(g, nil) != pod.Node()
		f.pod, f.certain = pod, j.startsOnNewPin(g)
	}
	switch {
	case !moves || !j.ownPodsStay():
		return nil
	case j.Subject.KeepsPods: // no rollout is to come
	case f.certain:
		f.rule = rolloutStalls
	default:
		f.rule = rolloutMayStall
	}
	return j.weigh(f, nil, j.sameDemand())
}

func (j *judge) sameDemand() bool { return j.Old != nil && j.Subject.SameDemand(j.Old) }

// movesAway tells from the two templates alone whether a new pod may start elsewhere than an old one on the claim.
func (j *judge) movesAway(g *placement.Group) bool {
	return slices.ContainsFunc(j.had(), func(old placement.Group) bool {
		if g.Host != "" {
			return g.Host != old.Host
		}
		return !placedAlike(g, &old) && !old.MatchesAny(g.Affinity)
	})
}

// scatters reports whether the new pods have only their affinity to gather them, and it selects old pods on several nodes too.
func (j *judge) scatters(g *placement.Group) bool {
	if j.Subject.Replacement == workload.Recreating || g.Pods == 1 {
		return false
	}
	return slices.ContainsFunc(j.Old.Pods, func(old placement.Group) bool {
		spread := old.Pods > 1 && j.Namespace.Destination(g, nil) == ""
		willSpread := j.ScaledOld != nil && g.Host == ""
		free := old.Host == "" && !placedAlike(g, &old)
		followed := free && old.MatchesAny(g.Affinity)
		return (spread || willSpread) && followed
	})
}

func placedAlike(a, b *placement.Group) bool {
	return a.Host == b.Host && reflect.DeepEqual(a.Affinity, b.Affinity)
}

// besideRivalPods finds a pod that has followed the subject, or that its controller keeps against its spec. Neither moves when the subject does.
func (j *judge) besideRivalPods() []Finding {
	if !j.bringsStrangers() {
		return nil
	}
	pod, root := j.Namespace.RivalPod(j.Subject, j.claim.Name)
	if pod == nil {
		return nil
	}
	leaving := j.Subject
	if j.ownPodsStay() {
		leaving = nil
	}
	g := &j.own[0]
	destination := j.Namespace.Destination(g, leaving)
	adoptsItsPods := j.Old == nil && j.compare.Stored != nil
	if destination == pod.Node() || (destination == "" && adoptsItsPods) {
		return nil
	}
	staysForGood := root.KeepsPods && pod.Duration == workload.Lasting
	f := Finding{violation: violation{rule: attachedElsewhere, certain: staysForGood && j.startsOnNewPin(g)}, pod: pod}
	return j.weigh(f, &workload.Holder{Root: root, Group: &pod.Pods[0]}, j.sameDemand())
}

// PodSelectors returns selectors for the pods that could change the verdict on a claim. The first list leaves them out.
func (c Change) PodSelectors(on *claim.Claim) (selectors []*placement.Selector) {
	var owners []*workload.Workload
	if c.Old != nil {
		owners = append(owners, c.Subject)
	}
	placed := slices.ContainsFunc(c.Subject.Pods, placement.Group.Placed)
	for rival := range c.Namespace.Rivals(on.Name, c.Subject, namedRivals) {
		g := rival.Group
		placed = placed || g.Placed()
		if g.Host == "" || rival.Root.Outdated {
			owners = append(owners, rival.Root)
		}
		// A pod that has its node may have joined a restored or orphaned pod that the subject is about to adopt.
		if g.HasNodeName && g.Affinity != nil {
			owners = append(owners, c.Subject)
		}
	}
	if !placed || !on.Class.PerNode() {
		owners = nil // where they run proves nothing
	}
	if on.Class.Exclusive() {
		owners = append(c.Namespace.Leavers(on.Name, c.Subject), owners...)
	}
	for _, g := range c.Subject.Mounts[on.Name] {
		for _, s := range g.Affinity {
			if !s.UsesGeneratedValue() && s.String() != "" {
				selectors = append(selectors, &s)
			}
		}
	}
	for _, w := range owners {
		selectors = append(selectors, c.Namespace.PodSelectors(w)...)
	}
	return selectors
}
