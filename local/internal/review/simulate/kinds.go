package simulate

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitfn/admitfn/shared/kube"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitfn/admitfn/local/internal/manifest"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube/snapshot"
)

type kind struct{ apiVersion, name string }

var (
	podKind       = kind{"v1", "Pod"}
	namespaceKind = kind{"v1", "Namespace"}
	claimKind     = kind{"v1", "PersistentVolumeClaim"}
	volumeKind    = kind{"v1", "PersistentVolume"}
	classKind     = kind{"storage.k8s.io/v1", "StorageClass"}
	driverKind    = kind{"storage.k8s.io/v1", "CSIDriver"}
)

// stage is when an object is judged, so that a verdict does not depend on where the facts stand in the input.
type stage int

const (
	stageNamespaces stage = iota - 3
	stageFacts
	stageClaims
	stageInOrder // workloads and all other kinds, each against those admitted before it
	stageOwned   // a Rollout that borrows a template and, in an export, the ReplicaSets and Jobs that those own
	stageOwnedPods
	stageScalers
)

// knownKinds are the workloads, and the kinds that a verdict on one can rest on. Any other is still judged if a function asks for it.
var knownKinds = map[kind]stage{
	podKind:                             stageInOrder,
	{"v1", "ReplicationController"}:     stageInOrder,
	{"apps/v1", "Deployment"}:           stageInOrder,
	{"apps/v1", "ReplicaSet"}:           stageInOrder,
	{"apps/v1", "StatefulSet"}:          stageInOrder,
	{"apps/v1", "DaemonSet"}:            stageInOrder,
	{"batch/v1", "Job"}:                 stageInOrder,
	{"batch/v1", "CronJob"}:             stageInOrder,
	{"argoproj.io/v1alpha1", "Rollout"}: stageInOrder,
	{"tkestack.io/v1", "TApp"}:          stageInOrder,

	namespaceKind:        stageNamespaces,
	{"v1", "LimitRange"}: stageFacts,
	volumeKind:           stageFacts,
	classKind:            stageFacts,
	driverKind:           stageFacts,
	claimKind:            stageClaims,

	{"cdi.kubevirt.io/v1beta1", "DataSource"}:     stageFacts,
	{"cdi.kubevirt.io/v1alpha1", "DataVolume"}:    stageClaims,
	{"cdi.kubevirt.io/v1beta1", "DataVolume"}:     stageClaims,
	{"autoscaling/v1", "HorizontalPodAutoscaler"}: stageScalers,
	{"autoscaling/v2", "HorizontalPodAutoscaler"}: stageScalers,
}

// scheme has the types of the built-in groups that have workloads or their autoscalers.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	s, groups := runtime.NewScheme(), runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, autoscalingv1.AddToScheme, autoscalingv2.AddToScheme)
	_ = groups.AddToScheme(s) // it fails only for a type that is added twice
	return s
})

func (k kind) id() schema.GroupVersionKind { return schema.FromAPIVersionAndKind(k.apiVersion, k.name) }

// newValue returns what an API server reads a known kind into. For any other it has only the metadata.
func (k kind) newValue() runtime.Object {
	if value, err := scheme().New(k.id()); err == nil && k.known() {
		return value
	}
	return new(metav1.PartialObjectMetadata)
}

func (k kind) known() bool {
	_, known := knownKinds[k]
	return known
}

// template is the path of a known workload's pod template.
func (k kind) template() []string {
	switch {
	case !k.known() || knownKinds[k] != stageInOrder || k == podKind:
		return nil
	case k.name == "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template"}
	}
	return []string{"spec", "template"}
}

func (k kind) group() string { return k.id().Group }

var (
	validKind       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
	validAPIVersion = regexp.MustCompile(`^([a-z0-9][-.a-z0-9]*/)?[a-z][-a-z0-9]*$`)
)

func (k kind) builtIn() bool { return snapshot.IsBuiltIn(k.group()) }

