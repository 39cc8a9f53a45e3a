package snapshot

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// clusterScoped lists, by group, the resources of Kubernetes itself that are in no namespace.
var clusterScoped = map[string][]string{
	"": {"componentstatuses", "namespaces", "nodes", "persistentvolumes"},
	"admissionregistration.k8s.io": {
		"mutatingadmissionpolicies", "mutatingadmissionpolicybindings", "mutatingwebhookconfigurations",
		"validatingadmissionpolicies", "validatingadmissionpolicybindings", "validatingwebhookconfigurations",
	},
	"apiextensions.k8s.io":         {"customresourcedefinitions"},
	"apiregistration.k8s.io":       {"apiservices"},
	"certificates.k8s.io":          {"certificatesigningrequests", "clustertrustbundles"},
	"flowcontrol.apiserver.k8s.io": {"flowschemas", "prioritylevelconfigurations"},
	"networking.k8s.io":            {"ingressclasses", "ipaddresses", "servicecidrs"},
	"node.k8s.io":                  {"runtimeclasses"},
	"rbac.authorization.k8s.io":    {"clusterrolebindings", "clusterroles"},
	"resource.k8s.io":              {"deviceclasses", "devicetaintrules", "resourceslices"},
	"scheduling.k8s.io":            {"priorityclasses"},
	"storage.k8s.io":               {"csidrivers", "csinodes", "storageclasses", "volumeattachments", "volumeattributesclasses"},

	"coordination.k8s.io": {}, "discovery.k8s.io": {}, "events.k8s.io": {},
}

// IsBuiltIn reports whether an API group is one of Kubernetes itself. A custom one always has a dot.
func IsBuiltIn(group string) bool {
	return clusterScoped[group] != nil || !strings.Contains(group, ".")
}

// irregularEndings pairs the end of a kind with the end that its plural may have.
var irregularEndings = [][2]string{
	{"", ""}, {"", "s"}, {"", "es"}, {"y", "ies"}, {"us", "i"}, {"is", "es"}, {"ex", "ices"}, {"ix", "ices"}, {"um", "a"}, {"on", "a"},
	{"a", "ae"}, {"a", "ata"}, {"f", "ves"}, {"fe", "ves"}, {"z", "zzes"}, {"man", "men"}, {"person", "people"}, {"child", "children"},
	{"ouse", "ice"}, {"oose", "eese"},
}

// Resource is one version of a kind that a cluster serves.
type Resource struct {
	APIVersion, Kind string
	// Name is the plural.
	Name       string
	Namespaced bool
	// Aliases, the other names that kubectl takes for it, and Verbs are known only of a live cluster.
	Aliases, Verbs []string
}

// ID returns the resource as a webhook's rules name it.
func (r Resource) ID() kube.Resource {
	return kube.Resource{Group: groupOf(r.APIVersion), Version: path.Base(r.APIVersion), Resource: r.Name}
}

// Path returns the path of an object or, with no name, of the collection. A cluster-wide resource ignores the namespace.
func (r Resource) Path(namespace, name string) string {
	if !r.Namespaced {
		namespace = ""
	}
	return kube.Path(r.APIVersion, r.Name, namespace, name)
}

var plainWord = regexp.MustCompile(`^[\w.-]+$`)

// Defined returns what an object makes a cluster serve, which is nothing unless it is a CustomResourceDefinition.
func Defined(kind string, object jsontext.Value) (all []Resource) {
	var crd struct {
		Spec struct {
			Group, Scope string
			Names        struct{ Kind, Plural string }
			Versions     []struct{ Name string }
		}
	}
	if kind != "CustomResourceDefinition" || json.Unmarshal(object, &crd, json.MatchCaseInsensitiveNames(true)) != nil {
		return nil
	}
	spec := crd.Spec
	if spec.Versions == nil { // a test's need not have any
		spec.Versions = []struct{ Name string }{{"v1"}}
	}
	for _, version := range spec.Versions {
		if plainWord.MatchString(spec.Group + version.Name + spec.Names.Kind + spec.Names.Plural) { // they go into paths and flags
			all = append(all, Resource{APIVersion: spec.Group + "/" + version.Name, Kind: spec.Names.Kind, Name: spec.Names.Plural, Namespaced: spec.Scope != "Cluster"})
		}
	}
	return all
}

