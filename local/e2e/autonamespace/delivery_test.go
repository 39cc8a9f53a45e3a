package autonamespace_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/local/internal/sandbox"
	"github.com/admitfn/admitfn/shared/kube"
)

// maxBatch is the stated limit on an unpacked batch.
const maxBatch = 8 << 20

// sample returns the function's test data, moved to another namespace and age.
func sample(t *testing.T, file, namespace string, age time.Duration) string {
	text, err := os.ReadFile(filepath.Join(e2etest.Root(), "functions", function, "testdata", file))
	e2etest.Must(t, err)
	return strings.NewReplacer("team-a", namespace, "2026-12-25T04:02:37.368633Z", time.Now().Add(-age).UTC().Format(time.RFC3339)).Replace(string(text))
}

// refusal returns the audit event of alice's create in a missing namespace.
func refusal(t *testing.T, namespace string, age time.Duration) string {
	event, _, _ := strings.Cut(sample(t, "audit-events.jsonl", namespace, age), "\n")
	return event
}

func eventList(events ...string) string {
	return `{"apiVersion":"audit.k8s.io/v1","kind":"EventList","items":[` + strings.Join(events, ",") + "]}"
}

// post sends JSON to a function's process. headers are pairs of name and value.
func post(t *testing.T, f *sandbox.Function, url, body string, headers ...string) (int, string) {
	t.Helper()
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	resp, err := f.Front.RoundTrip(r)
	e2etest.Must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	e2etest.Must(t, err)
	return resp.StatusCode, string(text)
}

func postEvents(t *testing.T, f *sandbox.Function, events ...string) {
	t.Helper()
	if code, text := post(t, f, f.URL("audit"), eventList(events...)); code != http.StatusOK {
		t.Fatalf("the audit route answered %d %s", code, text)
	}
}

func logBatch(messageType string, lines ...string) string {
	items := make([]string, len(lines))
	for i, line := range lines {
		quoted, _ := json.Marshal(line)
		items[i] = `{"message":` + string(quoted) + "}"
	}
	return `{"messageType":"` + messageType + `","logGroup":"/aws/eks/main/cluster","logStream":"kube-apiserver-audit-0123","logEvents":[` + strings.Join(items, ",") + "]}"
}

// subscriptionEvent is what CloudWatch Logs invokes a function with.
func subscriptionEvent(batch string) string {
	var event strings.Builder
	event.WriteString(`{"awslogs":{"data":"`)
	encoded := base64.NewEncoder(base64.StdEncoding, &event)
	packed, _ := gzip.NewWriterLevel(encoded, gzip.BestSpeed)
	_, _ = io.WriteString(packed, batch) // it is all in memory
	_, _ = packed.Close(), encoded.Close()
	return event.String() + `"}}`
}

// cloudEvent sends a log entry as Eventarc does, and returns the status.
func cloudEvent(t *testing.T, f *sandbox.Function, url, entry string) int {
	t.Helper()
	body := fmt.Sprintf(`{"message":{"data":%q,"messageId":"1"},"subscription":"projects/example/subscriptions/audit"}`, base64.StdEncoding.EncodeToString([]byte(entry)))
	code, _ := post(t, f, url, body, "Ce-Specversion", "1.0", "Ce-Id", "1", "Ce-Type", "google.cloud.pubsub.topic.v1.messagePublished",
		"Ce-Source", "//pubsub.googleapis.com/projects/example/topics/audit")
	return code
}

// startOnEKS runs the Lambda binary against a relay that takes EKS tokens, as EKS
// would, unless it is down.
func startOnEKS(t *testing.T, down *atomic.Bool, variables ...string) *e2etest.Lambda {
	url := relay(t, env, func(r *http.Request) bool {
		return strings.HasPrefix(r.Header.Get("Authorization"), "Bearer k8s-aws-v1.") && !down.Load()
	})
	cluster := fmt.Sprintf(`{"type":"eks","name":"main","endpoint":%q,"ca":%q}`, url, base64.StdEncoding.EncodeToString(env.Certificate.PEM))
	return e2etest.StartLambda(t, function, append(variables, "ADMITFN_CLUSTER="+cluster, "ADMITFN_CONFIG="+string(env.Function(function).Settings))...)
}

// invoke checks that a Lambda event succeeds, or fails with want in its error.
func invoke(t *testing.T, lambda *e2etest.Lambda, event, want string) {
	t.Helper()
	out, err := lambda.Invoke(t.Context(), []byte(event))
	e2etest.Must(t, err)
	if failed := bytes.Contains(out, []byte("errorMessage")); failed != (want != "") || !bytes.Contains(out, []byte(want)) || (!failed && string(out) != "null") {
		t.Errorf("the result is %s, want the failure %q", out, want)
	}
}

// another runs a second deployment of the function, with further variables.
func another(t *testing.T, variables map[string]string) *sandbox.Function {
	f := *env.Function(function)
	front, err := sandbox.NewFront(env.Certificate)
	e2etest.Must(t, err)
	t.Cleanup(front.Close)
	f.Front, f.Processes, f.Env, f.Log = front, nil, variables, filepath.Join(t.TempDir(), "function.log")
	e2etest.Must(t, f.Run(context.Background(), 1))
	t.Cleanup(f.Processes[0].Stop)
	return &f
}

