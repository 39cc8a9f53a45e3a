package scan_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/admitfn/admitfn/local/internal/cli/bundled"
	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/cluster/scan"
)

// pages is a cluster that answers each request's URL with a body, or a status code.
type pages map[string]string

func (p pages) RoundTrip(req *http.Request) (*http.Response, error) {
	body, ok := p[req.URL.RequestURI()]
	code := http.StatusOK
	if !ok {
		code = http.StatusNotFound
	} else if body == "" {
		code = http.StatusGone
	}
	return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func page(next string, items ...string) string {
	return fmt.Sprintf(`{"metadata":{"continue":%q},"items":[%s]}`, next, strings.Join(items, ","))
}

func TestEveryPageIsReadAndAFailedNamespaceDoesNotEndTheScan(t *testing.T) {
	named := func(name string) string {
		return fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"kubernetes.io/metadata.name":%[1]q}}}`, name)
	}
	pod := func(name, more string) string {
		return `{"metadata":{"namespace":"b","name":"` + name + `"` + more + `},"spec":{"containers":[{"name":"c","resources":{"limits":{"cpu":"1"}}}]}}`
	}
	functions, err := bundled.Catalog().Parse([]byte("gomaxprocs: {mode: audit, exempt: {users: ['*:job-controller']}}"))
	if err != nil {
		t.Fatal(err)
	}
	var progress []string
	report, err := scan.Run(t.Context(), scan.Options{Functions: functions, Traits: bundled.Traits(), Progress: func(text string) { progress = append(progress, text) }, Cluster: api.Client{Transport: pages{
		"/apis":                        `{}`,
		"/api/v1":                      `{"resources":[{"name":"pods","kind":"Pod","namespaced":true,"verbs":["list"]}]}`,
		"/api/v1/namespaces?limit=500": page("2", named("a")),
		"/api/v1/namespaces?continue=2&limit=500":        page("", named("b"), named("kube-system")),
		"/api/v1/pods?limit=500":                         "", // so each namespace is asked by itself
		"/api/v1/namespaces/a/pods?limit=500":            page("2"),
		"/api/v1/namespaces/a/pods?continue=2&limit=500": "",
		"/api/v1/namespaces/kube-system/pods?limit=500":  "",
		"/api/v1/namespaces/b/pods?limit=500":            page("2", pod("first", ""), pod("leaving", `,"deletionTimestamp":"2024-01-01T00:00:00Z"`)),
		"/api/v1/namespaces/b/pods?continue=2&limit=500": page("", pod("last", ""), pod("static", `,"annotations":{"kubernetes.io/config.mirror":"x"}`),
			pod("exempt", `,"ownerReferences":[{"apiVersion":"batch/v1","kind":"Job","name":"j","controller":true}]`)),
	}}})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	if want := "namespace b\n  Pod/first: missed the injection of gomaxprocs\n  Pod/last: missed the injection of gomaxprocs\n\n"; !strings.HasPrefix(text.String(), want) {
		t.Errorf("got\n%s", text.String())
	}
	if want := "Not looked at for gomaxprocs: kube-system (never sent to a function)\n"; !strings.Contains(text.String(), want) ||
		!strings.HasSuffix(text.String(), "4 objects in 1 namespace: 2 missed-injection, incomplete, see the errors\n") {
		t.Errorf("got\n%s", text.String())
	}
	if len(report.Errors) != 1 || !strings.HasPrefix(report.Errors[0].Error(), "namespace a: the list was cut short") {
		t.Errorf("got the errors %v", report.Errors)
	}
	if len(progress) != 3 || progress[1] != "namespace 2 of 3: b" {
		t.Errorf("got the progress %q", progress)
	}
}

// counting is a cluster that counts its requests.
type counting struct {
	pages
	requests atomic.Int64
}

func (c *counting) RoundTrip(req *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.pages.RoundTrip(req)
}

func TestRequestsGrowWithPagesAndNotWithNamespacesOrJobs(t *testing.T) {
	functions, err := bundled.Catalog().Parse([]byte("volumeguard: {}"))
	if err != nil {
		t.Fatal(err)
	}
	requests := map[int]int64{}
	for _, size := range []int{3, 30} {
		// An API server puts "team-N-x" before "team-N", as it sorts them with a slash at the end.
		var namespaces, claims, jobs []string
		for i := range size {
			for _, name := range []string{fmt.Sprintf("team-%02d-x", i), fmt.Sprintf("team-%02d", i)} {
				namespaces = append(namespaces, fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
				claims = append(claims, fmt.Sprintf(`{"metadata":{"namespace":%q,"name":"data"},"spec":{"accessModes":["ReadWriteOncePod"]}}`, name))
				jobs = append(jobs, fmt.Sprintf(`{"metadata":{"namespace":%q,"name":"j"},"spec":{"parallelism":2,`+
					`"template":{"spec":{"volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"data"}}]}}}}`, name))
			}
		}
		slices.Sort(namespaces)
		cluster := &counting{pages: pages{
			"/apis":                        `{"groups":[{"name":"batch","versions":[{"groupVersion":"batch/v1"}],"preferredVersion":{"groupVersion":"batch/v1"}}]}`,
			"/api/v1":                      `{"resources":[]}`,
			"/apis/batch/v1":               `{"resources":[{"name":"jobs","kind":"Job","namespaced":true,"verbs":["list"]}]}`,
			"/api/v1/namespaces?limit=500": page("", namespaces...),
			"/api/v1/persistentvolumeclaims?limit=500":                     page("", claims...),
			"/apis/batch/v1/jobs?limit=500":                                page("2", jobs[:3]...),
			"/apis/batch/v1/jobs?continue=2&limit=500":                     page("", jobs[3:]...),
			"/api/v1/events?fieldSelector=reason%3DFailedCreate&limit=500": page(""),
			"/api/v1/pods?fieldSelector=status.phase%3DPending&limit=500":  page(""),
		}}
		report, err := scan.Run(t.Context(), scan.Options{Functions: functions, Traits: bundled.Traits(), Rules: bundled.ScanRules(), Progress: func(string) {}, Cluster: api.Client{Transport: cluster}})
		if err != nil || report.Errors != nil || len(report.Findings) != len(jobs) {
			t.Fatalf("got %v and %+v", err, report)
		}
		requests[size] = cluster.requests.Load()
	}
	if requests[3] != requests[30] {
		t.Errorf("the requests by size are %v", requests)
	}
}

