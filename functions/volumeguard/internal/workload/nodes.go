package workload

import (
	"slices"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/placement"
)

// This file tells where pods are at this moment.

// Node returns the node of a Pod that has one and is not going, or "".
func (w *Workload) Node() string {
	active := w.Kind == Pod && w.Pods != nil && !w.Terminating
	if active && w.Pods[0].HasNodeName {
		return w.Pods[0].Host
	}
	return ""
}

// Destination returns the node on which a group's next pod would start,
// or "" if that is open. The pods of leaving, which may be nil, are gone by then.
func (n *Namespace) Destination(g *placement.Group, leaving *Workload) string {
	if g.Host != "" {
		return g.Host
	}
	for _, s := range g.Affinity {
		var nodes []string
		for _, pod := range n.selectedBy(&s) {
			stays := leaving == nil || !leaving.SamePods(n.root(pod))
			if stays && pod.Node() != "" {
				nodes = append(nodes, pod.Node())
			}
		}
		if len(slices.Compact(nodes)) == 1 {
			return nodes[0]
		}
	}
	return ""
}

// PodOf returns a scheduled pod of a workload on a claim, or nil. A running one comes
// first, since one that is stuck on another node does not have the volume.
func (n *Namespace) PodOf(w *Workload, claim string) (found *Workload) {
	for _, s := range n.PodSelectors(w) {
		for _, pod := range n.selectedBy(s) {
			better := found == nil || (pod.Running && !found.Running)
			holds := pod.Node() != "" && pod.Mounts[claim] != nil
			if better && holds && w.SamePods(n.root(pod)) {
				found = pod
			}
		}
	}
	return found
}

// RivalPod returns a pod that runs on a claim and is neither the subject's nor a CronJob's, with its top-level workload. Both may be nil.
func (n *Namespace) RivalPod(subject *Workload, claim string) (pod, root *Workload) {
	for _, pod := range n.linked[link{runsOn, claim}] {
		if root := n.root(pod); !subject.SamePods(root) && root.Duration != Recurring {
			return pod, root
		}
	}
	return nil, nil
}

// PodSelectors returns selectors for the pods of a workload, or of a CronJob's runs.
func (n *Namespace) PodSelectors(w *Workload) (selectors []*placement.Selector) {
	if w.Selector != nil {
		return []*placement.Selector{w.Selector}
	}
	for _, job := range n.linked[link{childOf, w.String()}] {
		if job.Selector != nil && job.Pods != nil {
			selectors = append(selectors, job.Selector)
		}
	}
	return selectors
}

// Leavers returns the other workloads that may have pods on a claim though their specs have none there:
// they are scaled down, suspended or being deleted, or keep pods of an earlier template.
func (n *Namespace) Leavers(claim string, subject *Workload) []*Workload {
	return slices.DeleteFunc(slices.Concat(n.linked[link{leaves, claim}], n.linked[link{leaves, ""}]), func(w *Workload) bool {
		return w.Mounts[claim] != nil || subject.SamePods(n.root(w))
	})
}
