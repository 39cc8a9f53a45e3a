package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/admitfn/admitfn/shared/config"
)

// call has the timing and the trace ID of a request, for the log.
type call struct {
	start time.Time
	// caller ends when the caller hangs up, and callerDeadline is when it stops waiting.
	// Both are unset for an event, whose outcome holds whether or not the sender is still waiting.
	caller         context.Context
	callerDeadline time.Time
	traceID        string
}

func (c call) abandoned(now time.Time) bool {
	return c.caller != nil && (c.caller.Err() != nil || now.After(c.callerDeadline))
}

// logDecision writes the one line of a request. It holds no secret, token,
// patch or userInfo.extra, and of the object only its names and what [Server.detail] says.
func (s *Server) logDecision(ctx context.Context, c call, route *config.Route, rv *review, d Decision, err error) {
	now, level := time.Now(), slog.LevelInfo
	req, object := rv.request, cmp.Or(rv.object, &Meta{})
	name, detail := cmp.Or(d.givenName(), req.Name, object.Name), s.detail(route, rv, d, err)
	switch {
	case err != nil:
		level, d = slog.LevelError, Decision{outcome: failed, reason: failureReason(err)}
	case c.abandoned(now):
		// To the API server this call failed, so failurePolicy decided and not we.
		err = fmt.Errorf("the caller had gone, so the answer (%s: %s) was not applied", d.outcome, d.reason)
		level, d, name = slog.LevelError, Decision{outcome: failed, reason: callerGone}, cmp.Or(req.Name, object.Name)
	}
	resource := req.Resource.Resource
	if req.SubResource != "" {
		resource += "/" + req.SubResource
	}
	attrs := append(make([]slog.Attr, 0, 20),
		slog.String("route", route.Name),
		slog.String("uid", shorten(req.UID)),
		slog.String("operation", shorten(req.Operation)),
		slog.String("resource", shorten(resource)),
		slog.String("namespace", shorten(req.Namespace)),
		slog.String("name", shorten(name)),
	)
	attrs = appendIfSet(attrs, "generateName", object.GenerateName)
	if owner := object.Controller(); owner.Controller {
		attrs = appendIfSet(attrs, "owner", owner.Kind+"/"+owner.Name)
	}
	attrs = append(attrs,
		slog.String("user", shorten(req.User.Username)),
		slog.Bool("dryRun", req.DryRun),
		slog.String("mode", string(s.cfg.Mode(req.Namespace))),
		slog.String("outcome", string(d.outcome)),
		slog.String("reason", d.reason),
	)
	attrs = appendIfSet(attrs, "detail", detail)
	attrs = append(attrs,
		slog.Int64("durationMicros", now.Sub(c.start).Microseconds()),
		slog.Bool("coldStart", !s.warm.Swap(true)),
	)
	record := slog.NewRecord(now, level, "decision", 0)
	record.AddAttrs(appendIfSet(attrs, "traceId", c.traceID)...)
	if err != nil {
		record.AddAttrs(errorAttrs(err, rv.redactMessage(err.Error()))...)
	}
	_ = s.log.Handle(ctx, record) // a full log must not fail an admission
}

// detail returns the denial, the patch's summary, or what became of a write that could not be decided.
func (s *Server) detail(route *config.Route, rv *review, d Decision, err error) string {
	switch {
	case err != nil && route.Type == config.Events:
		return ""
	case err != nil && s.refuses(route, rv.request, err):
		return "the request was refused"
	case err != nil:
		return "the request was let through"
	case d.outcome == denied, d.outcome == wouldDeny:
		return rv.redactMessage(d.message)
	}
	return redactSummary(d.message)
}

func appendIfSet(attrs []slog.Attr, key, value string) []slog.Attr {
	if value == "" {
		return attrs
	}
	return append(attrs, slog.String(key, shorten(value)))
}

// givenName returns the name that the decision's patch gives the object, or "".
func (d Decision) givenName() (name string) {
	for _, edit := range d.patch {
		if edit.Path == "/metadata/name" {
			raw, _ := json.Marshal(edit.Value) // a value that is no string is no name
			_ = json.Unmarshal(raw, &name)
		}
	}
	return name
}

// traceID returns the ID in a W3C traceparent header, or "". A tenant can choose the
// header's value, so nothing but those 32 hex digits may reach the log.
func traceID(header http.Header) string {
	_, rest, _ := strings.Cut(header.Get("Traceparent"), "-")
	id, _, _ := strings.Cut(rest, "-")
	if len(id) != 32 || strings.Trim(id, "0123456789abcdef") != "" {
		return ""
	}
	return id
}

// logRejection logs an error that is a [rejection], and no other. It leaves out the path, which may hold a secret.
func (s *Server) logRejection(ctx context.Context, err error, header http.Header) {
	r, ok := errors.AsType[*rejection](err)
	if !ok {
		return
	}
	record := slog.NewRecord(time.Now(), slog.LevelWarn, "rejected", 0)
	attrs := []slog.Attr{slog.String("outcome", string(rejected)), slog.Int("status", r.status)}
	attrs = append(attrs, slog.Bool("fromAPIServer", fromAPIServer(header, r.status)))
	record.AddAttrs(appendIfSet(attrs, "traceId", traceID(header))...)
	record.AddAttrs(errorAttrs(r, r.Error())...)
	_ = s.log.Handle(ctx, record) // there is nowhere else to say it
}

// fromAPIServer lets an alarm tell a cluster with a wrong secret from a stranger. The audit
// webhook sends only Go's own name, but unlike a stranger it knows a route, and so gets 401.
func fromAPIServer(header http.Header, status int) bool {
	agent := header.Get("User-Agent")
	mayBeAudit := status == http.StatusUnauthorized && strings.HasPrefix(agent, "Go-http-client")
	return mayBeAudit || strings.HasPrefix(agent, "kube-apiserver")
}

func errorAttrs(err error, text string) []slog.Attr {
	attrs := []slog.Attr{slog.String("error", shorten(text))}
	if p, ok := errors.AsType[*panicError](err); ok {
		attrs = append(attrs, slog.String("stack", p.stack))
	}
	return attrs
}
