package awslambda

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
)

// metrics tells CloudWatch which members of a decision's line to count. Every
// distinct value of a dimension is billed, so neither namespace nor user is one.
const metrics = `[{"Namespace":"admitfn","Dimensions":[["FunctionName","outcome"]],` +
	`"Metrics":[{"Name":"durationMicros","Unit":"Microseconds"}]}]`

// emf makes each decision's log line an Embedded Metric Format record as well.
type emf struct{ slog.Handler }

func newLog(w io.Writer, lambdaName string) slog.Handler {
	return emf{slog.NewJSONHandler(w, nil)}.WithAttrs([]slog.Attr{slog.String("FunctionName", lambdaName)})
}

func (h emf) WithAttrs(attrs []slog.Attr) slog.Handler { return emf{h.Handler.WithAttrs(attrs)} }

func (h emf) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == "decision" {
		record = record.Clone()
		record.AddAttrs(slog.GroupAttrs("_aws",
			slog.Int64("Timestamp", record.Time.UnixMilli()),
			slog.Any("CloudWatchMetrics", json.RawMessage(metrics))))
	}
	return h.Handler.Handle(ctx, record)
}
