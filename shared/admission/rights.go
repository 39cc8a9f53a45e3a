package admission

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
)

const authorizationAPI = "authorization.k8s.io/v1"

// clusterChecks come before and after a behaviour's own. The first tells a cluster that is out of reach from a right that is missing.
func clusterChecks(cfg *config.Config, cluster *kube.Client, own []Check) []Check {
	reachable := func(ctx context.Context) (string, error) { return "", cluster.Ping(ctx) }
	rights := func(ctx context.Context) (string, error) {
		missing, err := missingRights(ctx, cfg, cluster)
		if err == nil && missing != nil {
			err = errors.New("it may not " + strings.Join(missing, ", "))
		}
		return "", err
	}
	return slices.Concat([]Check{{"cluster", reachable}}, own, []Check{{"rights", rights}})
}

// missingRights names the first few.
func missingRights(ctx context.Context, cfg *config.Config, cluster *kube.Client) (missing []string, _ error) {
	const enough = 3
	held := map[string][]config.PolicyRule{}
	for _, access := range cfg.Rights() {
		if _, asked := held[access.Namespace]; !asked {
			rules, err := rulesIn(ctx, cluster, access.Namespace)
			if err != nil {
				return nil, err
			}
			held[access.Namespace] = rules
		}
		if slices.ContainsFunc(held[access.Namespace], access.AllowedBy) {
			continue
		}
		// The rules are RBAC's alone, and another authorizer may allow it.
		var review struct {
			Status struct {
				Allowed bool `json:"allowed"`
			} `json:"status"`
		}
		if err := askAboutSelf(ctx, cluster, "SelfSubjectAccessReview", map[string]config.Access{"resourceAttributes": access}, &review); err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			missing = append(missing, access.String())
		}
		if len(missing) == enough {
			break
		}
	}
	return missing, nil
}

// rulesIn returns the function's rules in one call. Those of the whole cluster are asked for in a namespace that cannot exist.
func rulesIn(ctx context.Context, cluster *kube.Client, namespace string) ([]config.PolicyRule, error) {
	if namespace == "" {
		namespace = "none.invalid"
	}
	var review struct {
		Status struct {
			ResourceRules []config.PolicyRule `json:"resourceRules"`
		} `json:"status"`
	}
	err := askAboutSelf(ctx, cluster, "SelfSubjectRulesReview", map[string]string{"namespace": namespace}, &review)
	return review.Status.ResourceRules, err
}

func askAboutSelf[Spec any](ctx context.Context, cluster *kube.Client, kind string, spec Spec, answer any) error {
	question := struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Spec       Spec   `json:"spec"`
	}{authorizationAPI, kind, spec}
	return cluster.Create(ctx, kube.Path(authorizationAPI, kube.Plural(kind), "", ""), question, answer)
}
