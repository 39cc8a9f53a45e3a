package volumeguard

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/admitfn/admitfn/shared/admission"
)

// decide turns findings into one answer that reports them all.
func decide(findings []finding) admission.Decision {
	var denials, warnings []string
	var reason rule
	var wait time.Duration
	onlyReserved := true
	for _, f := range findings {
		if !f.denied {
			warnings = append(warnings, f.String())
			continue
		}
		denials, wait = append(denials, f.subject.volumesField()+": "+f.String()), max(wait, f.reservedFor)
		if onlyReserved && f.reservedFor == 0 {
			onlyReserved, reason = false, f.rule
		}
	}
	message := strings.Join(denials, " ")
	switch {
	case len(findings) == 0:
		return admission.Allow("no-conflict")
	case denials == nil:
		return admission.Allow(string(findings[0].rule)).Warn(warnings...)
	case onlyReserved:
		message += fmt.Sprintf(" If that request failed or its object was deleted, retry in %.0f s.", math.Ceil(wait.Seconds()))
		return admission.Deny("reserved", message).WithCode(http.StatusConflict).Warn(warnings...)
	}
	return admission.Deny(string(reason), message).Warn(warnings...)
}

func denied(findings []finding) bool {
	return slices.ContainsFunc(findings, func(f finding) bool { return f.denied })
}

// String gives the claim, its mode, the rival, what would happen and the cure.
func (f finding) String() string {
	modes := strings.Join(f.claim.modes(), ", ")
	if f.rule == claimMissing {
		modes = "not created yet"
	}
	text := fmt.Sprintf("claim %.253q (%s) %s.", f.claim.name, modes, f.problem())
	switch f.excuse {
	case replacement:
		return text + " Allowed because of " + replacesAnnotation + ": remove the old workload so that the new one can start."
	case noWorse:
		text += " Allowed because this update does not make it worse."
	case operatorOwned:
		text += " Allowed because an operator controls " + f.subject.String() + "."
	}
	return text + " To fix it, " + f.cure() + "."
}

func (f finding) problem() string {
	switch f.rule {
	case claimMissing:
		return f.users() + ", which may not work unless it is ReadWriteMany"
	case writesROX:
		return "is mounted for writing by " + f.subject.String() + ", which its driver may refuse"
	case sharedWriter:
		return f.users() + " with a writer among them, which its driver may refuse"
	case multiAttach:
		return f.users() + f.where() + ": a pod on a second node would hang with a Multi-Attach error"
	case softSharing:
		return f.users() + f.where() + ": its storage is not known to refuse a second node, but is declared for one"
	case onePodSharing:
		return f.users() + ": it admits one pod, and a second would stay Pending"
	case takesTurns:
		return f.users() + ": a pod may have to wait until the other has ended"
	case rolloutMayJam:
		return "can stall a rolling update of " + f.subject.String() + ": the old pod waits for the new one, which on another node waits for the disk"
	case rolloutJams:
		return "would stall every rolling update of " + f.subject.String() + ": the old pod waits for the new one, which waits for the claim"
	}
	return "can be wanted by overlapping runs of " + f.subject.String() + ", which would pile up waiting for it"
}

func (f finding) users() string {
	own := f.subject.uses[f.claim.name]
	switch {
	case f.rivals == nil && own[0].EveryNode:
		return "would be shared by the pods of " + f.subject.String()
	case f.rivals == nil:
		return fmt.Sprintf("would be shared by %d pods of %s", own.pods(), f.subject)
	case f.reservedFor > 0:
		return "was just reserved for " + f.rivalNames() + " and would be shared with " + f.subject.String()
	}
	return "is held by " + f.rivalNames() + " and would be shared with " + f.subject.String()
}

func (f finding) rivalNames() string {
	var names []string
	for _, rival := range f.rivals[:min(len(f.rivals), namedRivals)] {
		names = append(names, rival.String())
	}
	if len(f.rivals) > namedRivals {
		names = append(names, "others")
	}
	return strings.Join(names, ", ")
}

func (f finding) where() string {
	if f.placement == apart {
		return ", on different nodes"
	}
	return ", with nothing to keep them on one node"
}

func (f finding) cure() string {
	const affinity = "keep the pods on one node with required pod affinity on " + hostnameLabel
	switch f.rule {
	case claimMissing:
		return "create the claim first, so that it can be checked"
	case writesROX, sharedWriter:
		return "set readOnly: true on every persistentVolumeClaim volume that names it, or use a ReadWriteMany claim"
	case rolloutMayJam, rolloutJams:
		return "set spec.strategy.type to Recreate, or rollingUpdate.maxUnavailable to 1"
	case runsOverlap:
		return "set spec.concurrencyPolicy to Forbid or Replace"
	case takesTurns:
		if f.claim.class() == onePod {
			return "run them one after the other"
		}
		return "run them one after the other, or " + affinity
	}
	cures := []string{"give each workload its own claim"}
	switch {
	case f.rivals == nil && f.subject.kind == daemonSet:
		return "use a generic ephemeral volume or a ReadWriteMany claim, or pin the DaemonSet to one node"
	case f.rivals == nil:
		cures = []string{"run one pod", "give each pod its own claim with a StatefulSet's volumeClaimTemplates"}
	}
	if f.rule != onePodSharing {
		cures = append(cures, affinity)
	}
	text := strings.Join(cures, ", ") + ", or use a ReadWriteMany claim"
	if len(f.rivals) == 1 && f.subject.duration == lasting {
		text += fmt.Sprintf("; for a rename, add the annotation %s: %s or scale the old one to 0", replacesAnnotation, f.rivals[0])
	}
	return text
}

func (w *workload) volumesField() string {
	switch w.kind {
	case pod:
		return "spec.volumes"
	case cronJob:
		return "spec.jobTemplate.spec.template.spec.volumes"
	case tapp:
		return "spec.template or spec.templatePool"
	}
	return "spec.template.spec.volumes"
}

// annotationWarnings points out our annotations where they can have no effect.
func annotationWarnings(o *object, w *workload) (warnings []string) {
	if value, ok := o.Meta().Annotations[skipAnnotation]; ok && !w.skip {
		warnings = append(warnings, fmt.Sprintf(`annotation %s: %.40q means nothing; write "skip" to opt out`, skipAnnotation, value))
	}
	for _, entry := range w.replaces {
		named, name, _ := strings.Cut(entry, "/")
		if _, ok := findKind(func(k kind) bool { return strings.EqualFold(k.name, named) }); !ok || name == "" {
			return append(warnings, fmt.Sprintf("annotation %s: %.80q names no workload; write Kind/name, as in Deployment/web", replacesAnnotation, entry))
		}
	}
	return warnings
}
