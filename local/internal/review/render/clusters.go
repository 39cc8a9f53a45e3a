package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// cluster is what is taken to be applied to one.
type cluster struct {
	name    string
	objects []manifest.Object
	// held has each object that has a name, by its [identity].
	held map[string]manifest.Object
}

// byCluster joins the groups that go to one cluster, so that their workloads meet. A folder of deployers may stand
// for a cluster, and so is joined first. It then joins the others too, unless it is a base or gives another version of some object.
func byCluster(groups []*group) (all [][]manifest.Object) {
	var folders, clusters []*cluster
	for _, g := range groups {
		folders = join(folders, g.cluster, g.Objects)
	}
	for _, folder := range folders {
		isBase := slices.ContainsFunc(folder.objects, func(o manifest.Object) bool { return o.InBase })
		if filepath.IsAbs(folder.name) && !isBase {
			folder.name = "."
		}
		clusters = join(clusters, folder.name, folder.objects)
	}
	for _, c := range clusters {
		all = append(all, c.objects)
	}
	return all
}

// join adds objects to the first cluster of that name that has no other version of any, or else to a new one.
func join(clusters []*cluster, name string, objects []manifest.Object) []*cluster {
	i := slices.IndexFunc(clusters, func(c *cluster) bool { return c.name == name && !slices.ContainsFunc(objects, c.hasOther) })
	if i < 0 {
		i, clusters = len(clusters), append(clusters, &cluster{name: name, held: map[string]manifest.Object{}})
	}
	c := clusters[i]
	c.objects = append(c.objects, slices.DeleteFunc(slices.Clone(objects), c.has)...)
	for _, o := range objects {
		if o.Name != "" {
			c.held[identity(o)] = o
		}
	}
	return clusters
}

func (c *cluster) has(o manifest.Object) bool {
	held, found := c.held[identity(o)]
	return found && bytes.Equal(held.JSON, o.JSON)
}

func (c *cluster) hasOther(o manifest.Object) bool {
	held, found := c.held[identity(o)]
	return found && !bytes.Equal(essence(held), essence(o))
}

func identity(o manifest.Object) string {
	return strings.Join([]string{o.APIVersion, o.Kind, o.Namespace, o.Name}, " ")
}

var podSecurityLabel = regexp.MustCompile(`"pod-security\.kubernetes\.io/[^,}]*`)

// essence leaves out most of a Namespace, since applications that share one often each bring their own.
func essence(o manifest.Object) []byte {
	if o.Kind == "Namespace" {
		return bytes.Join(podSecurityLabel.FindAll(o.JSON, -1), nil)
	}
	return o.JSON
}

// reference is an object that one of Flux's may name.
type reference struct {
	manifest.Object
	in *group
	// unit is set for an object that was found in the input, and not deployed.
	unit *unit
}

// index makes a group's objects known to the deployers that are followed from now on.
func (f *follower) index(g *group, u *unit) {
	f.serve(manifest.Defined(g.Objects))
	for _, o := range g.Objects {
		keys := []string{o.Kind + "/" + o.Name}
		if o.Kind == "ArtifactGenerator" {
			var generator fluxSource
			_ = json.Unmarshal(o.JSON, &generator) // if it is broken, its artifacts are not found
			for _, artifact := range generator.Spec.Artifacts {
				keys = append(keys, "ExternalArtifact/"+artifact.Name)
			}
		}
		for _, key := range keys {
			f.references[key] = append(f.references[key], reference{o, g, u})
		}
	}
}

// nearness says how likely it is that a deployer means this object. It is 0 if it cannot.
func (r reference) nearness(d *deployer) int {
	switch {
	case r.in == d.in:
		return 4
	case r.unit != nil && r.unit.deployed: // it counts as it was deployed
		return 0
	case r.in.cluster == d.in.cluster:
		return 3
	case r.in.cluster == "": // the state
		return 2
	case r.unit != nil:
		return 1
	}
	return 0
}

// objectRef is how Flux's objects name each other.
type objectRef struct{ Kind, Name, Namespace string }

// find reads the nearest object that a deployer can mean. It returns false if there is none, or if the nearest disagree.
func (f *follower) find(d *deployer, ref objectRef, into any) bool {
	namespace := cmp.Or(ref.Namespace, d.Namespace)
	var found []byte
	nearest := 0
	for _, candidate := range f.references[ref.Kind+"/"+ref.Name] {
		nearness := candidate.nearness(d)
		switch {
		case candidate.Namespace != "" && namespace != "" && candidate.Namespace != namespace:
		case nearness > nearest:
			found, nearest = candidate.JSON, nearness
		case nearness == nearest && !bytes.Equal(found, candidate.JSON):
			found = nil
		}
	}
	return found != nil && json.Unmarshal(found, into) == nil
}
