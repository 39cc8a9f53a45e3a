package review_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/cli"
	"github.com/admitfn/admitfn/local/internal/cli/bundled"
)

// withChart adds a chart of one pod, which is named after the release and whose image shows the values a, b and c.
func withChart(folder string, files map[string]string) map[string]string {
	all := map[string]string{
		folder + "/Chart.yaml": chartFile("shop"), folder + "/values.yaml": "{a: own, b: own, c: own}",
		folder + "/templates/pod.yaml": `{apiVersion: v1, kind: Pod, metadata: {name: "{{ .Release.Name }}"}, spec: {containers: [{name: c, image: "{{ .Values.a }}-{{ .Values.b }}-{{ .Values.c }}"}]}}`,
	}
	maps.Copy(all, files)
	return all
}

// pods reviews the working folder, and returns the exit status, each pod as namespace/name=image, and all missing facts and errors.
func pods(t *testing.T, stdin string, flags ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	status := cli.Run(t.Context(), bundled.Catalog(), append([]string{"review", ".", "-o", "json"}, flags...), strings.NewReader(stdin), &stdout, &stderr)
	var got report
	if err := json.Unmarshal(stdout.Bytes(), &got); err != nil {
		t.Fatal(err, &stderr)
	}
	found := []string{fmt.Sprint(status)}
	for _, r := range got.Results {
		if r.Kind == "Pod" {
			found = append(found, r.Namespace+"/"+r.Name+"="+text(t, r.Object, "/spec/containers/0/image"))
		}
		found = append(found, r.MissingFacts...)
	}
	if status == 2 {
		found = append(found, stderr.String())
	}
	return strings.Join(found, " ")
}

func helmRelease(spec string) string {
	return "---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web, namespace: team}, spec: {" + spec + "}}\n"
}

func application(spec string) string {
	return "---\n{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: web}, spec: {destination: {namespace: team}, " + spec + "}}\n"
}