func TestAPodThatCannotBeToldOfIsAnErrorAndHidesNoOther(t *testing.T) {
	functions, err := bundled.Catalog().Parse([]byte("volumeguard: {}"))
	if err != nil {
		t.Fatal(err)
	}
	const pod = `{"metadata":{"namespace":%q,"name":%q},"spec":{"nodeName":"n","volumes":[{"name":"v","persistentVolumeClaim":{"claimName":%[2]q}}]}}`
	const claim = `{"metadata":{"namespace":%q,"name":"data"}}`
	cluster := pages{
		"/apis": `{}`, "/api/v1": `{"resources":[]}`,
		"/api/v1/namespaces?limit=500":                                page("", `{"metadata":{"name":"a"}}`, `{"metadata":{"name":"b"}}`),
		"/api/v1/persistentvolumeclaims?limit=500":                    page("", fmt.Sprintf(claim, "a"), fmt.Sprintf(claim, "b")),
		"/api/v1/pods?fieldSelector=status.phase%3DPending&limit=500": page("", fmt.Sprintf(pod, "a", "data"), fmt.Sprintf(pod, "a", "gone"), fmt.Sprintf(pod, "b", "data")),
		"/apis/storage.k8s.io/v1/volumeattachments?limit=500":         "",
	}
	report, err := scan.Run(t.Context(), scan.Options{Functions: functions, Traits: bundled.Traits(), Rules: bundled.ScanRules(), Progress: func(string) {}, Cluster: api.Client{Transport: cluster}})
	if err != nil || len(report.Findings) != 1 || !strings.HasSuffix(report.Findings[0].Message, "the claim gone, which does not exist") {
		t.Fatalf("got %v and %+v", err, report)
	}
	if len(report.Errors) != 2 || !strings.HasPrefix(report.Errors[1].Error(), "namespace b, for volumeguard: ") {
		t.Errorf("got the errors %v", report.Errors)
	}
}

