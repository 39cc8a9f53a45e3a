package kube

import (
	"net/url"
	"slices"
	"strings"
)

// Resource names a resource as a review and a webhook's rules do.
type Resource struct {
	Group    string `json:"group"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
}

// Path builds an API path, escaping the names. An empty namespace means the
// whole cluster, and an empty name the collection.
func Path(apiVersion, resource, namespace, name string) string {
	path := "/apis/" + apiVersion
	if !strings.Contains(apiVersion, "/") {
		path = "/api/" + apiVersion
	}
	if namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	path += "/" + resource
	if name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// NamespacePath is [Path] for a Namespace.
func NamespacePath(name string) string { return Path("v1", "namespaces", "", name) }

// Plural returns a kind's resource name by the usual English rules. They hold for every
// kind that Kubernetes itself serves, but a CustomResourceDefinition may choose any name.
func Plural(kind string) string {
	name := strings.ToLower(kind)
	endsIn := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	}
	switch {
	case name == "endpoints":
		return name
	case endsIn("s", "x", "z", "ch", "sh"):
		return name + "es"
	case endsIn("y") && !endsIn("ay", "ey", "oy", "uy"):
		return strings.TrimSuffix(name, "y") + "ies"
	}
	return name + "s"
}
