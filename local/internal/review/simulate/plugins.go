package simulate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// namespace is what admission takes from the namespace of a write.
type namespace struct {
	name   string
	labels map[string]string
	// limits and requests are what its LimitRanges give a container that names no amount.
	limits, requests tree
	// given says that the input, the state or the live cluster has it.
	given bool
	// facts is nil if the plugins are to look nothing up.
	facts *facts
}

func newNamespace(name string, object tree) *namespace {
	ns := &namespace{name: name, labels: object.at("metadata", "labels").texts(), given: object != nil, limits: tree{}, requests: tree{}}
	ns.labels[config.NamespaceNameLabel] = name
	return ns
}

func (f facts) namespace(ctx context.Context, name string) (*namespace, error) {
	object, err := f.get(ctx, kube.NamespacePath(name))
	if err != nil {
		return nil, err
	}
	if object == nil {
		f.makeUpNamespace(name)
	}
	ns := newNamespace(name, decode(object))
	ns.facts = &f
	limitRanges, err := f.list(ctx, kube.Path("v1", "limitranges", name, ""))
	for _, limitRange := range slices.Backward(limitRanges) { // the first of them wins, and in one the last item
		for _, item := range limitRange.at("spec").items("limits") {
			if item.text("type") == "Container" {
				maps.Copy(ns.limits, item.at("default"))
				maps.Copy(ns.requests, item.at("defaultRequest"))
			}
		}
	}
	if len(ns.limits)+len(ns.requests) > 100 { // each container gets a copy, so two documents could multiply each other
		return nil, fmt.Errorf("the LimitRanges of %s have more than 100 defaults", name)
	}
	return ns, err
}

// lookUp returns an object for a plugin. One that cannot be read counts as absent: no function needs the right to it.
func (ns *namespace) lookUp(ctx context.Context, at string) tree {
	if ns.facts == nil {
		return nil
	}
	object, _ := ns.facts.get(ctx, at)
	return decode(object)
}

func (w *write) isNewPod() bool {
	return w.kind == podKind && w.old == nil
}

// runPlugins does to a new pod what the mutating plugins do that are on by default.
func (w *write) runPlugins(ctx context.Context) {
	if !w.isNewPod() {
		return
	}
	ns, spec := w.namespace, w.edit().at("spec")
	for _, c := range containers(spec) {
		c.fillAt(ns.limits, "resources", "limits")
		c.fillAt(ns.requests, "resources", "requests")
	}
	if w.read().at("metadata", "annotations")[corev1.MirrorPodAnnotationKey] == nil {
		spec.fillFrom(tree{"serviceAccountName": "default", "serviceAccount": "default"})
		addServiceAccount(spec, ns.lookUp(ctx, kube.Path("v1", "serviceaccounts", ns.name, spec.text("serviceAccountName"))))
	}
	addPriority(ctx, spec, ns)
	addTolerations(spec)
}

const (
	tokenPath         = "/var/run/secrets/kubernetes.io/serviceaccount"
	tokenVolumePrefix = "kube-api-access-"
	tokenSources      = `{"defaultMode":420,"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}},` +
		`{"configMap":{"items":[{"key":"ca.crt","path":"ca.crt"}],"name":"kube-root-ca.crt"}},` +
		`{"downwardAPI":{"items":[{"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.namespace"},"path":"namespace"}]}}]}`
)

func addServiceAccount(spec, account tree) {
	if len(spec.items("imagePullSecrets")) == 0 {
		spec.fill("imagePullSecrets", account["imagePullSecrets"])
	}
	if cmp.Or(spec["automountServiceAccountToken"], account["automountServiceAccountToken"]) == false {
		return
	}
	name := tokenVolumePrefix + "00000"
	for _, volume := range spec.items("volumes") {
		if strings.HasPrefix(volume.text("name"), tokenVolumePrefix) {
			name = volume.text("name")
		}
	}
	for _, c := range containers(spec) {
		if c.find("volumeMounts", "mountPath", tokenPath) != nil {
			continue
		}
		c.append("volumeMounts", tree{"name": name, "mountPath": tokenPath, "readOnly": true})
		if spec.find("volumes", "name", name) == nil {
			spec.append("volumes", tree{"name": name, "projected": jsontext.Value(tokenSources)})
		}
	}
}

func addPriority(ctx context.Context, spec tree, ns *namespace) {
	switch name := spec.text("priorityClassName"); name {
	case "":
		spec.fill("priority", 0)
	case "system-cluster-critical":
		spec.fill("priority", 2_000_000_000)
	case "system-node-critical":
		spec.fill("priority", 2_000_001_000)
	default:
		class := ns.lookUp(ctx, kube.Path("scheduling.k8s.io/v1", "priorityclasses", "", name))
		spec.fillFrom(tree{"priority": class["value"], "preemptionPolicy": class["preemptionPolicy"]})
	}
	spec.fill("preemptionPolicy", "PreemptLowerPriority")
}

func addTolerations(spec tree) {
	const noExecute = "NoExecute"
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		tolerates := func(t tree) bool {
			return cmp.Or(t.text("key"), taint) == taint && cmp.Or(t.text("effect"), noExecute) == noExecute
		}
		if !slices.ContainsFunc(spec.items("tolerations"), tolerates) {
			spec.append("tolerations", tree{"key": taint, "operator": "Exists", "effect": noExecute, "tolerationSeconds": 300})
		}
	}
}

// newPodSecurity returns Kubernetes' own plugin. It takes "latest" for the cluster's version or, if that is not known, for the library's.
func newPodSecurity(clusterVersion string) policy.Evaluator {
	var latest *psa.Version
	if v, err := version.ParseGeneric(clusterVersion); err == nil {
		latest = new(psa.MajorMinorVersion(int(v.Major()), int(v.Minor())))
	}
	evaluator, _ := policy.NewEvaluator(policy.DefaultChecks(), latest) // it refuses only checks that are malformed
	return evaluator
}

// checkPodSecurity judges a new pod once the functions have changed it, in the plugin's words.
func checkPodSecurity(p policy.Evaluator, w *write, outcome *Outcome) error {
	open := psa.LevelVersion{Level: psa.LevelPrivileged, Version: psa.LatestVersion()}
	// For a label that it cannot read, this returns the level that a cluster would use.
	levels, _ := psa.PolicyToEvaluate(w.namespace.labels, psa.Policy{Enforce: open, Audit: open, Warn: open})
	if levels.FullyPrivileged() {
		return nil
	}
	var pod corev1.Pod
	if err := check(w.json(), &pod); err != nil {
		return err
	}
	evaluate := func(level psa.LevelVersion) policy.AggregateCheckResult {
		return policy.AggregateCheckResults(p.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
	}
	if result := evaluate(levels.Enforce); !result.Allowed {
		outcome.Denials = addOnce(outcome.Denials, fmt.Sprintf("pods %q is forbidden: violates PodSecurity %q: %s", w.finalName, levels.Enforce, result.ForbiddenDetail()))
	} else if result := evaluate(levels.Warn); !result.Allowed {
		outcome.warn(fmt.Sprintf("would violate PodSecurity %q: %s", levels.Warn, result.ForbiddenDetail()))
	}
	return nil
}
