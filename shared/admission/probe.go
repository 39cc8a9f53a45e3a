package admission

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/config"
)

const (
	// ProbeAnnotation marks a dry run that asks a function to report on itself.
	// The answer is one warning, for a person to read.
	ProbeAnnotation = "admitfn/probe"
	// ProbeReport is the value of that annotation which also asks for the data that [ReadReport] reads.
	ProbeReport = "report"
	// ProbeForAnnotation lists, with commas, the functions that are to answer. The others then
	// run no checks, and leave them the room that an API server has for warnings.
	ProbeForAnnotation = "admitfn/probe-for"
)

// ErrUnknownRoute is the body of a function's own 404, by which doctor tells it from a platform's.
var ErrUnknownRoute = errors.New("unknown route")

// Probe returns an AdmissionReview that asks a webhook route for its report, for a
// caller that does not go through an API server.
func Probe(route config.Route, namespace string) []byte {
	req := Request{UID: "probe", Namespace: namespace, DryRun: true}
	if len(route.Rules) > 0 {
		rule := route.Rules[0]
		req.Operation = strings.Replace(firstOf(rule.Operations), "*", Create, 1)
		req.Resource = Resource{Group: firstOf(rule.APIGroups), Version: firstOf(rule.APIVersions)}
		req.Resource.Resource, req.SubResource, _ = strings.Cut(firstOf(rule.Resources), "/")
		if rule.Scope == "Cluster" {
			req.Namespace = ""
		}
	}
	object := jsontext.Value(`{"metadata":{"annotations":{"` + ProbeAnnotation + `":"` + ProbeReport + `"}}}`)
	return req.Review(object, object)
}

func firstOf(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[0]
}

// Report runs the behaviour's checks, as a probe of a route does.
func (s *Server) Report(ctx context.Context, route string) Report {
	report := Report{Route: route, Version: buildVersion, Source: buildSource, Release: Version, Digest: s.cfg.Digest(), Notice: s.behaviour.Notice}
	report.Mode, report.Overrides = s.cfg.Modes()
	for _, check := range s.behaviour.Checks {
		detail, err := check.Run(ctx)
		if err != nil {
			detail = shorten(err.Error())
		}
		report.Checks = append(report.Checks, CheckResult{Name: check.Name, Failed: err != nil, Detail: detail})
	}
	return report
}

// probe answers with a report. Its first warning is a sentence such as
// "probe: route mint, version 1.4.0; cluster: ok; key: FAILED (cause)".
func (s *Server) probe(ctx context.Context, route *config.Route, rv *review) (Decision, error) {
	if asked := rv.object.Annotations[ProbeForAnnotation]; asked != "" && !slices.Contains(strings.Split(asked, ","), s.cfg.Function) {
		return Allow("probe"), nil
	}
	report := s.Report(ctx, route.Name)
	d := Allow("probe").Warn(sentenceHead(route.Name) + report.String())
	if rv.object.Annotations[ProbeAnnotation] != ProbeReport {
		return d, nil
	}
	parts, err := report.parts(s.cfg.Function)
	return d.Warn(parts...), err
}
