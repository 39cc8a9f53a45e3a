package render

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// reference is an object that one of Flux's may name.
type reference struct {
	manifest.Object
	in *group
	// unit is set for an object that was found in the input, and not deployed.
	unit *unit
}

// lookup is a cluster, and a Kind/name.
type lookup struct{ cluster, object string }

const anyCluster = "*"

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
			for _, at := range []lookup{{g.cluster, key}, {anyCluster, key}} {
				f.references[at] = append(f.references[at], reference{o, g, u})
			}
		}
	}
}

// nearness says how likely it is that a deployer means this object. It is 0 if it cannot.
func (f *follower) nearness(r reference, d *deployer) int {
	switch {
	case r.in == d.in:
		return 4
	case r.unit != nil && r.unit.deployed: // it counts as it was deployed
		return 0
	case r.in.cluster == d.in.cluster:
		return 3
	case r.in.cluster == "": // the state
		return 2
	case r.unit != nil && f.references[lookup{r.in.cluster, d.Kind + "/" + d.Name}] == nil: // with a twin of d, it is another cluster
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
	for _, cluster := range []string{d.in.cluster, anyCluster} {
		for _, candidate := range f.references[lookup{cluster, ref.Kind + "/" + ref.Name}] {
			nearness := f.nearness(candidate, d)
			switch {
			case candidate.Namespace != "" && namespace != "" && candidate.Namespace != namespace:
			case nearness > nearest:
				found, nearest = candidate.JSON, nearness
			case nearness == nearest && !bytes.Equal(found, candidate.JSON):
				found = nil
			}
		}
		if nearest > 0 {
			break
		}
	}
	return found != nil && json.Unmarshal(found, into) == nil
}