func wantMissing(t *testing.T, name string) {
	t.Helper()
	if _, err := namespace(t, env, name); !kube.IsStatus(err, http.StatusNotFound) {
		t.Errorf("%s: error = %v, want that it does not exist", name, err)
	}
}

func TestEKSBatchUnderTheLambdaEmulator(t *testing.T) {
	var down atomic.Bool
	lambda := startOnEKS(t, &down, "ADMITFN_DELIVERY=cloudwatch")
	cut := refusal(t, "team-eks-cut", 0)
	batch := subscriptionEvent(logBatch("DATA_MESSAGE", cut[:len(cut)-20], refusal(t, "team-eks-old", time.Hour), refusal(t, "team-eks", 0)))

	down.Store(true)
	invoke(t, lambda, batch, "events failed")
	down.Store(false)
	invoke(t, lambda, batch, "")
	e2etest.Must(t, provisioned(t, env, "team-eks", "alice"))

	before := do(t, env.Admin, http.MethodGet, kube.NamespacePath("team-eks"), "", "").Body
	invoke(t, lambda, batch, "")
	if after := do(t, env.Admin, http.MethodGet, kube.NamespacePath("team-eks"), "", "").Body; !bytes.Equal(before, after) {
		t.Errorf("a repeated delivery changed\n%s\nto %s", before, after)
	}

	invoke(t, lambda, subscriptionEvent(logBatch("CONTROL_MESSAGE", refusal(t, "team-eks-control", 0))), "")
	invoke(t, lambda, subscriptionEvent(logBatch("DATA_MESSAGE", refusal(t, "team-eks-huge", 0), strings.Repeat("x", maxBatch))), "over 8 MiB when unpacked")
	for _, name := range []string{"team-eks-cut", "team-eks-old", "team-eks-control", "team-eks-huge"} {
		wantMissing(t, name)
	}
}

func TestGKEEntryUnderFunctionsFramework(t *testing.T) {
	f := another(t, map[string]string{"ADMITFN_DELIVERY": "pubsub"})
	entry := sample(t, "gke-entry.json", "team-gke", 0)
	for _, data := range []string{entry[:len(entry)/2], sample(t, "gke-entry.json", "team-gke", time.Hour), entry, entry} {
		if code := cloudEvent(t, f, f.Front.URL, data); code != http.StatusOK {
			t.Errorf("status = %d for %s", code, data)
		}
	}
	e2etest.Must(t, provisioned(t, env, "team-gke", "alice@example.com"))
	if got := strings.Join(reasons(t, f, "team-gke"), " "); got != "too-old created exists" {
		t.Errorf("reasons = %q", got)
	}

	f.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	e2etest.Must(t, os.WriteFile(f.Kubeconfig, env.KubeconfigFor(f.User(), relay(t, env, func(*http.Request) bool { return false })), 0o600))
	e2etest.Must(t, f.Run(context.Background(), 1))
	defer f.Processes[0].Stop()
	if code := cloudEvent(t, f, f.Front.URL, entry); code != http.StatusInternalServerError {
		t.Errorf("with the cluster refusing, status = %d; want 500, so that Pub/Sub retries", code)
	}
}

func TestPlatformFormsCannotComeThroughAURL(t *testing.T) {
	const name = "team-forged"
	f := env.Function(function)
	batch, entry := subscriptionEvent(logBatch("DATA_MESSAGE", refusal(t, name, 0))), sample(t, "gke-entry.json", name, 0)
	callers, err := f.Callers()
	e2etest.Must(t, err)
	subscribed := startOnEKS(t, new(atomic.Bool), "ADMITFN_DELIVERY=cloudwatch", "ADMITFN_CALLERS="+callers)
	public := startOnEKS(t, new(atomic.Bool), "ADMITFN_CALLERS="+callers)
	throughURL := func(lambda *e2etest.Lambda, url, body string) int {
		r, w := httptest.NewRequest(http.MethodPost, url, strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("Content-Type", "application/json")
		lambda.ServeHTTP(w, r)
		return w.Code
	}
	for url, want := range map[string]int{f.Front.URL + "/": http.StatusNotFound, f.Front.URL + "/audit": http.StatusUnauthorized, f.URL("audit"): http.StatusBadRequest} {
		if lambda, framework := throughURL(public, url, batch), cloudEvent(t, f, url, entry); lambda != want || framework != want {
			t.Errorf("Lambda answered %d and functions-framework %d, want %d", lambda, framework, want)
		}
		for _, body := range []string{batch, eventList(refusal(t, name, 0))} {
			if code := throughURL(subscribed, url, body); code != http.StatusNotFound {
				t.Errorf("a subscribed function's URL answered %d, want 404", code)
			}
		}
	}
	invoke(t, public, batch, "not set up for cloudwatch delivery")
	wantMissing(t, name)
}
