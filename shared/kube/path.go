package kube

import (
	"net/url"
	"strings"
)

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

// Plural returns a kind's resource name by the usual English rules, which hold
// for every kind that admitfn reads or writes.
func Plural(kind string) string {
	name := strings.ToLower(kind)
	switch {
	case name == "endpoints":
		return name
	case strings.HasSuffix(name, "s"):
		return name + "es"
	case strings.HasSuffix(name, "y") && !strings.HasSuffix(name, "ay"):
		return strings.TrimSuffix(name, "y") + "ies"
	}
	return name + "s"
}
