package admission

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// none stands for the origin of an item that is new.
const none = -1

// identities are the fields by which Kubernetes tells the items of a list apart. The most telling
// come first: two mounts may share a name, and a port need not have one.
var identities = []string{"mountPath", "devicePath", "uid", "name", "containerPort", "port", "key", "ip", "topologyKey", "type"}

// The identities from weakField on say too little to outweigh another name.
const nameField, weakField = 3, 6

// item is one of a list's, before or after an edit.
type item struct {
	index int
	raw   jsontext.Value
	// identity has the values of the item's identities, in their order, and then that of "protocol".
	identity []string
	paired   bool
}

// pairing finds, for each item of a list as it is after an edit, the item that it was before.
type pairing struct {
	// before and after hold the items that have no partner yet.
	before, after []*item
	origins       []int
}

// pairItems returns, for each item of after, its index in before, or [none].
func pairItems(before, after []jsontext.Value) []int {
	p := pairing{numbered(before), numbered(after), slices.Repeat([]int{none}, len(after))}
	sameLength := len(before) == len(after)
	if sameLength {
		p.pairInPlace(func(old, now *item) bool { return bytes.Equal(old.raw, now.raw) })
	}
	p.pairBy(func(it *item) string { return string(it.raw) })
	if p.done() {
		return p.origins
	}
	for _, it := range slices.Concat(p.before, p.after) {
		it.identity = make([]string, len(identities)+1)
		for name, value := range children(it.raw, '{') {
			if field := slices.Index(identities, name); field >= 0 {
				it.identity[field] = string(value)
			} else if name == "protocol" { // a part of a port's identity, but none by itself
				it.identity[len(identities)] = string(value)
			}
		}
	}
	p.pairBy((*item).wholeIdentity)
	for field := range identities {
		p.pairBy(func(it *item) string {
			if field >= weakField && it.identity[nameField] != "" {
				return ""
			}
			return it.identity[field]
		})
	}
	p.pairByLikeness()
	if sameLength {
		p.pairInPlace(func(old, now *item) bool { return old.isAnonymous() || now.isAnonymous() })
	}
	return p.origins
}

func numbered(list []jsontext.Value) []*item {
	items := make([]*item, len(list))
	for i, raw := range list {
		items[i] = &item{index: i, raw: raw}
	}
	return items
}

func (it *item) wholeIdentity() string { return strings.Join(it.identity, "") }

func (it *item) isAnonymous() bool { return it.raw.Kind() == '{' && it.wholeIdentity() == "" }

// pair gives two items each other.
func (p *pairing) pair(old, now *item) {
	p.origins[now.index], old.paired, now.paired = old.index, true, true
}

func (p *pairing) dropPaired() {
	isPaired := func(it *item) bool { return it.paired }
	p.before, p.after = slices.DeleteFunc(p.before, isPaired), slices.DeleteFunc(p.after, isPaired)
}

func (p *pairing) done() bool { return len(p.before) == 0 || len(p.after) == 0 }

// pairBy pairs the remaining items that have the same key, in their order. An empty key pairs nothing.
func (p *pairing) pairBy(key func(*item) string) {
	if p.done() {
		return
	}
	waiting := map[string][]*item{}
	for _, it := range p.before {
		if k := key(it); k != "" {
			waiting[k] = append(waiting[k], it)
		}
	}
	for _, it := range p.after {
		k := key(it)
		if same := waiting[k]; len(same) > 0 {
			p.pair(same[0], it)
			waiting[k] = same[1:]
		}
	}
	p.dropPaired()
}

// pairInPlace pairs the remaining items that have the same index and fit each other.
func (p *pairing) pairInPlace(fit func(old, now *item) bool) {
	for _, now := range p.after {
		i, found := slices.BinarySearchFunc(p.before, now.index, func(it *item, index int) int { return it.index - index })
		if found && fit(p.before[i], now) {
			p.pair(p.before[i], now)
		}
	}
	p.dropPaired()
}

// pairByLikeness is for objects with no identity, such as the terms of an affinity. Each on the side
// that has fewer takes the one on the other that is most like it, if half of it is unchanged.
func (p *pairing) pairByLikeness() {
	const window = 32 // so that a long list costs no more than its length
	unfit := func(it *item) bool { return !it.isAnonymous() }
	choosers, candidates := slices.DeleteFunc(slices.Clone(p.before), unfit), slices.DeleteFunc(slices.Clone(p.after), unfit)
	pair := p.pair
	if len(choosers) > len(candidates) {
		choosers, candidates, pair = candidates, choosers, func(now, old *item) { p.pair(old, now) }
	}
	for _, it := range choosers {
		best := slices.MaxFunc(candidates[:min(window, len(candidates))], func(a, b *item) int {
			return unchanged(it.raw, a.raw) - unchanged(it.raw, b.raw)
		})
		if 2*unchanged(it.raw, best.raw) >= min(len(it.raw), len(best.raw)) {
			pair(it, best)
			copy(candidates[1:], candidates[:slices.Index(candidates, best)])
			candidates = candidates[1:]
		}
	}
	p.dropPaired()
}

// unchanged counts the bytes that two values have in common at their starts and their ends.
func unchanged(a, b []byte) int {
	shorter := min(len(a), len(b))
	start, end := 0, 0
	for start < shorter && a[start] == b[start] {
		start++
	}
	for start+end < shorter && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start + end
}

// longestRise marks as many origins as can be that are in rising order. Those items need not move.
func longestRise(origins []int) []bool {
	var ends []int // ends[n] is where the best rise of n+1 items ends so far
	previous := make([]int, len(origins))
	for j, origin := range origins {
		if origin == none {
			continue
		}
		n, _ := slices.BinarySearchFunc(ends, origin, func(end, origin int) int { return origins[end] - origin })
		previous[j] = none
		if n > 0 {
			previous[j] = ends[n-1]
		}
		if n == len(ends) {
			ends = append(ends, j)
		}
		ends[n] = j
	}
	marked := make([]bool, len(origins))
	if len(ends) > 0 {
		for j := ends[len(ends)-1]; j != none; j = previous[j] {
			marked[j] = true
		}
	}
	return marked
}
