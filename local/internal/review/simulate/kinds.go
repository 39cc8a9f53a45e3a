package simulate

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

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
	stageOwned   // in an export, the ReplicaSets and Jobs that those own
	stageOwnedPods
	stageScalers
)

// knownKinds are the workloads, and the kinds that a verdict on one can rest on. Any other
// is still judged if a function asks for it. shape returns the type that an API server reads it into.
var knownKinds = map[kind]struct {
	stage stage
	shape func() any
}{
	podKind:                             {shape: shape[corev1.Pod]},
	{"v1", "ReplicationController"}:     {shape: shape[corev1.ReplicationController]},
	{"apps/v1", "Deployment"}:           {shape: shape[appsv1.Deployment]},
	{"apps/v1", "ReplicaSet"}:           {shape: shape[appsv1.ReplicaSet]},
	{"apps/v1", "StatefulSet"}:          {shape: shape[appsv1.StatefulSet]},
	{"apps/v1", "DaemonSet"}:            {shape: shape[appsv1.DaemonSet]},
	{"batch/v1", "Job"}:                 {shape: shape[batchv1.Job]},
	{"batch/v1", "CronJob"}:             {shape: shape[batchv1.CronJob]},
	{"argoproj.io/v1alpha1", "Rollout"}: {},
	{"tkestack.io/v1", "TApp"}:          {},

	namespaceKind:        {stageNamespaces, shape[corev1.Namespace]},
	{"v1", "LimitRange"}: {stageFacts, shape[corev1.LimitRange]},
	volumeKind:           {stageFacts, shape[corev1.PersistentVolume]},
	classKind:            {stage: stageFacts},
	driverKind:           {stage: stageFacts},
	claimKind:            {stageClaims, shape[corev1.PersistentVolumeClaim]},

	{"cdi.kubevirt.io/v1beta1", "DataSource"}:     {stage: stageFacts},
	{"cdi.kubevirt.io/v1alpha1", "DataVolume"}:    {stage: stageClaims},
	{"cdi.kubevirt.io/v1beta1", "DataVolume"}:     {stage: stageClaims},
	{"autoscaling/v1", "HorizontalPodAutoscaler"}: {stageScalers, shape[autoscalingv1.HorizontalPodAutoscaler]},
	{"autoscaling/v2", "HorizontalPodAutoscaler"}: {stageScalers, shape[autoscalingv2.HorizontalPodAutoscaler]},
}

func shape[T any]() any { return new(T) }

// newValue has only the metadata for a kind with no shape.
func (k kind) newValue() any {
	if shape := knownKinds[k].shape; shape != nil {
		return shape()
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
	case !k.known() || knownKinds[k].stage != stageInOrder || k == podKind:
		return nil
	case k.name == "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template"}
	}
	return []string{"spec", "template"}
}

func (k kind) group() string { return k.apiVersion[:max(strings.Index(k.apiVersion, "/"), 0)] }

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
	isClosed := k.apiVersion == "apps/v1" || k.apiVersion == "batch/v1"
	if isClosed && k.name != "ControllerRevision" {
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
