package config

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Decode reads JSON strictly. An error gives the value's path, starting from
// at, and for an unknown key the nearest valid one.
func Decode(at string, raw []byte, into any) error {
	err := json.Unmarshal(raw, into, json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return fmt.Errorf("%s: not valid JSON: %w", at, err)
	}
	at += dotted(bad.JSONPointer)
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return UnknownKey(at, bad.JSONPointer.LastToken(), fieldNames(bad.GoType))
	case bad.Err != nil && !errors.Is(err, strconv.ErrSyntax) && !strings.Contains(bad.Err.Error(), "JSON value must be"):
		return fmt.Errorf("%s: %w", at, bad.Err)
	}
	return fmt.Errorf("%s: want %s, got %s", at, typeName(bad.GoType), kindName(bad.JSONKind))
}

// UnknownKey is the error for a key that is not among the known ones.
func UnknownKey(at, key string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("%s: unknown key; none is valid here", at)
	}
	nearest, least := "", -1
	for _, candidate := range known {
		if d := distance(strings.ToLower(key), strings.ToLower(candidate)); least < 0 || d < least {
			nearest, least = candidate, d
		}
	}
	return fmt.Errorf("%s: unknown key; the nearest valid key is %q", at, nearest)
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

func dotted(pointer jsontext.Pointer) string {
	var b strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			b.WriteString("[" + token + "]")
		} else {
			b.WriteString("." + token)
		}
	}
	return b.String()
}

func fieldNames(t reflect.Type) []string {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	var names []string
	for i := range t.NumField() {
		field := t.Field(i)
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			names = append(names, fieldNames(field.Type)...)
		case name != "" && name != "-":
			names = append(names, name)
		}
	}
	return names
}

func typeName(t reflect.Type) string {
	if t == nil {
		return "another type"
	}
	switch t.Kind() {
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "boolean"
	case reflect.Slice:
		return "list"
	case reflect.Struct, reflect.Map:
		return "object"
	case reflect.Float32, reflect.Float64:
		return "number"
	case reflect.Pointer:
		return typeName(t.Elem())
	default:
		return "integer"
	}
}
