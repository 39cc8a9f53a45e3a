package simulate

import (
	"sigs.k8s.io/kustomize/api/pkg/util"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Kubernetes keeps the code that sets defaults in k8s.io/kubernetes, which no module may import.
// So it is written here, and local/e2e/review compares the result with an API server's.

var (
	probeDefaults = tree{"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
	// fieldDefaults has, by a field's name, those of its type, wherever it stands in a spec.
	fieldDefaults = map[string]tree{
		"livenessProbe": probeDefaults, "readinessProbe": probeDefaults, "startupProbe": probeDefaults,

		"httpGet":             {"path": "/", "scheme": "HTTP"},
		"grpc":                {"service": ""},
		"ports":               {"protocol": "TCP"},
		"fieldRef":            {"apiVersion": "v1"},
		"resourceFieldRef":    {"divisor": "0"},
		"hostPath":            {"type": ""},
		"serviceAccountToken": {"expirationSeconds": 3600},
	}
	specDefaults = map[string]tree{
		"Deployment":            {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600},
		"StatefulSet":           {"replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady"},
		"DaemonSet":             {"revisionHistoryLimit": 10},
		"ReplicaSet":            {"replicas": 1},
		"ReplicationController": {"replicas": 1},
		"Job":                   {"suspend": false, "completionMode": "NonIndexed"},
		"CronJob":               {"suspend": false, "concurrencyPolicy": "Allow", "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1},
		"Pod":                   {"enableServiceLinks": true},
		"PersistentVolumeClaim": {"volumeMode": "Filesystem"},
		"CSIDriver":             {"attachRequired": true},
	}
)

// setDefaults fills in the API's defaults for pods and workloads, and for the kinds that a verdict on them can rest on.
func setDefaults(o tree) {
	k := kind{o.text("apiVersion"), o.text("kind")}
	if !k.known() || !k.builtIn() {
		return
	}
	defaultFields("", map[string]any(o))
	o.fillAt(specDefaults[k.name], "spec")
	spec := o.at("spec")
	if k.template() != nil {
		o.at(k.template()...).make("metadata")
		defaultPodSpec(o.at(k.template()...).at("spec"))
	}
	switch k.name {
	case "Pod":
		defaultPodSpec(spec)
		defaultPod(spec)
	case "Deployment":
		defaultStrategy(spec.make("strategy"), tree{"maxSurge": "25%", "maxUnavailable": "25%"})
	case "DaemonSet":
		defaultStrategy(spec.make("updateStrategy"), tree{"maxSurge": 0, "maxUnavailable": 1})
	case "StatefulSet":
		defaultStrategy(spec.make("updateStrategy"), tree{"partition": 0})
		spec.fillAt(tree{"whenDeleted": "Retain", "whenScaled": "Retain"}, "persistentVolumeClaimRetentionPolicy")
	case "ReplicationController":
		if len(spec.at("selector")) == 0 {
			spec.fillAt(spec.at("template", "metadata", "labels"), "selector")
		}
	case "Job":
		defaultJob(o.at("metadata").text("name"), spec)
	case "CronJob":
		spec.at("jobTemplate").make("metadata")
	case "LimitRange":
		for _, item := range spec.items("limits") {
			if item.text("type") == "Container" {
				item.fillAt(item.at("max"), "default")
				item.fillAt(item.at("default"), "defaultRequest")
				item.fillAt(item.at("min"), "defaultRequest")
			}
		}
	}
}

// defaultFields walks a field's value. It also drops the keys that templates leave with no value.
func defaultFields(field string, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			defaultFields(field, item)
		}
	case map[string]any:
		for key, child := range value {
			if child == nil {
				delete(value, key)
			}
			defaultFields(key, child)
		}
		switch field {
		case "limits", "requests", "max", "min", "default", "defaultRequest":
			canonical(value)
		}
		tree(value).fillFrom(fieldDefaults[field])
	}
}

// canonical writes each quantity as an API server does: 0.5 as "500m", and nothing finer than a thousandth.
func canonical(amounts tree) {
	for name, value := range amounts {
		var q resource.Quantity
		if check(encode(value), &q) == nil {
			q.RoundUp(resource.Milli)
			amounts[name] = q.String()
		}
	}
}

func defaultStrategy(strategy, amounts tree) {
	strategy.fill("type", "RollingUpdate")
	if strategy["type"] == "RollingUpdate" {
		strategy.fillAt(amounts, "rollingUpdate")
	}
}

func defaultJob(name string, spec tree) {
	if spec["parallelism"] == nil {
		spec.fillFrom(tree{"parallelism": 1, "completions": 1})
	}
	if spec["backoffLimitPerIndex"] == nil {
		spec.fill("backoffLimit", 6)
	}
	if spec["manualSelector"] != true && name != "" { // a pod affinity may select by these
		spec.at("template").fillAt(tree{"job-name": name, batchv1.JobNameLabel: name}, "metadata", "labels")
	}
}

func containers(spec tree) []tree { return spec.items("initContainers", "containers") }

// defaultPodSpec is for pods and templates alike.
func defaultPodSpec(spec tree) {
	spec.fillFrom(tree{
		"restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": corev1.DefaultSchedulerName,
		"terminationGracePeriodSeconds": corev1.DefaultTerminationGracePeriodSeconds,
		"serviceAccountName":            spec["serviceAccount"], "serviceAccount": spec["serviceAccountName"],
	})
	spec.make("securityContext")
	for _, c := range containers(spec) {
		c.make("resources")
		c.fill("imagePullPolicy", pullPolicy(c.text("image")))
		c.fill("terminationMessagePath", corev1.TerminationMessagePathDefault)
		c.fill("terminationMessagePolicy", "File")
	}
	for _, volume := range spec.items("volumes") {
		if len(volume) == 1 {
			volume.make("emptyDir")
		}
		for _, source := range []string{"secret", "configMap", "downwardAPI", "projected"} {
			volume.at(source).fill("defaultMode", corev1.SecretVolumeSourceDefaultMode)
		}
		claim := volume.at("ephemeral", "volumeClaimTemplate")
		claim.make("metadata")
		claim.fillAt(specDefaults[claimKind.name], "spec")
	}
}

// pullPolicy is Always for the tag latest, which is also that of an image with neither a tag nor a digest.
func pullPolicy(image string) string {
	name, tag, digest := util.SplitImageName(image)
	unversioned := name != "" && tag+digest == ""
	if tag == "latest" || unversioned {
		return "Always"
	}
	return "IfNotPresent"
}

// defaultPod adds what a template does not get.
func defaultPod(spec tree) {
	for _, c := range containers(spec) {
		c.fillAt(c.at("resources", "limits"), "resources", "requests")
		for _, port := range c.items("ports") {
			if spec["hostNetwork"] == true {
				port.fill("hostPort", port["containerPort"])
			}
		}
	}

	// A pod with limits of its own asks for what its containers do together, or else for those limits.
	var pod corev1.Pod
	limits := spec.at("resources", "limits")
	if len(limits) == 0 || check(encode(spec), &pod.Spec) != nil {
		return
	}
	requests := spec.make("resources", "requests")
	for name, amount := range resourcehelper.AggregateContainerRequests(&pod, resourcehelper.PodResourcesOptions{}) {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory {
			requests.fill(string(name), amount.String())
		}
	}
	requests.fillFrom(limits)
}
