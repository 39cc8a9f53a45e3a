package scan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/local/internal/cluster/api"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/local/internal/terminal"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// chooseResources returns the served resources that the functions' rules cover, and the workloads if those cover pods.
func (s *scanner) chooseResources(ctx context.Context) (namespaced, clusterWide []simulate.Resource) {
	groups := []string{"apps", "batch"}
	rules := map[string][]config.Rule{}
	for _, fn := range s.judging {
		for _, route := range fn.Config.Routes() {
			for _, rule := range route.Rules {
				if route.Name != s.Traits[fn.Name].OnlyWarns {
					groups, rules[fn.Name] = append(groups, rule.APIGroups...), append(rules[fn.Name], rule)
				}
			}
		}
	}
	served, err := s.Cluster.Resources(ctx, func(group string) bool { return slices.Contains(groups, group) || slices.Contains(groups, "*") })
	s.fail("the kinds", err)
	taken := map[[3]string]bool{} // a function gets each object in one version only
	for _, fn := range s.judging {
		before := len(taken)
		for _, r := range served {
			key := [3]string{fn.Name, r.ID().Group, r.Name}
			wanted := api.Covers(rules[fn.Name], r) && !slices.Contains(s.Rules[fn.Name].Ignores, r.Name)
			if wanted && !taken[key] && slices.Contains(r.Verbs, "list") {
				taken[key], s.judges[r.ID()] = true, append(s.judges[r.ID()], fn.Name)
			}
		}
		if len(taken) == before {
			s.skip(fn.Name, "", "it has no CREATE rule for a kind that the cluster stores")
		}
	}
	seesPods := s.judges[admission.Resource{Version: "v1", Resource: "pods"}] != nil
	for _, r := range served {
		makesPods := seesPods && simulate.HasPodTemplate(r)
		switch {
		case s.judges[r.ID()] == nil && !makesPods:
		case r.Namespaced:
			namespaced = append(namespaced, r)
		case s.Namespace == "":
			clusterWide = append(clusterWide, r)
		default:
			s.skip(strings.Join(s.judges[r.ID()], ", "), "", "--namespace leaves out the cluster-wide "+r.Name)
		}
	}
	return namespaced, clusterWide
}

// leftOut says why a function does nothing in a namespace, or "" if it does.
func leftOut(cfg *config.Config, ns *admission.Meta) (reason string) {
	switch {
	case slices.Contains(cfg.Declaration.ExcludedNamespaces, ns.Name):
		return "never sent to a function"
	case cfg.Exempt(ns.Name, "", nil):
		return "exempt"
	}
	for _, route := range cfg.Routes() {
		unmet := cfg.NamespacesOf(route).Unmet(ns.Labels)
		if unmet == "" {
			return ""
		}
		reason = "namespaceSelector wants " + unmet
	}
	return reason
}

func (s *scanner) skip(function, namespace, reason string) {
	s.report.Skipped = append(s.report.Skipped, Skipped{function, namespace, reason})
}

func (s *scanner) fail(what string, err error) {
	if err != nil {
		s.report.Errors = append(s.report.Errors, fmt.Errorf("%s: %w", what, err))
	}
}

// reportGaps adds the objects and the settings that were left out.
func (s *scanner) reportGaps() {
	r := s.report
	for _, cause := range slices.Sorted(maps.Keys(s.unjudged)) {
		objects := slices.Compact(s.unjudged[cause])
		s.fail(fmt.Sprintf("%s not judged (%s)", terminal.Count(len(objects), "object"), some(objects)), errors.New(cause))
	}
	for _, note := range slices.Sorted(maps.Keys(s.noted)) {
		r.Notes = append(r.Notes, note+": "+some(s.noted[note]))
	}
}
