package render

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// maxVariants bounds how often an object is judged, once beside each of the clusters that it may go to.
const maxVariants = 20

// cluster is what is taken to be applied to one.
type cluster struct {
	// groups are indexes into all of them.
	groups []int
	// versions has the [essence] of those of its objects that the input also gives otherwise, by their [identity].
	versions map[string]string
}

// byCluster joins the groups that go to one cluster, so that their workloads meet. A folder may stand for a cluster, so
// it works from the deepest to the top. What names another cluster, or comes from a base, is joined apart from the rest.
func byCluster(groups []*group) (own, apart [][]manifest.Object) {
	in := map[string][]cluster{"/": nil}
	for i, versions := range versionsIn(groups) {
		at := groups[i].cluster
		if slices.ContainsFunc(groups[i].Objects, func(o manifest.Object) bool { return o.InBase }) {
			at = "the base " + at
		}
		in[at] = append(in[at], cluster{[]int{i}, versions})
		for ; filepath.IsAbs(at) && at != filepath.Dir(at); at = filepath.Dir(at) {
			in[filepath.Dir(at)] = slices.Clip(in[filepath.Dir(at)]) // so that it is a key
		}
	}
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(in))) {
		switch joined := join(in[at]); {
		case !filepath.IsAbs(at):
			apart = append(objectsOf(joined, groups), apart...)
		case at == filepath.Dir(at):
			own = objectsOf(joined, groups)
		default:
			in[filepath.Dir(at)] = append(in[filepath.Dir(at)], joined...)
		}
	}
	return own, apart
}

// versionsIn returns [cluster.versions] for each group.
func versionsIn(groups []*group) []map[string]string {
	first, differs := map[string][]byte{}, map[string]bool{}
	for _, g := range groups {
		for _, o := range g.Objects {
			if id := identity(o); first[id] == nil {
				first[id] = o.JSON
			} else if o.Name != "" && !bytes.Equal(first[id], o.JSON) {
				differs[id] = true
			}
		}
	}
	all := make([]map[string]string, len(groups))
	for i, g := range groups {
		all[i] = map[string]string{}
		for _, o := range g.Objects {
			if differs[identity(o)] {
				all[i][identity(o)] = essence(o)
			}
		}
	}
	return all
}

// join makes one cluster for each side that some take on the objects which they disagree about. Those that take none may go with any.
func join(clusters []cluster) []cluster {
	last, disputed := map[string]string{}, map[string]bool{}
	for _, c := range clusters {
		for id, version := range c.versions {
			other, found := last[id]
			last[id], disputed[id] = version, disputed[id] || (found && other != version)
		}
	}
	sides := map[string]cluster{}
	for _, c := range clusters {
		side := maps.Clone(c.versions)
		maps.DeleteFunc(side, func(id, _ string) bool { return !disputed[id] })
		key := fmt.Sprint(side)
		sides[key] = sides[key].with(c)
	}

	noSide := fmt.Sprint(map[string]string{})
	common := sides[noSide]
	if len(sides) > 1 && len(sides) <= maxVariants+1 {
		delete(sides, noSide)
		for key, c := range sides {
			sides[key] = c.with(common)
		}
	}
	return slices.SortedFunc(maps.Values(sides), func(a, b cluster) int { return slices.Compare(a.groups, b.groups) })
}

func (c cluster) with(other cluster) cluster {
	if c.versions == nil {
		c.versions = map[string]string{}
	}
	maps.Copy(c.versions, other.versions)
	c.groups = append(c.groups, other.groups...)
	return c
}

// objectsOf keeps the groups' order, and takes once what two of them have from one file.
func objectsOf(clusters []cluster, groups []*group) (all [][]manifest.Object) {
	for _, c := range clusters {
		var objects []manifest.Object
		held := map[string][]byte{}
		for _, i := range slices.Compact(slices.Sorted(slices.Values(c.groups))) {
			for _, o := range groups[i].Objects {
				if o.Name == "" || o.JSON == nil || !bytes.Equal(held[o.File+identity(o)], o.JSON) {
					objects = append(objects, o)
				}
			}
			for _, o := range groups[i].Objects {
				held[o.File+identity(o)] = o.JSON
			}
		}
		all = append(all, objects)
	}
	return all
}

// identity has no namespace for the cluster-wide kinds that a verdict rests on, to which Argo CD's destination gives one.
func identity(o manifest.Object) string {
	if slices.Contains([]string{"Namespace", "PersistentVolume", "StorageClass", "CSIDriver"}, o.Kind) {
		o.Namespace = ""
	}
	return o.APIVersion + " " + o.Kind + " " + o.Namespace + " " + o.Name
}

var podSecurityLabel = regexp.MustCompile(`"pod-security\.kubernetes\.io/[^,}]*`)

// essence leaves out what tells nothing of the cluster: applications that share an object often each label their own copy.
func essence(o manifest.Object) string {
	if o.Kind == "Namespace" {
		return fmt.Sprint(slices.Sorted(slices.Values(podSecurityLabel.FindAllString(string(o.JSON), -1))))
	}
	return string(withMetadata(o.JSON, []byte(`{"labels":null}`)))
}