// inGroup is a kind or a resource, together with its API group.
type inGroup struct{ group, name string }

func groupOf(apiVersion string) string { return schema.FromAPIVersionAndKind(apiVersion, "").Group }

// kinds has the plurals that are certain, and for each resource that is defined or declared "Cluster", "Namespaced" or neither.
type kinds struct{ plurals, scopes map[inGroup]string }

// Define tells the snapshot how some kinds are served.
func (k *kinds) Define(resources ...Resource) {
	for _, r := range resources {
		group, scope := groupOf(r.APIVersion), "Cluster"
		if r.Namespaced {
			scope = "Namespaced"
		}
		set(&k.plurals, inGroup{group, r.Kind}, r.Name)
		set(&k.scopes, inGroup{group, r.Name}, scope)
	}
}

// Declare tells the snapshot the resources that a function's rules and rights name, so that
// it can find the plural and the scope of a custom kind with no CustomResourceDefinition.
func (k *kinds) Declare(d *config.Declaration) {
	for _, route := range d.Routes {
		var probe metav1.TypeMeta
		_ = json.Unmarshal(route.Probe, &probe) // it may have none
		group := groupOf(probe.APIVersion)
		named := k.declare(route.Rules...)[group]
		if len(named) == 1 && named[0] != "*" && !IsBuiltIn(group) { // the probe can only be that resource
			set(&k.plurals, inGroup{group, probe.Kind}, named[0])
		}
	}
	for _, grant := range d.RBAC {
		for _, raw := range grant.Rules {
			var rule config.Rule
			if json.Unmarshal(raw, &rule) == nil {
				k.declare(rule)
			}
		}
	}
}

// declare records the scope of each resource that rules name, unless that is known already. It returns them by group.
func (k *kinds) declare(rules ...config.Rule) map[string][]string {
	named := map[string][]string{}
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				resource, _, _ = strings.Cut(resource, "/")
				key := inGroup{group, resource}
				set(&k.scopes, key, cmp.Or(k.scopes[key], strings.TrimPrefix(rule.Scope, "*")))
				named[group] = append(named[group], resource)
			}
		}
	}
	return named
}

// Resource is [Snapshot.Lookup] for a caller that takes a custom kind to be namespaced unless something says otherwise.
func (k *kinds) Resource(apiVersion, kind string) (resource string, namespaced bool) {
	resource, scope, _ := k.Lookup(apiVersion, kind)
	return resource, scope != "Cluster"
}

// Lookup returns the resource that serves a kind, and its scope if anything tells.
// It goes by what was defined, and otherwise guesses from what was declared.
func (k *kinds) Lookup(apiVersion, kind string) (resource, scope string, certain bool) {
	group := groupOf(apiVersion)
	resource, certain = k.plurals[inGroup{group, kind}]
	if !certain {
		resource = k.guessPlural(group, kind)
	}
	if slices.Contains(clusterScoped[group], resource) {
		return resource, "Cluster", true
	}
	return resource, k.scopes[inGroup{group, resource}], certain
}

// Defines reports whether some kind is certain to be served by a resource.
func (k *kinds) Defines(group, resource string) bool {
	for kind, plural := range k.plurals {
		if kind.group == group && plural == resource {
			return true
		}
	}
	return false
}

func (k *kinds) guessPlural(group, kind string) string {
	regular := kube.Plural(kind)
	if _, named := k.scopes[inGroup{group, regular}]; named || IsBuiltIn(group) {
		return regular
	}
	for _, ending := range irregularEndings {
		stem, ends := strings.CutSuffix(strings.ToLower(kind), ending[0])
		if _, named := k.scopes[inGroup{group, stem + ending[1]}]; ends && named {
			return stem + ending[1]
		}
	}
	return regular
}