// checkSpelling says why no cluster could have the kind, so that a typo does not pass for one that we do not know.
func (k kind) checkSpelling() error {
	switch {
	case k.known():
		return nil
	case !validKind.MatchString(k.name):
		return invalid("/kind", "%+q is not a kind's name, which has only ASCII letters, digits and hyphens", k.name)
	case !validAPIVersion.MatchString(k.apiVersion):
		return invalid("/apiVersion", "%+q is not an apiVersion, such as v1 or apps/v1", k.apiVersion)
	case k.group() == "kustomize.config.k8s.io":
		return invalid("/kind", "no cluster takes this; name the folder that has it as kustomization.yaml")
	}
	for known := range knownKinds {
		// Two letters may be swapped in a long name. In a short one, as many make another kind, such as Node of Pod.
		_, letters := config.Nearest(k.name, []string{known.name})
		if known.apiVersion == k.apiVersion && letters <= 1+len(known.name)/8 {
			return invalid("/kind", "%s has no kind %q; did you mean %q?", k.apiVersion, k.name, known.name)
		}
	}
	if scheme().IsVersionRegistered(k.id().GroupVersion()) && !scheme().Recognizes(k.id()) {
		return invalid("/kind", "%s has no kind %q", k.apiVersion, k.name)
	}
	return nil
}

// Resource is one version of a kind that a cluster serves.
type Resource = snapshot.Resource

func kindOf(r Resource) kind { return kind{r.APIVersion, r.Kind} }

// served is how a cluster serves a kind.
type served struct {
	// scope is "Namespaced", "Cluster" or, if nothing tells, neither. certain says that the plural is no guess.
	plural, scope string
	certain       bool
	// named says that a function's rule names the resource, and not only "*".
	named bool
	// unchecked says why a function that may be meant for the kind is not called.
	unchecked string
	misspelt  error
}

// served finds each kind among some objects. For a custom one it asks a
// CustomResourceDefinition among them, then the cluster, then the functions' declarations.
func (c chain) served(objects []manifest.Object, live []snapshot.Resource) map[kind]*served {
	var kinds snapshot.Snapshot
	var rules []config.Rule
	for _, h := range c {
		kinds.Declare(h.fn.Config.Declaration)
		rules = append(rules, h.Rules...)
	}
	kinds.Define(append(slices.Clip(live), manifest.Defined(objects)...)...)

	all, taken := map[kind]*served{}, map[string]bool{}
	for k := range knownKinds {
		taken[kube.Plural(k.name)] = true
	}
	for _, o := range objects {
		k := kind{o.APIVersion, o.Kind}
		if all[k] == nil {
			all[k] = &served{misspelt: k.checkSpelling()}
			all[k].plural, all[k].scope, all[k].certain = kinds.Lookup(k.apiVersion, k.name)
			taken[all[k].plural] = true
		}
		if o.Namespace != "" || k.known() || k.builtIn() {
			all[k].scope = cmp.Or(all[k].scope, "Namespaced")
		}
	}
	for k, s := range all {
		s.compare(k, rules, func(plural string) bool { return taken[plural] || kinds.Defines(k.group(), plural) })
	}
	return all
}

// compare finds whether rules name a kind, or might in a cluster that converts it or knows its plural.
func (s *served) compare(k kind, rules []config.Rule, isAnothers func(plural string) bool) {
	var versions []string
	var likely string
	for _, rule := range rules {
		for _, plural := range rule.Resources {
			switch {
			case !slices.Contains(rule.APIGroups, k.group()) || !validKind.MatchString(plural):
			case plural == s.plural:
				s.named, versions = true, addOnce(versions, rule.APIVersions...)
			case strings.EqualFold(plural[:1], k.name[:1]) && !isAnothers(plural): // even an irregular plural keeps the first letter
				likely = plural
			}
		}
	}
	isTaken := slices.Contains(versions, "*") || slices.Contains(versions, path.Base(k.apiVersion))
	isGuess := !s.certain && !s.named && !k.builtIn()
	if s.named && !isTaken {
		s.unchecked = fmt.Sprintf("a function takes a %s as %s, and only a cluster can convert it, so this one was not checked", k.name, strings.Join(versions, " or "))
	} else if isGuess && likely != "" {
		s.unchecked = fmt.Sprintf("a function judges %q, and only the CustomResourceDefinition tells whether a %s is one; %s", likely, k.name, howToSupply)
	}
	for _, apiVersion := range []string{"v1", "apps/v1", "batch/v1", "autoscaling/v2", "storage.k8s.io/v1"} {
		if !k.known() && k.builtIn() && (kind{apiVersion, k.name}).known() {
			s.unchecked = fmt.Sprintf("the apiVersion of a %s is %s, so this one was not checked", k.name, apiVersion)
		}
	}
}
