package admission

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// logDecision writes the one line of a request. It holds no secret, token,
// object, patch, message or userInfo.extra.
func (s *Server) logDecision(ctx context.Context, route string, req *Request, d Decision, err error, start time.Time) {
	now, level := time.Now(), slog.LevelInfo
	if err != nil {
		level, d = slog.LevelError, Decision{outcome: failed, reason: failureReason(err)}
	}
	resource := req.Resource.Resource
	if req.SubResource != "" {
		resource += "/" + req.SubResource
	}
	record := slog.NewRecord(now, level, "decision", 0)
	record.AddAttrs(
		slog.String("route", route),
		slog.String("uid", shorten(req.UID)),
		slog.String("operation", shorten(req.Operation)),
		slog.String("resource", shorten(resource)),
		slog.String("namespace", shorten(req.Namespace)),
		slog.String("name", shorten(req.Name)),
		slog.String("user", shorten(req.User.Username)),
		slog.Bool("dryRun", req.DryRun),
		slog.String("mode", string(s.cfg.Mode(req.Namespace))),
		slog.String("outcome", string(d.outcome)),
		slog.String("reason", d.reason),
		slog.Int64("durationMicros", now.Sub(start).Microseconds()),
		slog.Bool("coldStart", !s.warm.Swap(true)),
	)
	s.write(ctx, record, err)
}

// logRejection leaves out the path, which may hold a secret.
func (s *Server) logRejection(ctx context.Context, r *rejection) {
	record := slog.NewRecord(time.Now(), slog.LevelWarn, "rejected", 0)
	record.AddAttrs(slog.String("outcome", string(turnedAway)), slog.Int("status", r.status))
	s.write(ctx, record, r.cause)
}

func (s *Server) write(ctx context.Context, record slog.Record, err error) {
	if err != nil {
		record.AddAttrs(slog.String("error", shorten(err.Error())))
		if p, ok := errors.AsType[*panicError](err); ok {
			record.AddAttrs(slog.String("stack", p.stack))
		}
	}
	_ = s.log.Handle(ctx, record) // a full log must not fail an admission
}

func failureReason(err error) string {
	if _, ok := errors.AsType[*panicError](err); ok {
		return "panic"
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "deadline"
	}
	return "error"
}
