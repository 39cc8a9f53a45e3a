package gomaxprocs

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

// benchmark times the whole path of a request but for the socket, with logging on.
func benchmark(b *testing.B, body []byte) {
	server, err := admission.NewServer(Function(), admission.Options{NoAuth: true, Log: slog.NewJSONHandler(io.Discard, nil)})
	if err != nil {
		b.Fatal(err)
	}
	r := httptest.NewRequest(http.MethodPost, "/?timeout=10s", nil)
	r.RemoteAddr = "127.0.0.1:1"
	r.Header.Set("Content-Type", "application/json")
	b.ReportAllocs()
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		w := httptest.NewRecorder()
		if server.ServeHTTP(w, r); !bytes.Contains(w.Body.Bytes(), []byte(`"JSONPatch"`)) {
			b.Fatalf("no patch in %d %.200s", w.Code, w.Body)
		}
	}
}

func BenchmarkPodReview(b *testing.B) {
	body, err := os.ReadFile("testdata/pod-review.json")
	if err != nil {
		b.Fatal(err)
	}
	benchmark(b, body)
}

func BenchmarkGrowth(b *testing.B) {
	const container = `{"name":"c","resources":{"limits":{"cpu":"2"}},"env":[%s{"name":"A","value":"%s"}]}`
	for _, n := range []int{50, 500, 5000} {
		for name, containers := range map[string]string{
			"containers": strings.Repeat(fmt.Sprintf(container, "", "")+",", n-1) + fmt.Sprintf(container, "", ""),
			"variables":  fmt.Sprintf(container, strings.Repeat(`{"name":"B","value":"b"},`, n), ""),
			"kilobytes":  fmt.Sprintf(container, "", strings.Repeat("x", n<<10)),
		} {
			b.Run(fmt.Sprintf("%s=%d", name, n), func(b *testing.B) {
				benchmark(b, admissiontest.Body(b, podRequest(), []byte(`{"spec":{"containers":[`+containers+`]}}`), nil))
			})
		}
	}
}
