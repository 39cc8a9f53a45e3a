package admission

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	hidden = "***"
	// maxSearched keeps the search for values to some tens of milliseconds.
	maxSearched = 64 << 20
)

// redactSummary hides what looks like a JSON Web Token, or like a variable's value in NAME=value.
// Every patch is logged, and a regular expression for that would be a twentieth of a review's CPU.
func redactSummary(text string) string {
	if strings.Contains(text, "eyJ") {
		text = regexp.MustCompile(`eyJ[\w-]+\.[\w.-]+`).ReplaceAllString(text, hidden)
	}
	var redacted strings.Builder
	for {
		before, after, found := strings.Cut(text, "=")
		if !found {
			return redacted.String() + text
		}
		redacted.WriteString(before + "=")
		text = after
		if last, _ := utf8.DecodeLastRuneInString(before); endsName(last) {
			redacted.WriteString(hidden)
			text = pastValue(after)
		}
	}
}

func endsName(r rune) bool { return unicode.IsUpper(r) || unicode.IsDigit(r) || r == '_' }

// pastValue drops the quoted string or the word that a text starts with.
func pastValue(text string) string {
	if quoted, err := strconv.QuotedPrefix(text); err == nil {
		return text[len(quoted):]
	}
	if end := strings.IndexAny(text, " \t\n,;"); end >= 0 {
		return text[end:]
	}
	return ""
}

// redactMessage also hides the values that the review itself holds: a denial often quotes the one at fault.
func (rv *review) redactMessage(text string) string {
	if rv.request.Resource == (Resource{Version: "v1", Resource: "secrets"}) {
		return "(not logged, as it may quote the Secret)"
	}
	values := rv.sensitiveValues()
	if len(values)*len(text) > maxSearched {
		return "(not logged, as it is too long to search for values)"
	}
	for _, value := range values {
		inJSON, _ := json.Marshal(value, jsontext.EscapeForHTML(true)) // it was decoded from JSON
		for _, quoted := range []string{strconv.Quote(value), string(inJSON), `"` + value + `"`} {
			text = strings.ReplaceAll(text, quoted[1:len(quoted)-1], hidden)
		}
	}
	return redactSummary(text)
}

// sensitiveValues returns the strings under a key "value", which is where a variable has its own. It leaves out
// those that would only garble a message: the very short ones, and those that are also the name of something.
func (rv *review) sensitiveValues() (values []string) {
	names := map[string]bool{rv.request.Namespace: true}
	var found []string
	dec := jsontext.NewDecoder(bytes.NewBuffer(rv.body), repeatsAllowed)
	for key := ""; ; {
		token, err := dec.ReadToken()
		if err != nil {
			break
		}
		parent, place := dec.StackIndex(dec.StackDepth())
		switch {
		case parent != '{' || token.Kind() != '"':
		case place%2 == 1:
			key = token.String()
		case key == "value":
			found = append(found, token.String())
		case key == "name", key == "claimName":
			names[token.String()] = true
		}
	}
	for _, value := range found {
		if len(value) > 3 && !names[value] {
			values = append(values, value)
		}
	}
	// The longest come first, so that hiding one does not break up another that holds it.
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	return values
}
