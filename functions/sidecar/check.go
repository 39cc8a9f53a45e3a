package sidecar

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/admitfn/admitfn/functions/sidecar/internal/podspec"
	"github.com/admitfn/admitfn/shared/admission"
)

// faults collects what is wrong with the settings, each with its path. The checks
// are those rules of the API server that hold in every pod and are easy to break;
// its own validation is not a library that can be imported.
type faults []error

func (f *faults) unless(ok bool, at, format string, args ...any) {
	if !ok {
		*f = append(*f, fmt.Errorf("%s: %s", at, fmt.Sprintf(format, args...)))
	}
}

func (f *faults) required(at, value string) { f.unless(value != "", at, "is required") }

// valid applies one of Kubernetes' own tests for a name that is required.
func (f *faults) valid(at, value string, test func(string) []string) {
	if f.required(at, value); value != "" {
		problems := test(value)
		f.unless(len(problems) == 0, at, "%q is not valid: %s", value, strings.Join(problems, "; "))
	}
}

// oneOf lets the empty value pass, as it stands for the default.
func (f *faults) oneOf(at, value string, allowed ...string) {
	f.unless(value == "" || slices.Contains(allowed, value), at, "%q is not one of %s", value, strings.Join(allowed, ", "))
}

func (f *faults) unique(at, value string, seen map[string]bool) {
	f.unless(value == "" || !seen[value], at, "%q is used twice", value)
	seen[value] = true
}

// choices counts the members that are set in a struct of alternatives.
func choices(union any) (n int) {
	for _, member := range reflect.ValueOf(union).Fields() {
		if member.Kind() == reflect.Pointer && !member.IsNil() {
			n++
		}
	}
	return n
}

func index(at string, i int) string { return fmt.Sprintf("%s[%d]", at, i) }

func (f *faults) template(at, name string, t *typedTemplate) {
	f.unless(name != "" && len(content.IsLabelValue(name)) == 0, at,
		`a template's name is up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`)
	f.unless(len(t.InitContainers)+len(t.Containers)+len(t.Volumes)+len(t.Env)+len(t.VolumeMounts)+len(t.Labels)+len(t.Annotations) > 0,
		at, "the template adds nothing")
	names := map[string]bool{}
	for i := range t.InitContainers {
		f.initContainer(index(at+".initContainers", i), &t.InitContainers[i], names)
	}
	for i := range t.Containers {
		at, c := index(at+".containers", i), &t.Containers[i]
		f.container(at, c, names)
		f.unless(c.RestartPolicy == nil, at+".restartPolicy", "a native sidecar belongs under initContainers")
	}
	volumes, variables := map[string]bool{}, map[string]bool{}
	for i := range t.Volumes {
		f.volume(index(at+".volumes", i), &t.Volumes[i], volumes)
	}
	for i, v := range t.Env {
		f.variable(index(at+".env", i), v)
		f.unique(index(at+".env", i)+".name", v.Name, variables)
	}
	f.mounts(at+".volumeMounts", t.VolumeMounts)
	f.metadata(at, t)
}

func (f *faults) metadata(at string, t *typedTemplate) {
	for _, label := range sortedPairs(t.Labels) {
		at := at + ".labels." + label.key
		if f.valid(at, label.key, content.IsLabelKey); label.value != "" {
			f.valid(at, label.value, content.IsLabelValue)
		}
	}
	for _, annotation := range sortedPairs(t.Annotations) {
		at := at + ".annotations." + annotation.key
		f.valid(at, strings.ToLower(annotation.key), content.IsLabelKey)
		f.unless(!slices.Contains([]string{requestAnnotation, statusAnnotation, admission.ProbeAnnotation}, annotation.key),
			at, "a template may not set this annotation")
	}
}

func (f *faults) volume(at string, v *podspec.Volume, names map[string]bool) {
	f.valid(at+".name", v.Name, content.IsDNS1123Label)
	f.unique(at+".name", v.Name, names)
	// With no source, a volume is an emptyDir.
	f.unless(choices(v.VolumeSource) <= 1, at, "a volume has only one source")
	switch {
	case v.ConfigMap != nil:
		f.required(at+".configMap.name", v.ConfigMap.Name)
		f.files(at+".configMap", v.ConfigMap.DefaultMode, v.ConfigMap.Items)
	case v.Secret != nil:
		f.required(at+".secret.secretName", v.Secret.SecretName)
		f.files(at+".secret", v.Secret.DefaultMode, v.Secret.Items)
	case v.PersistentVolumeClaim != nil:
		f.required(at+".persistentVolumeClaim.claimName", v.PersistentVolumeClaim.ClaimName)
	case v.HostPath != nil:
		f.required(at+".hostPath.path", v.HostPath.Path)
	case v.CSI != nil:
		f.required(at+".csi.driver", v.CSI.Driver)
	case v.NFS != nil:
		f.required(at+".nfs.server", v.NFS.Server)
		f.unless(path.IsAbs(v.NFS.Path), at+".nfs.path", "must be an absolute path")
	case v.Ephemeral != nil:
		f.unless(v.Ephemeral.VolumeClaimTemplate != nil, at+".ephemeral.volumeClaimTemplate", "is required")
	case v.DownwardAPI != nil:
		f.downwardFiles(at+".downwardAPI.items", v.DownwardAPI.Items)
	}
}

func (f *faults) files(at string, mode *int32, files []podspec.KeyToPath) {
	f.unless(mode == nil || (*mode >= 0 && *mode <= 0o777), at+".defaultMode", "must be from 0 to 511, which is 0777 in octal")
	for i, file := range files {
		at := index(at+".items", i)
		f.required(at+".key", file.Key)
		f.required(at+".path", file.Path)
		f.relative(at+".path", file.Path)
	}
}

func (f *faults) downwardFiles(at string, files []podspec.DownwardAPIVolumeFile) {
	for i, file := range files {
		at := index(at, i)
		f.required(at+".path", file.Path)
		f.relative(at+".path", file.Path)
		f.unless((file.FieldRef == nil) != (file.ResourceFieldRef == nil), at, "needs either fieldRef or resourceFieldRef")
		f.fieldRef(at+".fieldRef", file.FieldRef, "metadata.labels", "metadata.annotations")
		if file.ResourceFieldRef != nil {
			f.required(at+".resourceFieldRef.containerName", file.ResourceFieldRef.ContainerName)
		}
	}
}

// fieldRef checks a use of the downward API. more is what it offers in this place alone.
func (f *faults) fieldRef(at string, ref *podspec.ObjectFieldSelector, more ...string) {
	if ref == nil {
		return
	}
	f.oneOf(at+".apiVersion", ref.APIVersion, "v1")
	f.required(at+".fieldPath", ref.FieldPath)
	field, rest, _ := strings.Cut(ref.FieldPath, "['")
	if key, ok := strings.CutSuffix(rest, "']"); ok && (field == "metadata.labels" || field == "metadata.annotations") {
		f.valid(at+".fieldPath", strings.ToLower(key), content.IsLabelKey)
		return
	}
	f.oneOf(at+".fieldPath", ref.FieldPath,
		append([]string{"metadata.name", "metadata.namespace", "metadata.uid", "metadata.labels['KEY']", "metadata.annotations['KEY']"}, more...)...)
}

func (f *faults) relative(at, value string) {
	f.unless(!path.IsAbs(value) && !slices.Contains(strings.Split(value, "/"), ".."), at, `must be a relative path with no ".."`)
}
