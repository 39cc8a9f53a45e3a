package render

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/kube/snapshot"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

const chartFile = "Chart.yaml"

// assumedVersion is the Kubernetes that charts are told of if nothing names the cluster's. Helm's own default depends on its build.
const assumedVersion = "v1.37.0"

// stableKinds returns what every supported cluster serves and charts ask for. Alone, helm template knows versions but no kind.
func stableKinds() (all []snapshot.Resource) {
	for apiVersion, kinds := range map[string]string{
		"v1":                              "ConfigMap Endpoints LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
		"admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
		"apiextensions.k8s.io/v1":         "CustomResourceDefinition",
		"apiregistration.k8s.io/v1":       "APIService",
		"apps/v1":                         "DaemonSet Deployment ReplicaSet StatefulSet",
		"autoscaling/v2":                  "HorizontalPodAutoscaler",
		"batch/v1":                        "CronJob Job",
		"coordination.k8s.io/v1":          "Lease",
		"discovery.k8s.io/v1":             "EndpointSlice",
		"networking.k8s.io/v1":            "Ingress IngressClass NetworkPolicy",
		"node.k8s.io/v1":                  "RuntimeClass",
		"policy/v1":                       "PodDisruptionBudget",
		"rbac.authorization.k8s.io/v1":    "ClusterRole ClusterRoleBinding Role RoleBinding",
		"scheduling.k8s.io/v1":            "PriorityClass",
		"storage.k8s.io/v1":               "CSIDriver CSIStorageCapacity StorageClass",
	} {
		for kind := range strings.FieldsSeq(kinds) {
			all = append(all, snapshot.Resource{APIVersion: apiVersion, Kind: kind})
		}
	}
	return all
}

// serve tells the charts from now on of more kinds.
func (l *loader) serve(resources []snapshot.Resource) {
	for _, r := range resources {
		l.apiVersions["--api-versions="+r.APIVersion+","+r.APIVersion+"/"+r.Kind] = true
	}
}

// chartMetadata is a Chart.yaml or a Chart.lock.
type chartMetadata struct {
	Name, Type   string
	Dependencies []struct{ Name, Version, Repository string }
}

// release is how a chart is installed.
type release struct {
	// If they are empty, name is the chart's own and namespace that of the options.
	name, namespace string
	// values holds the texts of values files, and flags are further ones for helm.
	values [][]byte
	flags  []string
	// noDefaults leaves out the chart's values.yaml.
	noDefaults bool
}

// addValues takes what came of reading a values file.
func (r *release) addValues(text []byte, err error, optional bool) error {
	if optional && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	r.values = append(r.values, text)
	return err
}

// renderChart runs helm template. The objects are placed in their templates.
func (l *loader) renderChart(ctx context.Context, at location, r release, into *group) error {
	work, err := os.MkdirTemp(l.scratch, "")
	if err != nil {
		return err
	}
	chart, m := filepath.Join(work, "chart"), &mirror{loader: l, scope: at.scope, into: into}
	metadata, err := m.addChart(ctx, at.path, chart)
	if err != nil || metadata.Type == "library" { // it has no objects of its own
		return err
	}
	if _, err := exec.LookPath("helm"); err != nil {
		return errors.New("there is no helm on the PATH to render this chart; install it, or leave the chart out with --exclude")
	}
	if r.noDefaults {
		_ = os.Remove(filepath.Join(chart, "values.yaml")) // it may have none
	}

	// A chart's schema may refer to any URL or file, and helm would fetch it.
	args := slices.Concat([]string{
		"template", "--include-crds", "--skip-schema-validation", "--namespace=" + cmp.Or(r.namespace, l.Namespace, "default"),
		"--kube-version=" + cmp.Or(l.KubeVersion, assumedVersion),
	}, slices.Sorted(maps.Keys(l.apiVersions)), r.flags)
	for i, text := range r.values {
		file := filepath.Join(work, fmt.Sprint("values-", i, ".yaml"))
		if err := os.WriteFile(file, text, 0o600); err != nil {
			return err
		}
		args = append(args, "--values="+file)
	}
	name := cmp.Or(r.name, strings.ToLower(strings.ReplaceAll(metadata.Name, "_", "-")), "release")
	text, err := run(ctx, "helm", append(args, "--", name, chart)...)
	if err != nil {
		return fmt.Errorf("helm template: %s", strings.ReplaceAll(err.Error(), work+"/", ""))
	}

	excluded := map[string]bool{}
	into.ReadRendered(at.shown(at.join(chartFile)), bytes.NewReader(text), func(source string) string {
		_, below, _ := strings.Cut(source, "/") // it starts with the chart's name, not its folder
		if !filepath.IsLocal(below) || !exists(at.join(below)) {
			below = chartFile // as for the templates of a packed subchart
		}
		into.sources = append(into.sources, at.join(below))
		excluded[at.shown(at.join(below))] = at.excludedBelow(at.path, at.join(below))
		return at.shown(at.join(below))
	})
	into.Objects = slices.DeleteFunc(into.Objects, func(o manifest.Object) bool { return excluded[o.File] })
	for i, o := range into.Objects {
		if filepath.Base(o.File) == chartFile { // helm does not name the source of each object in crds/
			into.Objects[i].Place(o.File, 1)
		}
	}
	into.Errors = slices.DeleteFunc(into.Errors, func(err *manifest.Error) bool { return excluded[err.File] })
	return nil
}

