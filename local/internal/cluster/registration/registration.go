// Package registration makes the objects that register a function, as terraform/modules/registration
// does, and reads back those that a cluster has.
package registration

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/shared/config"
)

// Target says where a function runs and who it is.
type Target struct {
	// URLs holds each route's whole URL.
	URLs map[string]string
	// CABundle is empty for a publicly trusted certificate.
	CABundle []byte
	// Subjects are the function's identities in the cluster.
	Subjects []Subject
	// Bearer says that the API server sends the secret as a token, so the URLs hold none.
	Bearer bool
}

// Subject is an RBAC User or Group.
type Subject = rbacv1.Subject

// manifest is a namespace, a role, a binding or a webhook configuration.
type manifest struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Rules    []jsontext.Value  `json:"rules,omitempty"`
	RoleRef  rbacv1.RoleRef    `json:"roleRef,omitzero"`
	Subjects []Subject         `json:"subjects,omitempty"`
	Webhooks Webhooks          `json:"webhooks,omitempty"`
}

func newManifest(apiVersion, kind, namespace, name string) manifest {
	return manifest{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind},
		Metadata: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: map[string]string{"app.kubernetes.io/part-of": "admitfn"}},
	}
}

// Name returns the name of a function's roles.
func Name(function string) string { return "admitfn-" + function }

// ConfigurationName returns the name of the object that holds a function's webhooks of one type.
// An API server calls mutating ones in the order of these names.
func ConfigurationName(cfg *config.Config, routeType string) string {
	if routeType == config.Mutating && cfg.Order > 0 {
		return fmt.Sprintf("zzz-admitfn-%02d-%s", cfg.Order, cfg.Function)
	}
	return Name(cfg.Function)
}

// WebhookName returns the name of a route's webhook.
func WebhookName(function, route string) string { return route + "." + function + ".admitfn" }

// Objects returns the objects in the order to apply them: rights first, webhooks last.
func Objects(cfg *config.Config, target Target) ([]jsontext.Value, error) {
	objects, err := Supporting(cfg, target.Subjects)
	if err != nil {
		return nil, err
	}
	hooks, err := Declared(cfg, target)
	if err != nil {
		return nil, err
	}
	for _, kind := range []string{"Mutating", "Validating"} {
		routeType := strings.ToLower(kind)
		m := newManifest(APIVersion, kind+"WebhookConfiguration", "", ConfigurationName(cfg, routeType))
		m.Webhooks = hooks.where(func(h *Webhook) bool { return h.Type == routeType })
		if len(m.Webhooks) > 0 {
			objects = append(objects, m.encode())
		}
	}
	return objects, nil
}

// Supporting returns all but the webhook configurations: the rights, and the objects of the declaration.
func Supporting(cfg *config.Config, subjects []Subject) ([]jsontext.Value, error) {
	objects := rights(cfg, subjects)
	for _, extra := range cfg.Declaration.Objects {
		if !cfg.Holds(extra.When) {
			continue
		}
		if extra.FollowsMode {
			var err error
			if extra.Object, err = followingMode(extra.Object, cfg); err != nil {
				return nil, err
			}
		}
		objects = append(objects, extra.Object)
	}
	return objects, nil
}

func rights(cfg *config.Config, subjects []Subject) (objects []jsontext.Value) {
	subjects = slices.Clone(subjects)
	for i := range subjects {
		subjects[i].APIGroup = rbacv1.GroupName
	}
	rules := map[string][]jsontext.Value{}
	for _, grant := range cfg.Declaration.RBAC {
		if cfg.Holds(grant.When) {
			rules[grant.Namespace] = append(rules[grant.Namespace], grant.Rules...)
		}
	}
	apiVersion, name := rbacv1.SchemeGroupVersion.String(), Name(cfg.Function)
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		kind := "ClusterRole"
		if namespace != "" {
			kind = "Role"
			objects = append(objects, newManifest("v1", "Namespace", "", namespace).encode())
		}
		role := newManifest(apiVersion, kind, namespace, name)
		role.Rules = rules[namespace]
		binding := newManifest(apiVersion, kind+"Binding", namespace, name)
		binding.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
		binding.Subjects = subjects
		objects = append(objects, role.encode(), binding.encode())
	}
	return objects
}

// Declared returns the webhooks that a function's settings ask for.
func Declared(cfg *config.Config, target Target) (hooks Webhooks, _ error) {
	for _, route := range cfg.Routes() {
		if route.Type == config.Events {
			continue
		}
		base, err := catalog.NewWebhook(cfg, route, target.Bearer)
		if err != nil {
			return nil, err
		}
		h := &Webhook{
			Webhook: base, Name: WebhookName(cfg.Function, route.Name), Configuration: ConfigurationName(cfg, route.Type),
			AdmissionReviewVersions: []string{"v1", "v1beta1"}, TimeoutSeconds: cfg.TimeoutSeconds, SideEffects: route.SideEffects,
		}
		h.ClientConfig.URL, h.ClientConfig.CABundle = target.URLs[route.Name], target.CABundle

		var conditions []config.MatchCondition
		if route.NoNamespaceSelector {
			h.NamespaceSelector = config.Selector{}
			conditions = append(conditions, notASystemNamespace(cfg))
		}
		if route.ExcludeSelf {
			conditions = append(conditions, notItself(target.Subjects))
		}
		if h.FailurePolicy == config.Fail {
			conditions = append(conditions, notExempt(cfg.Exemptions)...)
		}
		h.MatchConditions = append(conditions, h.MatchConditions...)
		hooks = append(hooks, h)
	}
	return hooks, nil
}

func (m manifest) encode() jsontext.Value {
	text, _ := json.Marshal(m, json.Deterministic(true), jsonv1.OmitEmptyWithLegacySemantics(true)) // all of it was decoded from JSON
	return text
}
