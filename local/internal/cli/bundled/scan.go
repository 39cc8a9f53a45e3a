package bundled

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitfn/admitfn/local/internal/cluster/scan"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

const remint = `To repair a clone, someone who may read its source runs "kubectl annotate datavolume NAME admitfn/remint=now".`

var (
	noToken     = scan.Problem{ID: "no-token", Says: "has no clone token", Cure: remint}
	lapsedToken = scan.Problem{ID: "lapsed-token", Says: "its clone token lapsed before CDI took it", Cure: remint}
	halfMade    = scan.Problem{
		ID: "half-made", Says: "is half-made, so it may lack its quota or network policy",
		Cure: "The next attempt to create a workload in a half-made namespace finishes it. If not, the log of autonamespace says why.",
	}
	notPinned = scan.Problem{
		ID: "not-pinned", Says: "has an image that FUNCTION did not pin or mirror",
		Cure: `To pin the images of a pod, replace it ("kubectl rollout restart").`,
	}
	stuckOnClaim = scan.Problem{
		ID: "stuck-on-claim", Says: "has a pod that is stuck on its claim",
		Cure: "A pod that waits for an attached volume starts once the pods on the other node are gone.",
	}
)

// ScanRules returns what scan must know, by function.
func ScanRules() map[string]scan.Rule {
	return map[string]scan.Rule{
		"autonamespace": {OnlySearches: true, Search: findHalfMade}, // a stored object has its namespace already
		"clonetoken":    {Problem: func(s simulate.Stored, a simulate.Answer) scan.Problem { return cloneProblem(s, a, time.Now()) }},
		"gomaxprocs": {Notes: map[string]string{
			"env-from": "gomaxprocs skips a container with envFrom unless its pod is annotated gomaxprocs-injector/inject: enabled. It skipped some in",
		}},
		"images":      {Missed: notPinned},
		"volumeguard": {Ignores: []string{"persistentvolumeclaims", "horizontalpodautoscalers"}, Search: (&stuckPods{}).search},
	}
}

func findHalfMade(_ context.Context, _ *kube.Client, ns *admission.Meta) ([]scan.Finding, error) {
	_, finished := ns.Annotations["admitfn/provisioned"]
	ours := ns.Labels["app.kubernetes.io/managed-by"] == "admitfn"
	if !ours || finished || ns.DeletionTimestamp != "" {
		return nil, nil
	}
	return []scan.Finding{{Kind: "Namespace", Name: ns.Name, Problem: halfMade}}, nil
}

func cloneProblem(s simulate.Stored, a simulate.Answer, now time.Time) scan.Problem {
	const cdi = "cdi.kubevirt.io/storage."
	isClone := a.Denied || slices.Contains([]string{wouldMint, wouldMark, "datasource-unresolved"}, a.Reason)
	needsNoToken := slices.ContainsFunc([]string{"extended.clone.token", "prePopulated", "checkStaticVolume"}, func(key string) bool {
		_, ok := s.Annotations[cdi+key]
		return ok
	})
	switch token, hasToken := s.Annotations[cdi+"clone.token"]; {
	case a.Route != "mint" || !isClone || needsNoToken:
	case hasToken && hasLapsed(token, now) && !isCopying(s):
		return lapsedToken
	case !hasToken && !justMarked(s.Annotations["admitfn/clone-marker"], now):
		return noToken
	}
	return scan.Problem{}
}

// hasLapsed checks no signature. It is false for a clone within one namespace, whose token CDI never looks at.
func hasLapsed(token string, now time.Time) bool {
	const leeway = 10 * time.Second // what CDI's controller allows
	var claims struct {
		jwt.RegisteredClaims
		Namespace string `json:"namespace"`
		Params    struct {
			TargetNamespace string `json:"targetNamespace"`
		} `json:"params"`
	}
	_, _, err := jwt.NewParser().ParseUnverified(token, &claims)
	sameNamespace := claims.Namespace != "" && claims.Namespace == claims.Params.TargetNamespace
	expired := claims.ExpiresAt != nil && now.After(claims.ExpiresAt.Add(leeway))
	return err == nil && expired && !sameNamespace
}

// isCopying covers CDI before v1.57, which leaves no long token on a DataVolume whose short one it has accepted.
func isCopying(s simulate.Stored) bool {
	var dv struct {
		Status struct {
			Phase string `json:"phase"`
		} `json:"status"`
	}
	return json.Unmarshal(s.Object, &dv) == nil && strings.HasSuffix(dv.Status.Phase, "InProgress")
}

