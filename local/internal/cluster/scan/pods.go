package scan

import (
	"context"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitfn/admitfn/local/internal/catalog"
	"github.com/admitfn/admitfn/local/internal/cluster/registration"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

// workload has the fields that show whether a controller gets its pods.
type workload struct {
	admission.Object
	Spec struct {
		Replicas int  `json:"replicas"`
		Suspend  bool `json:"suspend"`
	} `json:"spec"`
	Status struct {
		Replicas   int                `json:"replicas"`
		Desired    int                `json:"desiredNumberScheduled"`
		Scheduled  int                `json:"currentNumberScheduled"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

var ourWebhook = regexp.MustCompile(`webhook "[^".]+\.([^".]+)\.admitfn"`)

// judgePods finds a workload whose next pod a function would deny, or whose controller reports a
// refusal. Only the second shows a function that is down under Fail, or Pod Security refusing an injected container.
func (s *scanner) judgePods(ctx context.Context, f Finding, object simulate.Stored) {
	f.Problem = podsRefused
	if i := slices.IndexFunc(object.PodAnswers, func(a simulate.Answer) bool { return a.Denied }); i >= 0 {
		f.Function, f.Message = object.PodAnswers[i].Function, object.PodAnswers[i].Message
		if catalog.Lookup(s.judging, f.Function).Config.Mode(f.Namespace) != config.Enforce {
			f.Says = "under enforce, its pods would be refused by FUNCTION"
		}
	} else {
		message := s.reportedRefusal(ctx, object)
		if message == "" {
			return
		}
		f.Says, f.Message = "its pods are refused", registration.Webhooks{}.Redact(message) // under Fail it quotes a webhook's URL
		if named := ourWebhook.FindStringSubmatch(message); named != nil {
			f.Function, f.Problem = named[1], podsRefused
		}
	}
	s.report.Findings = append(s.report.Findings, f)
}

// reportedRefusal returns the controller's own words if its last attempt to create a pod failed.
func (s *scanner) reportedRefusal(ctx context.Context, object simulate.Stored) string {
	var w workload
	_ = json.Unmarshal(object.Object, &w) // a custom kind may have other types under these names
	for _, c := range w.Status.Conditions {
		if c.Type == "ReplicaFailure" && c.Status == "True" && c.Reason == "FailedCreate" {
			return c.Message
		}
	}
	// These kinds have no such condition, only events, which outlast the fault.
	mayLackPods := map[string]bool{
		"StatefulSet": w.Status.Replicas < w.Spec.Replicas,
		"DaemonSet":   w.Status.Scheduled < w.Status.Desired,
		"Job":         !w.Spec.Suspend,
	}
	if !mayLackPods[object.Resource.Kind] {
		return ""
	}
	if s.failures == nil {
		s.readFailures(ctx, w.Meta().Namespace)
	}
	return s.failures[types.UID(w.Meta().UID)].Message
}

// readFailures sets s.failures. Successes are many, so they are read only after a failure.
func (s *scanner) readFailures(ctx context.Context, namespace string) {
	s.failures = map[types.UID]corev1.Event{}
	events := kube.Path("v1", "events", namespace, "") + "?fieldSelector=reason%3D"
	note := func(e *corev1.Event) error {
		if e.Reason != "FailedCreate" {
			e.Message = ""
		}
		if last := s.failures[e.InvolvedObject.UID]; !e.LastTimestamp.Before(&last.LastTimestamp) {
			s.failures[e.InvolvedObject.UID] = *e
		}
		return nil
	}
	err := kube.List(ctx, s.Cluster.Kube(), events+"FailedCreate", note)
	if err == nil && len(s.failures) > 0 {
		err = kube.List(ctx, s.Cluster.Kube(), events+"SuccessfulCreate", note)
	}
	s.fail("namespace "+namespace+": list the events, which tell of refused pods", err)
}
