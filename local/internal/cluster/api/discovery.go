package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
	"github.com/admitfn/admitfn/shared/kube"
	"github.com/admitfn/admitfn/shared/kube/snapshot"
)

// Resource is one version of a kind that a cluster serves.
type Resource = snapshot.Resource

// Covers reports whether webhook rules cover the creation of an object of a resource.
func Covers(rules []config.Rule, r Resource) bool {
	req := admission.Request{Resource: r.ID(), Operation: admission.Create}
	if r.Namespaced {
		req.Namespace = "any"
	}
	return req.Matches(rules)
}

// Resources returns what the cluster serves in the core group and then in those that wanted
// accepts, without subresources. Each group's preferred version comes before its others.
// A group that does not answer is named in the error, and the rest is still returned.
func (c Client) Resources(ctx context.Context, wanted func(group string) bool) ([]Resource, error) {
	var served metav1.APIGroupList
	if err := c.Kube().Get(ctx, "/apis", &served); err != nil {
		return nil, fmt.Errorf("read the cluster's kinds: %w", err)
	}
	apiVersions := []string{"v1"}
	for _, group := range served.Groups {
		for _, version := range group.Versions {
			if wanted(group.Name) {
				apiVersions = append(apiVersions, version.GroupVersion)
			}
		}
	}
	lists := make([][]Resource, len(apiVersions))
	var calls errgroup.Group
	calls.SetLimit(16)
	for i, apiVersion := range apiVersions {
		calls.Go(func() (err error) {
			lists[i], err = c.resourcesOf(ctx, apiVersion)
			return err
		})
	}
	err := calls.Wait()
	return slices.Concat(lists...), err
}

// resourcesOf returns nothing for an apiVersion that the cluster does not serve.
func (c Client) resourcesOf(ctx context.Context, apiVersion string) (all []Resource, _ error) {
	var list metav1.APIResourceList
	err := c.Kube().Get(ctx, strings.TrimSuffix(kube.Path(apiVersion, "", "", ""), "/"), &list)
	if err != nil && !kube.IsStatus(err, http.StatusNotFound) {
		return nil, fmt.Errorf("read the kinds of %s: %w", apiVersion, err)
	}
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			aliases := append([]string{r.SingularName, strings.ToLower(r.Kind)}, r.ShortNames...)
			all = append(all, Resource{APIVersion: apiVersion, Kind: r.Kind, Name: r.Name, Namespaced: r.Namespaced, Aliases: aliases, Verbs: r.Verbs})
		}
	}
	return all, nil
}

// errNotServed is for a kind that the cluster lacks, such as a custom one that is not defined yet.
var errNotServed = errors.New("the cluster does not serve the kind")

// ResourceOf asks the cluster for a kind's plural and scope.
func (c Client) ResourceOf(ctx context.Context, apiVersion, kind string) (Resource, error) {
	served, err := c.resourcesOf(ctx, apiVersion)
	for _, r := range served {
		if r.Kind == kind {
			return r, nil
		}
	}
	return Resource{}, cmp.Or(err, fmt.Errorf("%w %s of %s", errNotServed, kind, apiVersion))
}
