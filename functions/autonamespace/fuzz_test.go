package autonamespace

import (
	"bytes"
	"strings"
	"testing"

	"github.com/admitfn/admitfn/shared/admission"
)

// fuzzReader delivers each input as it is and inside its platform's envelope, since
// mutations seldom get through base64 and gzip. Nothing may panic, a refused batch
// writes nothing, and no name is created that the settings rule out.
func fuzzReader(f *testing.F, via admission.Delivery, wrap func([]byte) []byte, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Add(wrap(seeds[0]))
	r := newRig(f, "{allow: [team-*, kube-*], deny: [team-b*]}", via)
	f.Fuzz(func(t *testing.T, input []byte) {
		r.t = t
		for _, body := range [][]byte{input, wrap(input)} {
			clear(r.objects)
			r.calls = nil
			r.log.Reset()
			err := r.deliver(body)
			if bytes.Contains(r.log.Bytes(), []byte(`"stack":`)) || (err != nil && len(r.calls) > 0) {
				t.Fatalf("error %v after the calls %q; the log:\n%s", err, r.calls, &r.log)
			}
			for _, name := range r.paths() {
				if !strings.HasPrefix(name, "team-") || strings.HasPrefix(name, "team-b") || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
					t.Fatalf("created %q", name)
				}
			}
		}
	})
}

func FuzzEventList(f *testing.F) {
	var seeds [][]byte
	for _, event := range capturedEvents(f) {
		seeds = append(seeds, []byte(event))
	}
	fuzzReader(f, admission.AuditWebhook, func(event []byte) []byte { return eventList(string(event)) }, seeds...)
}

func FuzzCloudWatchLogs(f *testing.F) {
	events := capturedEvents(f)
	fuzzReader(f, admission.CloudWatchLogs, subscription,
		auditLines(events[0]), auditLines(events[3][:300], events[3]), auditLines(events...), logBatch("CONTROL_MESSAGE", "", "probe"))
}

func FuzzPubSub(f *testing.F) {
	entry := testdata(f, "gke-entry.json")
	fuzzReader(f, admission.PubSub, func(entry []byte) []byte { return published(string(entry)) },
		[]byte(entry), []byte(changed(f, entry, "protoPayload: {response: null}")), []byte(changed(f, entry, "labels: {command.gke.io/dryRun: All}")))
}