func TestAListOfFailuresThatIsCutShortIsAnError(t *testing.T) {
	functions, err := bundled.Catalog().Parse([]byte("volumeguard: {}"))
	if err != nil {
		t.Fatal(err)
	}
	const events = "/api/v1/namespaces/a/events?"
	cluster := pages{"/api/v1": `{"resources":[]}`, "/api/v1/namespaces/a": `{"metadata":{"name":"a"}}`}
	cluster["/apis"] = `{"groups":[{"name":"batch","versions":[{"groupVersion":"batch/v1"}]}]}`
	cluster["/apis/batch/v1"] = `{"resources":[{"name":"jobs","kind":"Job","namespaced":true,"verbs":["list"]}]}`
	cluster["/apis/batch/v1/namespaces/a/jobs?limit=500"] = page("", `{"metadata":{"namespace":"a","name":"j","uid":"j"},"spec":{}}`)
	cluster["/api/v1/namespaces/a/pods?fieldSelector=status.phase%3DPending&limit=500"] = page("")
	cluster[events+"fieldSelector=reason%3DFailedCreate&limit=500"] = page("2", `{"reason":"FailedCreate","involvedObject":{"uid":"another"}}`)
	cluster[events+"continue=2&fieldSelector=reason%3DFailedCreate&limit=500"] = ""
	cluster[events+"fieldSelector=reason%3DSuccessfulCreate&limit=500"] = page("")

	report, err := scan.Run(t.Context(), scan.Options{Functions: functions, Traits: bundled.Traits(), Namespace: "a", Progress: func(string) {}, Cluster: api.Client{Transport: cluster}})
	if err != nil || len(report.Errors) != 1 || !strings.Contains(report.Errors[0].Error(), "refused pods: the list was cut short") {
		t.Errorf("got %v and %+v", err, report)
	}
}

func TestALongListOfHoldersIsGivenOnce(t *testing.T) {
	functions, err := bundled.Catalog().Parse([]byte("volumeguard: {}"))
	if err != nil {
		t.Fatal(err)
	}
	var pods []string
	for i := range 101 {
		pods = append(pods, fmt.Sprintf(`{"metadata":{"namespace":"a","name":"p%03d"},"spec":{"volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"data"}}]}}`, i))
	}
	cluster := pages{
		"/apis": `{}`, "/api/v1": `{"resources":[{"name":"pods","kind":"Pod","namespaced":true,"verbs":["list"]}]}`,
		"/api/v1/namespaces?limit=500":             page("", `{"metadata":{"name":"a"}}`),
		"/api/v1/persistentvolumeclaims?limit=500": page("", `{"metadata":{"namespace":"a","name":"data"},"spec":{"accessModes":["ReadWriteOncePod"]}}`),
		"/api/v1/pods?limit=500":                   page("", pods...),
	}
	report, err := scan.Run(t.Context(), scan.Options{Functions: functions, Traits: bundled.Traits(), Progress: func(string) {}, Cluster: api.Client{Transport: cluster}})
	if err != nil || len(report.Findings) != len(pods) {
		t.Fatalf("got %v and %+v", err, report)
	}
	if first, second := report.Findings[0].Holders["data"], report.Findings[1].Holders["data"]; len(first) != len(pods) || second != nil {
		t.Errorf("got %d holders, and then %d", len(first), len(second))
	}
}
