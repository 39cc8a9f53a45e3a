package autonamespace

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/admitfn/admitfn/shared/admission"
)

// screen returns the reason why a request may not create its namespace under
// either trigger, or "" if it may.
func (s *settings) screen(req *admission.Request) string {
	switch {
	case req.SubResource != "" || isEvent(req.Resource):
		return "not-handled"
	case len(validation.IsDNS1123Label(req.Namespace)) > 0:
		return "invalid-name"
	case s.Deny.Match(req.Namespace):
		return "denied-name"
	case !s.Allow.Match(req.Namespace):
		return "not-allowed-name"
	case isSystem(req.User.Username):
		return "system-user"
	}
	return ""
}

// isEvent is true of the reports that are still sent about a namespace's objects after it has gone.
func isEvent(r admission.Resource) bool {
	return r.Resource == "events" && (r.Group == "" || r.Group == "events.k8s.io")
}

// isSystem recognises the control plane and the nodes, which may go on writing to a
// namespace that was just deleted. It goes by the name alone, as GKE logs no groups.
func isSystem(user string) bool {
	if account, ok := strings.CutPrefix(user, "system:serviceaccount:"); ok {
		return strings.HasPrefix(account, "kube-system:")
	}
	// system:admin is the person at the keyboard on k3s and OpenShift.
	return (strings.HasPrefix(user, "system:") && user != "system:admin") || strings.HasPrefix(user, "eks:") ||
		strings.HasSuffix(user, "@container-engine-robot.iam.gserviceaccount.com")
}