// mirror lays a chart out for helm, which follows every link and lets a template print any file that it finds.
// The mirror has a link to each file that is within bounds, and the dependencies that the chart lacks.
type mirror struct {
	*loader
	scope
	into    *group
	entries int
}

// maxChartEntries stops links to folders that multiply each other.
const maxChartEntries = 100_000

func (m *mirror) addChart(ctx context.Context, folder, to string) (chartMetadata, error) {
	m.into.sources = append(m.into.sources, filepath.Join(realPath(folder), chartFile))
	if err := m.add(folder, to); err != nil {
		return chartMetadata{}, err
	}
	read := func(name string) chartMetadata { return firstDocument[chartMetadata](filepath.Join(to, name)) }
	metadata, locked := read(chartFile), read("Chart.lock").Dependencies
	for i, dependency := range append(metadata.Dependencies, read("requirements.yaml").Dependencies...) {
		packed, _ := fs.Glob(os.DirFS(to), "charts/"+dependency.Name+"-[v0-9]*") // a name that is no pattern has none
		if dependency.Repository == "" || packed != nil || exists(filepath.Join(to, "charts", dependency.Name)) {
			continue
		}
		if i < len(locked) && locked[i].Name == dependency.Name {
			dependency.Version = locked[i].Version
		}
		own := filepath.Join(to, "charts", fmt.Sprint("dependency-", i))
		var err error
		if path, isLocal := strings.CutPrefix(dependency.Repository, "file://"); isLocal {
			_, err = m.addChart(ctx, filepath.Join(folder, path), own)
		} else {
			err = m.addRemote(ctx, source{url: dependency.Repository, revision: dependency.Version, path: dependency.Name}, own)
		}
		if err != nil {
			return metadata, err
		}
	}
	return metadata, nil
}

func (m *mirror) addRemote(ctx context.Context, chart source, to string) error {
	at, err := m.open(ctx, m.scope, chart)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.Symlink(at.path, to))
}

func (m *mirror) add(from, to string) error {
	resolved, err := m.resolve(from)
	m.entries++
	switch {
	case err != nil:
		return fileError(m.shown(from), err)
	case m.entries > maxChartEntries:
		return fmt.Errorf("the chart has more than %d files", maxChartEntries)
	case within(realPath(filepath.Dir(from)), resolved):
		return fileError(m.shown(from), errors.New("it leads back to a folder that holds it"))
	case !isFolder(resolved):
		return os.Symlink(resolved, to)
	}
	entries, err := os.ReadDir(resolved)
	err = cmp.Or(err, os.MkdirAll(to, 0o700))
	for _, entry := range entries {
		name := entry.Name()
		if err == nil && name != ".git" && filepath.Join(resolved, name) != m.bounds.Private {
			err = m.add(filepath.Join(from, name), filepath.Join(to, name))
		}
	}
	return err
}
