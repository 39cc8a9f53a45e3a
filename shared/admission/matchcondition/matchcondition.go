// Package matchcondition evaluates a webhook's match conditions as an API server would, for
// the test kit and the command. A function must not import it: CEL would slow its cold start.
package matchcondition

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/admitfn/admitfn/shared/admission"
)

// costLimit is the API server's limit on one expression.
const costLimit = 1_000_000

// ErrUnsupported is for Kubernetes' own additions to CEL, such as authorizer and quantity().
// They come only with k8s.io/apiserver, which takes minutes to build.
var ErrUnsupported = errors.New("cannot be evaluated outside an API server")

// ErrSyntax is for an expression that no API server would register.
var ErrSyntax = errors.New("is not CEL")

// environment has the options and cel-go libraries that kube-apiserver 1.34 gives a match condition.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType), cel.Variable("request", cel.DynType),
		cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(),
		ext.Strings(ext.StringsVersion(2)), ext.Sets(), ext.TwoVarComprehensions(), ext.Lists(ext.ListsVersion(3)),
	)
})

// programs keeps each expression's compiled form, as a func() (cel.Program, error).
var programs sync.Map

// Variables are what a condition can refer to: object, oldObject and request.
type Variables map[string]any

// Evaluate reports whether an expression is true.
func (v Variables) Evaluate(expression string) (bool, error) {
	once, _ := programs.LoadOrStore(expression, sync.OnceValues(func() (cel.Program, error) { return compile(expression) }))
	program, err := once.(func() (cel.Program, error))()
	if err != nil {
		return false, err
	}
	result, _, err := program.Eval(map[string]any(v))
	// The API server adds indexOf and lastIndexOf for lists. Here they exist for strings alone, so they compile and then fail.
	if err != nil && strings.Contains(err.Error(), "no such overload") && strings.Contains(strings.ToLower(expression), "indexof(") {
		return false, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return result != types.False, err
}

func compile(expression string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Parse(expression)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%w: %s", ErrSyntax, issues.Errors()[0].Message)
	}
	if ast, issues = env.Check(ast); issues.Err() != nil {
		return nil, fmt.Errorf("%w: %s", ErrUnsupported, strings.TrimSuffix(issues.Errors()[0].Message, " (in container '')"))
	}
	return env.Program(ast, cel.CostLimit(costLimit))
}

// For returns the variables for one write. object is nil for a DELETE, and old for a CREATE.
// As in an API server, the request has no key for what is empty.
func For(req admission.Request, kind string, object, old jsontext.Value) (Variables, error) {
	type groupVersionKind struct {
		Group   string `json:"group"`
		Version string `json:"version"`
		Kind    string `json:"kind"`
	}
	k := groupVersionKind{req.Resource.Group, req.Resource.Version, kind}
	optionKinds := map[string]string{admission.Create: "CreateOptions", admission.Update: "UpdateOptions", admission.Delete: "DeleteOptions"}
	options := map[string]string{"apiVersion": "meta.k8s.io/v1", "kind": optionKinds[req.Operation]}
	request := map[string]any{
		"kind": k, "requestKind": k, "resource": req.Resource, "requestResource": req.Resource, "operation": req.Operation,
		"userInfo": req.User, "dryRun": req.DryRun, "options": options,
	}
	for key, value := range map[string]string{"name": req.Name, "namespace": req.Namespace, "subResource": req.SubResource, "requestSubResource": req.SubResource} {
		if value != "" {
			request[key] = value
		}
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	variables := Variables{}
	for name, raw := range map[string]jsontext.Value{"object": object, "oldObject": old, "request": encoded} {
		var value any
		if raw != nil {
			if err := utiljson.Unmarshal(raw, &value); err != nil { // it keeps whole numbers as CEL's int
				return nil, fmt.Errorf("read %s: %w", name, err)
			}
		}
		variables[name] = value
	}
	return variables, nil
}
