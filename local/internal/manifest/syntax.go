package manifest

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	kubectl "sigs.k8s.io/yaml"
)

var (
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	// The libraries count lines from 0 in their parser's errors, and from 1 in their scanner's.
	parserError   = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// syntaxError gives the parser's error the line that a person has to edit.
func (s source) syntaxError(err error) *Error {
	line, cause := cutLine(err)
	// The libraries take line 0 for no line, so they are asked again with one in front.
	shifted := append([]byte("\n"), s.text...)
	switch anchor := unknownAnchor.FindStringSubmatch(cause); {
	case strings.HasPrefix(cause, "exceeded max depth"):
		return &Error{Line: s.line + max(line, 1) - 1, Cause: errTooDeep}
	case anchor != nil:
		line = 1 + lines(s.text[:max(bytes.Index(s.text, []byte("*"+anchor[1])), 0)])
	case strings.HasPrefix(cause, "control characters"):
		at := bytes.IndexFunc(s.text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
		line = 1 + lines(s.text[:max(at, 0)])
	case cause == "found unexpected end of stream" || cause == "could not find expected ':'":
		// This library names where the unfinished thing starts.
		line, _ = cutLine(yaml.Unmarshal(shifted, new(yaml.Node)))
		line--
	default:
		// kubectl's names where reading stopped, and ours only where the enclosing block starts.
		_, again := kubectl.YAMLToJSON(shifted)
		if stopped, same := cutLine(again); same == cause {
			line = stopped - 1
		}
		if parserError.MatchString(cause) {
			line++
		}
	}
	line = min(max(line, 1), lines(s.text))
	return &Error{Line: s.line + line - 1, Cause: errors.New("not valid YAML: " + cause + hint(s.text, line))}
}

func cutLine(err error) (line int, cause string) {
	if err == nil {
		return 0, ""
	}
	parts := yamlError.FindStringSubmatch(err.Error())
	if parts == nil {
		return 0, err.Error()
	}
	line, _ = strconv.Atoi(parts[1]) // 0 if there is none
	return line, parts[2]
}

// hint names the usual slips that a parser's message does not, on the line at fault or the one before it.
func hint(text []byte, number int) string {
	all := strings.SplitN(string(text), "\n", number+1)
	for _, line := range slices.Backward(all[max(number-2, 0):number]) {
		switch content := strings.TrimLeft(line, " \t"); {
		case strings.HasPrefix(content, "//"):
			return `; a comment starts with "#", and JSON has none`
		case strings.HasPrefix(content, "```"):
			return "; remove the Markdown fence"
		case strings.ContainsRune(line, '\u00a0'):
			return "; replace the no-break space (U+00A0) with a plain one"
		case strings.Contains(line[:len(line)-len(content)], "\t"):
			return "; indent with spaces, not tabs"
		case strings.Contains(line, "{{"):
			return `; if "{{" starts a template here, render it first`
		}
	}
	return ""
}
