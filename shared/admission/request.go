package admission

import (
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/config"
)

// The operations that a behaviour can be asked about.
const (
	Create = "CREATE"
	Update = "UPDATE"
)

// Request is what an AdmissionReview of either version says about a write.
type Request struct {
	UID         string   `json:"uid"`
	Resource    Resource `json:"resource"`
	SubResource string   `json:"subResource,omitempty"`
	Name        string   `json:"name,omitempty"`
	Namespace   string   `json:"namespace,omitempty"`
	Operation   string   `json:"operation"`
	User        User     `json:"userInfo"`
	DryRun      bool     `json:"dryRun"`
}

// Resource names what is written.
type Resource struct {
	Group    string `json:"group"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
}

// User is the requester. Extra may hold credentials and is never logged.
type User struct {
	Username string              `json:"username"`
	UID      string              `json:"uid,omitempty"`
	Groups   []string            `json:"groups,omitempty"`
	Extra    map[string][]string `json:"extra,omitempty"`
}

// Object is embedded in a behaviour's view: a struct with only those fields of
// the object that the behaviour reads.
type Object struct {
	// Metadata is nil if the object has none; [Object.Meta] is safe to read.
	Metadata *Meta `json:"metadata"`
}

// Meta is the part of an object's metadata that behaviours read.
type Meta struct {
	Name              string            `json:"name"`
	GenerateName      string            `json:"generateName"`
	Namespace         string            `json:"namespace"`
	UID               string            `json:"uid"`
	Generation        int64             `json:"generation"`
	DeletionTimestamp string            `json:"deletionTimestamp"`
	Labels            map[string]string `json:"labels"`
	Annotations       map[string]string `json:"annotations"`
	OwnerReferences   []Owner           `json:"ownerReferences"`
}

// Owner is an owner reference.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
	Controller bool   `json:"controller"`
}

// Meta returns the object's metadata, or empty metadata.
func (o *Object) Meta() *Meta {
	if o.Metadata == nil {
		return &Meta{}
	}
	return o.Metadata
}

// Matches reports whether one of the webhook rules covers the request.
func (r *Request) Matches(rules []config.Rule) bool {
	return slices.ContainsFunc(rules, func(rule config.Rule) bool {
		return covers(rule.Operations, r.Operation) && covers(rule.APIGroups, r.Resource.Group) &&
			covers(rule.APIVersions, r.Resource.Version) && slices.ContainsFunc(rule.Resources, r.names) &&
			(rule.Scope != "Namespaced" || (r.Namespace != "" && r.Resource != Resource{Version: "v1", Resource: "namespaces"}))
	})
}

func (r *Request) names(pattern string) bool {
	resource, sub, _ := strings.Cut(pattern, "/")
	return (resource == "*" || resource == r.Resource.Resource) && (sub == "*" || sub == r.SubResource)
}

func covers(list []string, value string) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}
