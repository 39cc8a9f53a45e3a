// Package claim tells who can mount a PersistentVolumeClaim at one time, from
// the claim and the volume, StorageClass and CSIDriver behind it.
package claim

import (
	"cmp"
	"slices"
)

// The access modes.
const (
	ReadWriteOnce    = "ReadWriteOnce"
	ReadOnlyMany     = "ReadOnlyMany"
	ReadWriteMany    = "ReadWriteMany"
	ReadWriteOncePod = "ReadWriteOncePod"
)

// Class says who can mount a claim at one time.
type Class int

const (
	// Missing is the class of a claim that does not exist.
	Missing Class = iota
	// Shared claims are open to any pod on any node.
	Shared
	// ReadMany claims are open to readers on any node.
	ReadMany
	// OneNodeUnenforced claims are declared for one node, but nothing is known to stop a second.
	OneNodeUnenforced
	// OneNode claims are attached to one node. A pod on another waits with a Multi-Attach error.
	OneNode
	// OnePod claims are ReadWriteOncePod.
	OnePod
)

// PerNode reports whether pods can share a claim of this class by running on one node.
func (c Class) PerNode() bool { return c == OneNodeUnenforced || c == OneNode }

// Enforced reports whether a pod too many is known to hang.
func (c Class) Enforced() bool { return c == OneNode || c == OnePod }

// Exclusive reports whether a holder can keep others out. Only such claims are reserved.
func (c Class) Exclusive() bool { return c.PerNode() || c == OnePod }

// Claim is what a PersistentVolumeClaim and the objects behind it say of its use.
type Claim struct {
	Name string
	// PVC is read unless it is set. If there is none, the Template that it will be made from stands in for it.
	PVC, Template *PersistentVolumeClaim
	Class         Class
	// Modes are the access modes that count: the scheduler takes ReadWriteOncePod
	// from the claim, and the attach controller takes the others from the volume.
	Modes []string
	// NodeLocal is set if the volume's node affinity draws every pod to one node.
	// Host is that node's kubernetes.io/hostname, if the affinity names it.
	NodeLocal bool
	Host      string
	// Absent names, as Kind/name, an object whose absence left the class in doubt.
	Absent string
}

func (c *Claim) setModes(modes []string) {
	c.Modes = modes
	switch {
	case slices.Contains(c.PVC.Spec.AccessModes, ReadWriteOncePod):
		c.Class = OnePod
	case slices.Contains(modes, ReadWriteMany):
		c.Class = Shared
	case slices.Contains(modes, ReadOnlyMany):
		c.Class = ReadMany
	default:
		c.Class = OneNodeUnenforced
	}
}

// OwnerPod returns the pod for whose ephemeral volume the claim was made, or "".
func (c *Claim) OwnerPod() string {
	if owner := cmp.Or(c.PVC, &PersistentVolumeClaim{}).Meta().Controller(); owner.Kind == "Pod" {
		return owner.Name
	}
	return ""
}

// AtWorst returns the claim with the narrowest class that its absent object could give it.
func (c Claim) AtWorst() *Claim {
	c.Class = OneNode
	if c.PVC == nil {
		c.Class = OnePod
	}
	return &c
}
