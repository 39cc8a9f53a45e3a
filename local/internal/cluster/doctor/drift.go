package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cluster/registration"
	"github.com/admitfn/admitfn/local/internal/terminal"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// compare holds a registered function to --config.
func (e *Exam) compare(ctx context.Context) {
	switch {
	case e.Report == nil || e.Report.Release != admission.Version:
		e.Add("settings", NotCheckable.Because("it gave no report, or is built on another release of admitfn than this command, so nothing was compared with --config"))
	case e.Wanted == nil:
		e.Add("settings", Drifted.Because("it runs and is registered, but --config leaves it out"))
	default:
		e.Add("settings", e.compareSettings())
		e.compareRegistration(ctx)
	}
}

// compareSettings looks at every route's answer, as each may come from another instance.
func (e *Exam) compareSettings() Check {
	digest := e.Wanted.Digest()
	mode, _ := e.Wanted.Modes()
	for _, p := range e.probes {
		if p.report != nil && p.report.Digest != digest {
			return Drifted.Because("it runs other settings than --config: digest %s and mode %s, where the file has %s and %s", p.report.Digest, p.report.Mode, digest, mode)
		}
	}
	return OK.Because("as in --config (digest %s)", digest)
}

// compareRegistration adds one check for each difference, and for each object that cannot be read.
func (e *Exam) compareRegistration(ctx context.Context) {
	var binding rbacv1.ClusterRoleBinding
	_ = e.getRBAC(ctx, "clusterrolebindings", &binding) // its own comparison reports a failure
	bearer := len(e.own) == 0 || e.own[0].Secret() == ""
	declared, webhooksErr := registration.Declared(e.Wanted, registration.Target{Subjects: binding.Subjects, Bearer: bearer})
	objects, objectsErr := registration.Supporting(e.Wanted, binding.Subjects)
	if err := errors.Join(webhooksErr, objectsErr); err != nil {
		e.Add("registration", Unknown.Because("%v", err))
		return
	}

	before := len(e.checks)
	// kustomize's namePrefix and nameSuffix rename every object, which is no change by hand.
	renamed := false
	for _, hook := range e.own {
		name := registration.ConfigurationName(e.Wanted, hook.Type)
		renamed = renamed || (hook.Configuration != name && strings.Contains(hook.Configuration, name))
		e.drifted("webhook "+hook.Name, webhookDifferences(declared.Route(hook.Route), hook, e.own, binding.Subjects != nil)...)
	}
	for _, hook := range declared {
		if e.own.Route(hook.Route) == nil {
			e.drifted("webhook "+hook.Name, "it is missing")
		}
	}
	for _, object := range objects {
		e.compareObject(ctx, object, renamed)
	}
	if !slices.ContainsFunc(e.checks[before:], func(c Check) bool { return c.Status.Unhealthy() }) {
		e.Add("registration", OK.Because("as --config would make it"))
	}
}

func (e *Exam) drifted(title string, differences ...string) {
	for _, difference := range differences {
		e.Add("registration", Drifted.Because("%s: %s", title, difference))
	}
}

func (e *Exam) getRBAC(ctx context.Context, resource string, into any) error {
	return e.Cluster.Kube().Get(ctx, kube.Path("rbac.authorization.k8s.io/v1", resource, "", registration.Name(e.function)), into)
}

// checkBinding is for a function that no probe can reach, and that so cannot check its own rights.
func (e *Exam) checkBinding(ctx context.Context) {
	var binding rbacv1.ClusterRoleBinding
	err := e.getRBAC(ctx, "clusterrolebindings", &binding)
	isUnbound := kube.IsStatus(err, http.StatusNotFound) || (err == nil && len(binding.Subjects) == 0)
	if isUnbound && e.getRBAC(ctx, "clusterroles", nil) == nil {
		e.Add("rights", NoRights.Because("the ClusterRoleBinding %s is missing, or names nobody", registration.Name(e.function)))
	}
}

// checkPause is for a function that is paused through its policy, as it has no webhook.
func (e *Exam) checkPause(ctx context.Context, assumed *config.Config) {
	objects, _ := registration.Supporting(assumed, nil) // only --config can be at fault, and there is none
	for _, object := range objects {
		e.compareObject(ctx, object, false)
	}
}

// webhookDifferences leaves out the URL, which the configuration does not hold, and a pause, which is reported apart.
func webhookDifferences(declared, live *registration.Webhook, own registration.Webhooks, knowsSubjects bool) []string {
	switch first := own.Route(live.Route); {
	case declared == nil:
		return []string{"is registered, but --config has no such route"}
	case first != live:
		return []string{fmt.Sprintf("is registered twice, in %s and %s", first.Configuration, live.Configuration)}
	case declared.Type != live.Type || !strings.Contains(live.Configuration, declared.Configuration):
		return []string{fmt.Sprintf("is %s in %s, and should be %s in %s", live.Type, live.Configuration, declared.Type, declared.Configuration)}
	}
	essence := func(h registration.Webhook) registration.Webhook {
		h.ClientConfig = declared.ClientConfig
		h.NamespaceSelector.MatchExpressions = withoutAutopilot(h.NamespaceSelector.MatchExpressions)
		h.MatchConditions = slices.DeleteFunc(slices.Clone(h.MatchConditions), func(c config.MatchCondition) bool {
			return catalog.IsPause(c) || (c.Name == registration.NotItself && !knowsSubjects)
		})
		return h
	}
	return differences(essence(*declared), essence(*live))
}

