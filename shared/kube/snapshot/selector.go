package snapshot

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// fieldDefaults has, by resource and field, what a fieldSelector sees in an object that leaves the field out.
var fieldDefaults = map[string]map[string]string{
	"pods":       {"spec.restartPolicy": "Always", "spec.schedulerName": "default-scheduler", "spec.hostNetwork": "false", "status.phase": "Pending"},
	"namespaces": {"status.phase": "Active"},
	"nodes":      {"spec.unschedulable": "false"},
	"secrets":    {"type": "Opaque"},
	"services":   {"spec.type": "ClusterIP"},
}

// selected returns the items that a list's labelSelector and fieldSelector match. Unlike an API server, it takes any field.
func selected(items []jsontext.Value, resource string, query url.Values) ([]jsontext.Value, error) {
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return nil, err
	}
	if byLabel.Empty() && byField.Empty() {
		return items, nil
	}
	return slices.DeleteFunc(items, func(item jsontext.Value) bool {
		var o unstructured.Unstructured
		_ = json.Unmarshal(item, &o.Object) // it was read when it was stored
		values := fields.Set{}
		for _, r := range byField.Requirements() {
			values[r.Field] = fieldDefaults[resource][r.Field]
			if value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(r.Field, ".")...); value != nil {
				values[r.Field] = fmt.Sprint(value)
			}
		}
		return !byLabel.Matches(labels.Set(o.GetLabels())) || !byField.Matches(values)
	}), nil
}