func TestAChartIsRenderedAsItsDeployToolWould(t *testing.T) {
	const (
		chart    = "chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}"
		fromGit  = chart + "}}"
		settings = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: v, namespace: team}, data: {values.yaml: '{a: map, b: map}', one: path}}"
		source   = "repoURL: 'https://example.com/r.git', path: chart"
		patch    = `[{target: {kind: Pod}, patch: '[{"op":"replace","path":"/metadata/name","value":"patched"}]'}]`
		image    = `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: "%s"}]}}`
	)
	type files = map[string]string
	for name, c := range map[string]struct {
		files              files
		flags, stdin, want string
	}{
		"on its own":    {want: "0 default/shop=own-own-own"},
		"with a name":   {flags: "--release other -n x", want: "0 x/other=own-own-own"},
		"piped values":  {files: withChart("second", nil), flags: "--values -", stdin: "a: piped", want: "0 default/shop=piped-own-own default/shop=piped-own-own"},
		"a HelmRelease": {files: files{"r.yaml": helmRelease(fromGit + ", targetNamespace: x, values: {a: inline}")}, want: "0 x/x-web=inline-own-own"},
		"its valuesFrom": {files: files{"r.yaml": helmRelease(fromGit+", releaseName: r, values: {b: inline, c: inline}, "+
			"valuesFrom: [{kind: ConfigMap, name: v, valuesKey: one, targetPath: c}, {kind: ConfigMap, name: v}, {kind: Secret, name: gone, optional: true}]") + settings}, want: "0 team/r=map-inline-path"},
		"values that are not given": {files: files{"r.yaml": helmRelease(fromGit + ", valuesFrom: [{kind: Secret, name: gone}]")},
			want: "1 admitfn review: the values in Secret/gone are not known; give it by --state, with stand-ins for what is secret team/web=own-own-own"},
		"its valuesFiles":   {files: files{"r.yaml": helmRelease(chart + ", valuesFiles: [prod.yaml]}}"), "prod.yaml": "{a: file, c: file}"}, want: "0 team/web=file--file"},
		"its postRenderers": {files: files{"r.yaml": helmRelease(fromGit + ", postRenderers: [{kustomize: {patches: " + patch + "}}]")}, want: "0 team/patched=own-own-own"},
		"those of its earlier versions": {files: files{"r.yaml": helmRelease(fromGit + ", postRenderers: [{kustomize: {" +
			"patchesStrategicMerge: [{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: c, image: merged}]}}], " +
			"patchesJson6902: [{target: {kind: Pod}, patch: [{op: replace, path: /metadata/name, value: patched}]}]}}]")}, want: "0 team/patched=merged"},
		"an Application's capabilities": {files: files{"a.yaml": application("source: {" + source + ", helm: {kubeVersion: 1.31.0, apiVersions: [acme.io/v1]}}"),
			"chart/templates/pod.yaml": fmt.Sprintf(image, `{{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has "acme.io/v1" }}`)}, want: "0 team/p=31-true"},
		"an Application": {files: files{"chart/prod.yaml": "{a: file, b: file}", "a.yaml": application("source: {" + source +
			", helm: {valueFiles: [prod.yaml, gone.yaml], ignoreMissingValueFiles: true, valuesObject: {b: inline, c: inline}, parameters: [{name: c, value: '$ARGOCD_APP_NAME,2'}]}}")}, want: "0 team/web=file-inline-web,2"},
		"its other source's values": {files: files{"env/prod.yaml": "a: ref", "a.yaml": application("sources: [{repoURL: 'https://example.com/r.git', ref: v}, {" + source +
			", helm: {releaseName: r, valueFiles: [$v/env/prod.yaml]}}]")}, want: "0 team/r=ref-own-own"},
		"values in .git": {files: files{".git/config": "a: token", "a.yaml": application("source: {" + source + ", helm: {valueFiles: [../.git/config]}}")},
			want: "2 admitfn: a.yaml:2: Application web: ../.git/config: it leads into .git, so it is not read\n"},
		"a chart that is the repository": {files: files{".git/config": "token", "Chart.yaml": chartFile("top"), "templates/a.yaml": fmt.Sprintf(image, `i{{ .Files.Get ".git/config" }}`)},
			flags: "--exclude chart", want: "0 default/p=i"},
		"a dependency next door": {files: files{"top/Chart.yaml": chartFile("top") + "dependencies: [{name: shop, version: 1.0.0, repository: 'file://../chart'}]", "top/values.yaml": "shop: {a: top}"},
			want: "0 default/shop=own-own-own default/top=top-own-own"},
		"the kinds that a cluster serves": {files: files{"chart/templates/pod.yaml": fmt.Sprintf(image, `{{ .Capabilities.APIVersions.Has "batch/v1/CronJob" }}-{{ .Capabilities.KubeVersion.Minor }}`)},
			want: "0 default/p=true-37"},
		"and those of this one": {files: files{"chart/templates/pod.yaml": fmt.Sprintf(image, `{{ .Capabilities.APIVersions.Has "cdi.kubevirt.io/v1beta1/DataVolume" }}`)},
			flags: "--kubeconfig " + env.Kubeconfig, want: "0 default/p=true"},
	} {
		t.Run(name, func(t *testing.T) {
			withCharts(t, withChart("chart", c.files))
			if got := pods(t, c.stdin, strings.Fields(c.flags)...); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAnApplicationsNamespaceGetsItsLabels(t *testing.T) {
	withCharts(t, withChart("chart", map[string]string{"a.yaml": application("source: {path: chart}, syncPolicy: {managedNamespaceMetadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}")}))
	if status, stdout, stderr := run(t, "review", "."); status != 1 || !strings.Contains(stdout, "chart/templates/pod.yaml:1: Pod team/web: denied") {
		t.Errorf("got %d, %s%s", status, stdout, stderr)
	}
}

// publish serves the working folder's chart from a chart repository and an OCI registry, and the whole folder by Git.
func publish(t *testing.T, calls *atomic.Int64) (url string) {
	t.Helper()
	folder, err := os.Getwd()
	e2etest.Must(t, err)
	git, err := exec.LookPath("git")
	e2etest.Must(t, err)
	routes := http.NewServeMux()
	routes.Handle("/charts/", http.FileServer(http.Dir(folder)))
	routes.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	routes.Handle("/r.git/", &cgi.Handler{Path: git, Root: "/r.git", Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + folder, "GIT_HTTP_EXPORT_ALL=1"}})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	for _, command := range []string{
		"git init --initial-branch main", "git add .", "git -c user.name=t -c user.email=t@example.com commit -m published", "git tag v1",
		"helm package remote/chart --destination charts", "helm repo index charts",
		"helm push --plain-http charts/shop-1.0.0.tgz oci://" + server.Listener.Addr().String() + "/oci",
	} {
		words := strings.Fields(command)
		if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", command, err, out)
		}
	}
	return server.URL
}

func TestOnlyFetchGetsRemoteChartsAndSources(t *testing.T) {
	withCharts(t, withChart("remote/chart", map[string]string{
		"remote/app/kustomization.yaml": "resources: [a.yaml]", "remote/app/a.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: git}]}}",
	}))
	var calls atomic.Int64
	url := publish(t, &calls)
	fill := strings.NewReplacer("$URL", url, "$OCI", strings.Replace(url, "http", "oci", 1)+"/oci")
	source := func(kind, spec string) string {
		return "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: " + kind + ", metadata: {name: s, namespace: team}, spec: {" + spec + "}}\n"
	}
	from := func(kind, chart string) string {
		return helmRelease("values: {a: set}, chart: {spec: {chart: " + chart + ", version: 1.x, sourceRef: {kind: " + kind + ", name: s}}}")
	}
	const release = "team/web=set-own-own"
	for name, c := range map[string]struct{ file, text, want string }{
		"a HelmRepository":         {"a.yaml", source("HelmRepository", "url: $URL/charts") + from("HelmRepository", "shop"), release},
		"one that is a registry":   {"a.yaml", source("HelmRepository", "url: $OCI, type: oci, insecure: true") + from("HelmRepository", "shop"), release},
		"an OCIRepository":         {"a.yaml", source("OCIRepository", "url: $OCI/shop, insecure: true, ref: {tag: 1.0.0}") + helmRelease("values: {a: set}, chartRef: {kind: OCIRepository, name: s}"), release},
		"a GitRepository":          {"a.yaml", source("GitRepository", "url: $URL/r.git, ref: {tag: v1}") + from("GitRepository", "remote/chart"), release},
		"an Application's chart":   {"a.yaml", application("source: {repoURL: $URL/charts, chart: shop, targetRevision: 1.0.0, helm: {values: 'a: set'}}"), release},
		"an Application's folder":  {"a.yaml", application("source: {repoURL: $URL/r.git, path: remote/app, targetRevision: main}"), "team/p=git"},
		"a chart's dependency":     {"Chart.yaml", chartFile("top") + "dependencies: [{name: shop, version: 1.0.0, repository: $URL/charts}]", "default/top=own-own-own"},
		"a remote base":            {"kustomization.yaml", "resources: ['$URL/r.git//remote/app?ref=v1']", "default/p=git"},
		"a kustomization's charts": {"kustomization.yaml", "helmCharts: [{name: shop, repo: $URL/charts, version: 1.0.0, releaseName: k}]", "default/k=own-own-own"},
	} {
		t.Run(name, func(t *testing.T) {
			inNewFolder(t, map[string]string{c.file: fill.Replace(c.text)})
			before := calls.Load()
			if got := pods(t, ""); !strings.HasPrefix(got, "1 admitfn review: ") || !strings.HasSuffix(got, "pass --fetch") || calls.Load() != before {
				t.Errorf("without it: got %s after %d calls", got, calls.Load()-before)
			}
			if got := pods(t, "", "--fetch"); got != "0 "+c.want {
				t.Errorf("with it: got %s, want %s", got, c.want)
			}
			if left, _ := os.ReadDir("."); slices.ContainsFunc(left, func(e os.DirEntry) bool { return e.Name() != c.file }) {
				t.Errorf("it left %v in the repository", left)
			}
		})
	}

	inNewFolder(t, map[string]string{"a.yaml": fill.Replace(application("source: {repoURL: $URL/charts, chart: shop, targetRevision: 2.0.0}"))})
	if got := pods(t, "", "--fetch"); !strings.HasPrefix(got, "2 admitfn: a.yaml:2: Application web: helm pull") {
		t.Errorf("a version that does not exist: got %s", got)
	}
}
