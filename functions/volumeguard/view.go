package volumeguard

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// kind is a kind of workload that is guarded.
type kind struct {
	name, apiVersion, resource string
	// scalable kinds have spec.replicas and a scale subresource.
	scalable bool
}

const (
	cronJob               = "CronJob"
	daemonSet             = "DaemonSet"
	deployment            = "Deployment"
	job                   = "Job"
	pod                   = "Pod"
	replicaSet            = "ReplicaSet"
	replicationController = "ReplicationController"
	statefulSet           = "StatefulSet"
	tapp                  = "TApp"
)

var kinds = []kind{
	{deployment, "apps/v1", "deployments", true},
	{statefulSet, "apps/v1", "statefulsets", true},
	{daemonSet, "apps/v1", "daemonsets", false},
	{tapp, "tkestack.io/v1", "tapps", true},
	{replicationController, "v1", "replicationcontrollers", true},
	{replicaSet, "apps/v1", "replicasets", true},
	{cronJob, "batch/v1", "cronjobs", false},
	{job, "batch/v1", "jobs", false},
	{pod, "v1", "pods", false},
}

func findKind(match func(kind) bool) (kind, bool) {
	if i := slices.IndexFunc(kinds, match); i >= 0 {
		return kinds[i], true
	}
	return kind{}, false
}

// kindOf finds the kind that a reference names. The group matters: other
// projects have kinds called StatefulSet and Job too.
func kindOf(apiVersion, name string) (kind, bool) {
	return findKind(func(k kind) bool { return k.name == name && apiGroup(k.apiVersion) == apiGroup(apiVersion) })
}

func apiGroup(apiVersion string) string {
	return apiVersion[:max(strings.IndexByte(apiVersion, '/'), 0)]
}

// object is the view of every kind that the route is called for. No two of them
// give one key different types, except the selector.
type object struct {
	admission.Object
	Spec   objectSpec `json:"spec"`
	Status struct {
		Phase      string `json:"phase"`
		Conditions []struct {
			Type   string `json:"type"`
			Status string `json:"status"`
		} `json:"conditions"`
	} `json:"status"`
}

type objectSpec struct {
	podSpec

	Replicas *int32         `json:"replicas"`
	Selector jsontext.Value `json:"selector"`
	Template *template      `json:"template"`
	Strategy strategy       `json:"strategy"`

	// StatefulSet
	VolumeClaimTemplates []admission.Object `json:"volumeClaimTemplates"`
	Ordinals             struct {
		Start int `json:"start"`
	} `json:"ordinals"`

	// Job and CronJob
	Parallelism       *int32 `json:"parallelism"`
	Completions       *int32 `json:"completions"`
	Suspend           bool   `json:"suspend"`
	ConcurrencyPolicy string `json:"concurrencyPolicy"`
	JobTemplate       struct {
		Spec *objectSpec `json:"spec"`
	} `json:"jobTemplate"`

	// TApp
	TemplatePool map[string]*template `json:"templatePool"`
	Templates    map[string]string    `json:"templates"`

	// HorizontalPodAutoscaler
	MaxReplicas    int32 `json:"maxReplicas"`
	ScaleTargetRef struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Name       string `json:"name"`
	} `json:"scaleTargetRef"`

	// PersistentVolumeClaim
	AccessModes      []string `json:"accessModes"`
	VolumeName       string   `json:"volumeName"`
	StorageClassName *string  `json:"storageClassName"`
}

type strategy struct {
	Type          string `json:"type"`
	RollingUpdate struct {
		MaxSurge       jsontext.Value `json:"maxSurge"`
		MaxUnavailable jsontext.Value `json:"maxUnavailable"`
	} `json:"rollingUpdate"`
}

type template struct {
	Metadata struct {
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec podSpec `json:"spec"`
}

type podSpec struct {
	Volumes []struct {
		Name  string `json:"name"`
		Claim *struct {
			Name     string `json:"claimName"`
			ReadOnly bool   `json:"readOnly"`
		} `json:"persistentVolumeClaim"`
		Ephemeral *struct{} `json:"ephemeral"`
	} `json:"volumes"`
	RestartPolicy string            `json:"restartPolicy"`
	NodeName      string            `json:"nodeName"`
	NodeSelector  map[string]string `json:"nodeSelector"`
	// Only what is required proves anything, so what is preferred is not read.
	Affinity struct {
		Node struct {
			Required nodeSelector `json:"requiredDuringSchedulingIgnoredDuringExecution"`
		} `json:"nodeAffinity"`
		Pod     podAffinity `json:"podAffinity"`
		PodAnti podAffinity `json:"podAntiAffinity"`
	} `json:"affinity"`
}

type nodeSelector struct {
	Terms []struct {
		MatchExpressions []config.Requirement `json:"matchExpressions"`
		MatchFields      []config.Requirement `json:"matchFields"`
	} `json:"nodeSelectorTerms"`
}

type podAffinity struct {
	Required []affinityTerm `json:"requiredDuringSchedulingIgnoredDuringExecution"`
}

type affinityTerm struct {
	TopologyKey       string    `json:"topologyKey"`
	LabelSelector     *selector `json:"labelSelector"`
	MatchLabelKeys    []string  `json:"matchLabelKeys"`
	MismatchLabelKeys []string  `json:"mismatchLabelKeys"`
	Namespaces        []string  `json:"namespaces"`
	NamespaceSelector *selector `json:"namespaceSelector"`
}
