package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// ErrNoProbe is for a route that no dry run can be sent to at present.
var ErrNoProbe = errors.New("no dry run can reach it")

// Report asks one route for its report. It returns nil if the route gave no answer.
func (c Client) Report(ctx context.Context, namespace, function string, route config.Route) (*admission.Report, Reply, error) {
	reply, err := c.Ask(ctx, namespace, route, function)
	report, unread := admission.ReadReport(function, route.Name, reply.Warnings)
	return report, reply, cmp.Or(err, unread)
}

// Ask sends a route's probe through the API server. Each route of these functions that it passes answers with a report.
func (c Client) Ask(ctx context.Context, namespace string, route config.Route, functions ...string) (Reply, error) {
	return c.SendProbe(ctx, namespace, route, map[string]string{
		admission.ProbeAnnotation: admission.ProbeReport, admission.ProbeForAnnotation: strings.Join(functions, ","),
	})
}

// SendProbe creates the probe object of a route's declaration, with further annotations, as a dry run.
func (c Client) SendProbe(ctx context.Context, namespace string, route config.Route, annotations map[string]string) (Reply, error) {
	var probe unstructured.Unstructured
	if probe.UnmarshalJSON(route.Probe) != nil {
		return Reply{}, fmt.Errorf("%w: its declaration has no probe", ErrNoProbe)
	}
	resource, err := c.ResourceOf(ctx, probe.GetAPIVersion(), probe.GetKind())
	switch {
	case errors.Is(err, errNotServed):
		return Reply{}, fmt.Errorf("%w: %w", ErrNoProbe, err)
	case err != nil:
		return Reply{}, err
	case !Covers(route.Rules, resource):
		return Reply{}, fmt.Errorf("%w: its rules cover no CREATE of a %s itself", ErrNoProbe, resource.Kind)
	}
	probe.SetName(cmp.Or(probe.GetName(), "admitfn-probe"))
	probe.SetAnnotations(labels.Merge(probe.GetAnnotations(), annotations))
	probe.SetLabels(labels.Merge(LabelsFor(route.ObjectSelector), probe.GetLabels()))
	object, _ := probe.MarshalJSON() // it was decoded from JSON
	return c.Do(ctx, http.MethodPost, resource.Path(namespace, "")+"?dryRun=All", "application/json", object)
}

// LabelsFor makes up labels that a selector asks for.
func LabelsFor(selector config.Selector) map[string]string {
	made := map[string]string{}
	for _, r := range slices.Backward(selector.Requirements()) {
		if r.Operator == "In" {
			made[r.Key] = r.Values[0]
		} else if r.Operator == "Exists" && r.Key != config.NamespaceNameLabel {
			made[r.Key] = cmp.Or(made[r.Key], "true")
		}
	}
	return made
}
