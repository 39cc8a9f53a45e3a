package admission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// The operations that a behaviour can be asked about.
const (
	Create  = "CREATE"
	Update  = "UPDATE"
	Delete  = "DELETE"
	Connect = "CONNECT"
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
type Resource = kube.Resource

// User is the requester. Extra may hold credentials and is never logged.
type User struct {
	Username string              `json:"username"`
	UID      string              `json:"uid,omitempty"`
	Groups   []string            `json:"groups,omitempty"`
	Extra    map[string][]string `json:"extra,omitempty"`
}

// Review returns the v1 AdmissionReview in which an API server would send the request. Either object may be nil.
func (r *Request) Review(object, old jsontext.Value) []byte {
	fields, _ := json.Marshal(r, jsontext.AllowInvalidUTF8(true)) // it holds only strings
	review := fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":%s`, fields[:len(fields)-1])
	if object != nil {
		review = append(append(review, `,"object":`...), object...)
	}
	if old != nil {
		review = append(append(review, `,"oldObject":`...), old...)
	}
	return append(review, "}}"...)
}

// Matches reports whether one of the webhook rules covers the request.
func (r *Request) Matches(rules []config.Rule) bool {
	return slices.ContainsFunc(rules, func(rule config.Rule) bool {
		coversAPI := covers(rule.APIGroups, r.Resource.Group) && covers(rule.APIVersions, r.Resource.Version)
		coversResource := slices.ContainsFunc(rule.Resources, r.names) && rule.Scope != r.otherScope()
		return covers(rule.Operations, r.Operation) && coversAPI && coversResource
	})
}

// otherScope is the scope of rules that leave this request out. A request for a
// Namespace carries its name as the namespace too, but is cluster-scoped.
func (r *Request) otherScope() string {
	if r.Namespace == "" || r.Resource == (Resource{Version: "v1", Resource: "namespaces"}) {
		return "Namespaced"
	}
	return "Cluster"
}

func (r *Request) names(pattern string) bool {
	resource, sub, _ := strings.Cut(pattern, "/")
	return covers([]string{resource}, r.Resource.Resource) && covers([]string{sub}, r.SubResource)
}

func covers(list []string, value string) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}