// justMarked gives CDI's controller a minute to come for the token under trust: cluster. A marker starts with its time.
func justMarked(marker string, now time.Time) bool {
	word, _, _ := strings.Cut(marker, " ")
	written, err := time.Parse(time.RFC3339, word)
	return err == nil && now.Sub(written).Abs() < time.Minute
}

// stuckPods finds the pods that wait for a claim at this moment. It goes by the scheduler's
// condition and the VolumeAttachments, since a Multi-Attach event is gone within the hour.
type stuckPods struct {
	// attachedTo has the nodes of each volume. It is read once, when a pod first needs it.
	attachedTo map[string][]string
	unread     error
}

// search reports the first stuck pod of each workload. It goes on after one that it cannot tell of.
func (s *stuckPods) search(ctx context.Context, client *kube.Client, ns *admission.Meta) (findings []scan.Finding, err error) {
	named := map[string]bool{}
	var unknown error
	err = kube.List(ctx, client, kube.Path("v1", "pods", ns.Name, "")+"?fieldSelector=status.phase%3DPending", func(pod *corev1.Pod) error {
		why, err := s.waitsFor(ctx, client, pod)
		unknown = cmp.Or(unknown, err)
		kind, name := workloadOf(pod)
		if why != "" && !named[kind+"/"+name] {
			named[kind+"/"+name] = true
			findings = append(findings, scan.Finding{Kind: kind, Name: name, Problem: stuckOnClaim, Message: "Pod/" + pod.Name + " " + why})
		}
		return nil
	})
	return findings, cmp.Or(err, unknown)
}

// aboutAClaim matches what the scheduler says of a claim that is missing, unbound, ReadWriteOncePod or on another node.
var aboutAClaim = regexp.MustCompile(`(?i)persistentvolume|volume node affinity`)

func (s *stuckPods) waitsFor(ctx context.Context, client *kube.Client, pod *corev1.Pod) (string, error) {
	for _, c := range pod.Status.Conditions {
		if c.Reason == corev1.PodReasonUnschedulable && aboutAClaim.MatchString(c.Message) {
			reasons, _, _ := strings.Cut(c.Message, " preemption:")
			return "cannot be scheduled: " + reasons, nil
		}
	}
	if pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
		return "", nil
	}
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		claim := v.PersistentVolumeClaim.ClaimName
		nodes, err := s.nodesOf(ctx, client, pod.Namespace, claim)
		if kube.IsStatus(err, http.StatusNotFound) {
			return fmt.Sprintf("waits on %s for the claim %s, which does not exist", pod.Spec.NodeName, claim), nil
		}
		if err != nil {
			return "", err
		}
		if nodes != nil && !slices.Contains(nodes, pod.Spec.NodeName) {
			return fmt.Sprintf("waits on %s for the claim %s, which is attached to %s", pod.Spec.NodeName, claim, nodes[0]), nil
		}
	}
	return "", nil
}

// nodesOf returns where a claim is attached, or nil if it may be attached to more nodes.
func (s *stuckPods) nodesOf(ctx context.Context, client *kube.Client, namespace, name string) ([]string, error) {
	var claim corev1.PersistentVolumeClaim
	err := client.Get(ctx, kube.Path("v1", "persistentvolumeclaims", namespace, name), &claim)
	modes := claim.Status.AccessModes
	manyNodes := slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
	if err != nil || manyNodes {
		return nil, err
	}
	if s.attachedTo == nil {
		s.attachedTo = map[string][]string{}
		s.unread = kube.List(ctx, client, "/apis/storage.k8s.io/v1/volumeattachments", func(a *storagev1.VolumeAttachment) error {
			if volume := a.Spec.Source.PersistentVolumeName; volume != nil {
				s.attachedTo[*volume] = append(s.attachedTo[*volume], a.Spec.NodeName)
			}
			return nil
		})
	}
	return s.attachedTo[claim.Spec.VolumeName], s.unread
}

// workloadOf returns a pod's controller, or else the pod. A ReplicaSet has its owner's name and the pod's hash.
func workloadOf(pod *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return "Pod", pod.Name
	}
	for kind, hash := range map[string]string{"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"} {
		if name, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[hash]); found {
			return kind, name
		}
	}
	return owner.Kind, owner.Name
}