// withoutAutopilot removes GKE's own namespaces, which Autopilot leaves out of every webhook.
func withoutAutopilot(requirements []config.Requirement) (kept []config.Requirement) {
	ofGKE := func(name string) bool {
		return strings.HasPrefix(name, "gke-managed") || strings.HasPrefix(name, "gke-gmp-")
	}
	for _, r := range requirements {
		if r.Key == config.NamespaceNameLabel && r.Operator == "NotIn" && slices.ContainsFunc(r.Values, ofGKE) {
			r.Values = slices.DeleteFunc(slices.Clone(r.Values), ofGKE)
			if len(r.Values) == 0 || slices.Equal(r.Values, []string{"kube-system"}) {
				continue
			}
		}
		kept = append(kept, r)
	}
	return kept
}

// compareObject compares a role, a policy or a binding with the cluster's. An object of another kind need only exist.
func (e *Exam) compareObject(ctx context.Context, object jsontext.Value, renamed bool) {
	var want, have unstructured.Unstructured
	_ = want.UnmarshalJSON(object) // the declaration has been checked
	title := want.GetKind() + " " + path.Join(want.GetNamespace(), want.GetName())
	resource, err := e.Cluster.ResourceOf(ctx, want.GetAPIVersion(), want.GetKind())
	if err == nil {
		err = e.Cluster.Kube().Get(ctx, resource.Path(want.GetNamespace(), want.GetName()), &have)
	}
	conditions, _, _ := unstructured.NestedSlice(have.Object, "spec", "matchConditions")

	switch {
	case slices.ContainsFunc(conditions, func(c any) bool { return nameOf(c) == catalog.PauseCondition }):
		e.Add("registration", Paused.Because("%s is paused", title))
	case e.Wanted == nil: // without --config, only a pause can be told
	case kube.IsStatus(err, http.StatusNotFound) && !renamed:
		e.drifted(title, "it is missing")
	case err != nil:
		e.Add("registration", NotCheckable.Because("%s was not compared: %v", title, err))
	case resource.APIVersion == registration.APIVersion || resource.ID().Group == rbacv1.GroupName:
		for _, key := range []string{"metadata", "status", "subjects"} { // the configuration does not say who the function is
			delete(want.Object, key)
			delete(have.Object, key)
		}
		if spec, _ := want.Object["spec"].(map[string]any); spec["validations"] != nil && spec["failurePolicy"] == nil {
			spec["failurePolicy"] = config.Fail // a policy's default
		}
		e.drifted(title, differences(want.Object, have.Object)...)
	}
}

// defaults are the values that an API server fills in for webhooks, admission policies and RBAC.
var defaults = []string{"matchPolicy=Equivalent", "scope=*", "reinvocationPolicy=Never", "apiGroup=rbac.authorization.k8s.io"}

// differences names each field in which a stored value differs from the declared one.
func differences[T any](want, have T) []string {
	var r reporter
	cmp.Equal(tree(want), tree(have), cmp.Reporter(&r))
	return r.found
}

// tree returns a value as JSON has it, without the fields that are empty or have their default.
func tree[T any](value T) (root any) {
	text, _ := json.Marshal(value) // it was decoded from JSON
	_ = json.Unmarshal(text, &root)
	prune(root)
	return root
}

func prune(value any) (empty bool) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(key string, field any) bool {
			text, _ := field.(string)
			return prune(field) || slices.Contains(defaults, key+"="+text)
		})
		return len(value) == 0
	case []any:
		for _, item := range value {
			prune(item)
		}
		return len(value) == 0
	}
	return value == nil
}

// reporter puts each difference into words.
type reporter struct {
	path  cmp.Path
	found []string
}

func (r *reporter) PushStep(step cmp.PathStep) { r.path = append(r.path, step) }
func (r *reporter) PopStep()                   { r.path = r.path[:len(r.path)-1] }

func (r *reporter) Report(result cmp.Result) {
	if result.Equal() {
		return
	}
	var field string
	for _, step := range r.path {
		switch step := step.(type) {
		case cmp.MapIndex:
			field += "." + step.Key().String()
		case cmp.SliceIndex:
			declared, stored := step.SplitKeys()
			field += fmt.Sprintf("[%d]", max(declared, stored))
		}
	}
	want, have := r.path.Last().Values()
	r.found = append(r.found, fmt.Sprintf("%s is %s, and should be %s", strings.TrimPrefix(field, "."), brief(have), brief(want)))
}

func brief(value reflect.Value) string {
	if !value.IsValid() {
		return "unset"
	}
	if name := nameOf(value.Interface()); name != "" {
		return name
	}
	text, _ := json.Marshal(value.Interface()) // it was decoded from JSON
	return terminal.OneLine(string(text), 160)
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
