package clonetoken

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

const (
	shortToken = "cdi.kubevirt.io/storage.clone.token"
	// longToken is written by CDI's controller alone, and is bound to the object's UID.
	longToken = "cdi.kubevirt.io/storage.extended.clone.token"
	remint    = "admitfn/remint"

	// maxName is the length of the longest name that an object can have.
	maxName = 253
)

// dataVolume is what we read of a DataVolume of either version.
type dataVolume struct {
	admission.Object
	Spec struct {
		Source    *sources `json:"source"`
		SourceRef struct {
			Kind string `json:"kind"`
			ref
		} `json:"sourceRef"`
	} `json:"spec"`
}

// sources is the choice that DataVolumes and DataSources both offer.
type sources struct {
	PVC        *ref `json:"pvc"`
	Snapshot   *ref `json:"snapshot"`
	DataSource *ref `json:"dataSource"`
}

type ref struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String bounds the names, which the user wrote and nothing has checked yet.
func (r ref) String() string { return fmt.Sprintf("%.*s/%.*s", maxName, r.Namespace, maxName, r.Name) }

// kind is the kind of a source, or the reason why there is none.
type kind string

const (
	claim      kind = "PersistentVolumeClaim"
	snapshot   kind = "VolumeSnapshot"
	dataSource kind = "DataSource"

	noSource   kind = ""
	missing    kind = "a DataSource that does not exist"
	unresolved kind = "a DataSource that names nothing yet"
)

type source struct {
	kind kind
	ref
}

// in gives a source that names no namespace the target's.
func (s source) in(targetNamespace string) source {
	s.Namespace = cmp.Or(s.Namespace, targetNamespace)
	return s
}

func (s *sources) disk() source {
	switch {
	case s.PVC != nil:
		return source{claim, *s.PVC}
	case s.Snapshot != nil:
		return source{snapshot, *s.Snapshot}
	}
	return source{}
}

// asked returns the source as the DataVolume names it. Any spec.source hides sourceRef.
func (dv *dataVolume) asked(targetNamespace string) source {
	var s source
	if dv.Spec.Source != nil {
		s = dv.Spec.Source.disk()
	} else if kind(dv.Spec.SourceRef.Kind) == dataSource {
		s = source{dataSource, dv.Spec.SourceRef.ref}
	}
	return s.in(targetNamespace)
}

// field returns the path of the field in which a DataVolume asks for such a source.
func (s source) field() string {
	switch s.kind {
	case claim:
		return "spec.source.pvc"
	case snapshot:
		return "spec.source.snapshot"
	}
	return "spec.sourceRef"
}

func (dv *dataVolume) target(req *admission.Request) ref {
	return ref{Namespace: cmp.Or(dv.Meta().Namespace, req.Namespace), Name: cmp.Or(dv.Meta().Name, req.Name)}
}

// keepsSource reports whether the request is an UPDATE that leaves the source as it was.
func (dv *dataVolume) keepsSource(req *admission.Request, old *dataVolume) bool {
	namespace := dv.target(req).Namespace
	return req.Operation == admission.Update && dv.asked(namespace) == old.asked(namespace)
}

func (dv *dataVolume) has(annotation string) bool {
	_, ok := dv.Meta().Annotations[annotation]
	return ok
}

// tokenOptional marks a volume that may be filled already, as after a restore. CDI ignores the values.
func (dv *dataVolume) tokenOptional() bool {
	return dv.has("cdi.kubevirt.io/storage.prePopulated") || dv.has("cdi.kubevirt.io/storage.checkStaticVolume")
}

// resolve follows a DataSource to its disk. It does not walk a chain of them:
// CDI's controller does, and leaves the result in the status.
func (n *notary) resolve(ctx context.Context, asked source, targetNamespace string) (source, error) {
	if asked.kind != dataSource {
		return asked, nil
	}
	if !addressable(asked.Namespace) || !addressable(asked.Name) {
		return source{kind: missing}, nil
	}
	var found struct {
		Spec struct {
			Source sources `json:"source"`
		} `json:"spec"`
		Status struct {
			Source sources `json:"source"`
		} `json:"status"`
	}
	err := n.cluster.Get(ctx, kube.Path("cdi.kubevirt.io/v1beta1", "datasources", asked.Namespace, asked.Name), &found)
	if kube.IsStatus(err, http.StatusNotFound) {
		return source{kind: missing}, nil
	} else if err != nil {
		return source{}, fmt.Errorf("look up the DataSource: %w", err)
	}
	disk := found.Spec.Source.disk()
	if found.Spec.Source.DataSource != nil {
		disk = found.Status.Source.disk()
	}
	if disk.kind == noSource {
		return source{kind: unresolved}, nil
	}
	return disk.in(targetNamespace), nil
}

// addressable reports whether an object could have this name. Any other would
// turn a look-up into a list, or lead it to another path.
func addressable(name string) bool {
	odd := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' }
	return name != "" && name[0] != '.' && len(name) <= maxName && !strings.ContainsFunc(name, odd)
}

func noSuchDataSource(asked source) string {
	return fmt.Sprintf("spec.sourceRef: DataSource %s does not exist; create it, or correct the reference", asked.ref)
}
