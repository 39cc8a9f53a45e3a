package volumeguard

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// holder is a group of pods on a claim, counted to the workload at the top of their family.
type holder struct {
	root     *workload
	group    *group
	duration duration
	// reservedFor is what remains of its life, if it is known only from a reservation.
	reservedFor time.Duration
}

// compareHolders puts the most lasting first.
func compareHolders(a, b holder) int {
	order := []duration{lasting, recurring, finite}
	return cmp.Or(slices.Index(order, a.duration)-slices.Index(order, b.duration),
		strings.Compare(a.root.kind, b.root.kind), strings.Compare(a.root.name, b.root.name))
}

// crowd is the holders of one claim, in order.
type crowd struct {
	holders []holder
	// names has each root once, sorted.
	names []string
	// sets are the StatefulSets that make the claim for one of their pods.
	sets []*workload
	// attracted is set if a holder may have a required pod affinity.
	attracted bool
}

func newCrowd(holders []holder, sets []*workload) *crowd {
	c := &crowd{holders: holders, sets: sets}
	slices.SortStableFunc(c.holders, compareHolders)
	for _, h := range holders {
		c.names, c.attracted = append(c.names, h.root.String()), c.attracted || h.group.Near != nil
	}
	slices.Sort(c.names)
	c.names = slices.Compact(c.names)
	return c
}

func (c *crowd) insert(holders []holder) {
	for _, h := range slices.Backward(holders) {
		i, _ := slices.BinarySearchFunc(c.holders, h, compareHolders)
		c.holders, c.attracted = slices.Insert(c.holders, i, h), c.attracted || h.group.Near != nil
		if i, found := slices.BinarySearch(c.names, h.root.String()); !found {
			c.names = slices.Insert(c.names, i, h.root.String())
		}
	}
}

func (c *crowd) remove(root *workload) {
	c.holders = slices.DeleteFunc(c.holders, func(h holder) bool { return h.root == root })
	if i, found := slices.BinarySearch(c.names, root.String()); found {
		c.names = slices.Delete(c.names, i, i+1)
	}
}
