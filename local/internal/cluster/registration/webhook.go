package registration

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/terminal"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// APIVersion is that of webhook configurations and admission policies.
const APIVersion = "admissionregistration.k8s.io/v1"

// Webhook is a mutating or a validating one. Its URL may hold a secret.
type Webhook struct {
	Name         string `json:"name"`
	ClientConfig struct {
		URL      string `json:"url"`
		CABundle []byte `json:"caBundle,omitempty"`
	} `json:"clientConfig"`
	catalog.Webhook
	AdmissionReviewVersions []string `json:"admissionReviewVersions"`
	TimeoutSeconds          int      `json:"timeoutSeconds"`
	SideEffects             string   `json:"sideEffects"`
	MatchPolicy             string   `json:"matchPolicy,omitempty"`
	// Configuration is the name of the object that holds the webhook.
	Configuration string `json:"-"`
}

// Webhooks is a list in the order in which an API server calls them.
type Webhooks []*Webhook

// ConfigurationPath returns the API path of such an object or, with no name, of all.
func ConfigurationPath(routeType, name string) string {
	return kube.Path(APIVersion, routeType+"webhookconfigurations", "", name)
}

// Registered returns admitfn's webhooks in a cluster. They are known by their own
// names, since a GitOps tool may have renamed their configurations.
func Registered(ctx context.Context, client *kube.Client) (all Webhooks, _ error) {
	for _, routeType := range []string{config.Mutating, config.Validating} {
		err := kube.List(ctx, client, ConfigurationPath(routeType, ""), func(m *manifest) error {
			for _, h := range m.Webhooks {
				if parts := strings.Split(h.Name, "."); len(parts) == 3 && h.Name == WebhookName(parts[1], parts[0]) {
					h.Route, h.Function, h.Type, h.Configuration = parts[0], parts[1], routeType, m.Metadata.Name
					all = append(all, h)
				}
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("read the webhook configurations: %w", err)
		}
	}
	return all, nil
}

// Secret returns the last segment of the URL, or "" if that is the route, as with a bearer token.
func (h *Webhook) Secret() string {
	hasPath := strings.Count(strings.TrimRight(h.ClientConfig.URL, "/"), "/") > 2
	if last := path.Base(h.ClientConfig.URL); last != h.Route && hasPath {
		return last
	}
	return ""
}

func (all Webhooks) where(keep func(*Webhook) bool) Webhooks {
	return slices.DeleteFunc(slices.Clone(all), func(h *Webhook) bool { return !keep(h) })
}

// Of returns one function's webhooks.
func (all Webhooks) Of(function string) Webhooks {
	return all.where(func(h *Webhook) bool { return h.Function == function })
}

// Route returns the first webhook of a route, or nil.
func (all Webhooks) Route(name string) *Webhook {
	if i := slices.IndexFunc(all, func(h *Webhook) bool { return h.Route == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// Assume returns a function with its default settings, but for those that its webhooks give away:
// a route that is registered only when a setting has some value shows that it has.
// For a function that needs further settings, it returns the zero value.
func (all Webhooks) Assume(fn admission.Function) catalog.Enabled {
	declaration, err := config.ReadDeclaration(fn.Name, fn.Declaration)
	if err != nil {
		return catalog.Enabled{}
	}
	settings := map[string]jsontext.Value{}
	for _, route := range declaration.Routes {
		if route.When.Value != nil && all.Of(fn.Name).Route(route.Name) != nil {
			settings[route.When.Setting] = route.When.Value
		}
	}
	text, _ := json.Marshal(settings) // its values were decoded from JSON
	enabled, _ := catalog.Enable(fn, text)
	return enabled
}

var urlPath = regexp.MustCompile(`(https?://[^/\s"]+)/[^\s"\\]*`)

// Redact makes a server's text fit to print. It cuts the path off every URL, which
// covers other people's webhooks too, and removes our secrets wherever else they stand.
// Only then is the text shortened, as half a secret would not be found.
func (all Webhooks) Redact(text string) string {
	text = urlPath.ReplaceAllString(text, "$1/...")
	for _, h := range all {
		if secret := h.Secret(); secret != "" {
			text = strings.ReplaceAll(text, secret, "...")
		}
	}
	return terminal.OneLine(text, 600)
}
