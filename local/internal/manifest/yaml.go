package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	kubectl "sigs.k8s.io/yaml"
)

const (
	maxDocument = 16 << 20
	// Indented output grows with the square of the depth.
	maxDepth = 200
	// Aliases may add freeAliased bytes and aliasFactor times what has been read, but maxAliased to one document.
	freeAliased, aliasFactor, maxAliased = 1 << 20, 10, 3 << 20
)

var errNotUTF8 = errors.New("the text is not UTF-8; save the file as UTF-8")

// parseUsual gives its value to each document that needs none of the further checks. It uses all processors.
func parseUsual(docs []Document) {
	var parsers errgroup.Group
	parsers.SetLimit(runtime.GOMAXPROCS(0))
	for batch := range slices.Chunk(docs, 64) {
		parsers.Go(func() error {
			for i, doc := range batch {
				if len(doc.text) <= maxDocument && !isUnusual(doc.text) {
					batch[i].JSON, _ = kubectl.YAMLToJSONStrict(doc.text) // parse finds the fault again
				}
			}
			return nil
		})
	}
	_ = parsers.Wait() // none fails
}

// parse returns a text's values: one in YAML, any number in JSON, which has escapes that YAML lacks.
func (d Document) parse(aliases *aliasBudget, settings bool) (values []jsontext.Value, fault *Error) {
	if len(d.text) > maxDocument {
		return nil, d.errorAt(1, fmt.Errorf("the document is over %d MiB", maxDocument>>20))
	}
	*aliases += aliasBudget(aliasFactor * len(d.text))
	values, err := jsonValues(d.text)
	if !errors.Is(err, io.EOF) {
		if d.JSON == nil {
			d.JSON, fault = d.parseYAML(aliases, settings)
		}
		values = []jsontext.Value{d.JSON}
	}
	if slices.ContainsFunc(values, isTooDeep) {
		fault = d.errorAt(1, fmt.Errorf("the document is nested more than %d levels deep", maxDepth))
	}
	if fault != nil {
		return nil, fault
	}
	return values, nil
}

// jsonValues ends with [io.EOF] if the whole text is JSON.
func jsonValues(text []byte) (all []jsontext.Value, _ error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	for {
		value, err := decoder.ReadValue()
		if err != nil {
			return all, err
		}
		all = append(all, value.Clone())
	}
}

func isTooDeep(value jsontext.Value) bool {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value))
	for decoder.StackDepth() <= maxDepth {
		if _, end := decoder.ReadToken(); end != nil {
			return false
		}
	}
	return true
}

// isUnusual is true for a text that may have an anchor, or in
// which kubectl's library might stop without a word, as at a key left of the first one.
func isUnusual(text []byte) bool {
	has := func(mark string) bool { return bytes.Contains(text, []byte(mark)) }
	return !unicode.IsLetter(rune(text[0])) || slices.ContainsFunc([]string{"&", "\n%", "\n---", "\n...", "\u0085", "\u2028", "\u2029"}, has)
}

func (d Document) parseYAML(aliases *aliasBudget, settings bool) (jsontext.Value, *Error) {
	// kubectl's library keeps no lines, so a fault is looked for in a tree that has them.
	lossy := !utf8.Valid(d.text)
	d.text = bytes.ToValidUTF8(d.text, []byte("\uFFFD"))
	root, err := nodes(d.text)
	if err != nil {
		return nil, d.syntaxError(err)
	}
	if fault := cmp.Or(aliases.charge(d, root), d.checkKeys(root, settings)); fault != nil {
		return nil, fault
	}
	text := d.text
	if settings {
		text, _ = yaml.Marshal(root) // it takes any tree that its parser made
	}
	value, err := kubectl.YAMLToJSON(text)
	if err != nil {
		return nil, d.syntaxError(err)
	}
	if lossy && bytes.ContainsRune(value, utf8.RuneError) { // in a comment it does no harm
		return nil, d.errorAt(1+countLines(d.text[:bytes.IndexRune(d.text, utf8.RuneError)]), errNotUTF8)
	}
	return value, nil
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// nodes parses a text into a tree that has lines.
func nodes(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&document)
	if err == nil {
		err = cmp.Or(decoder.Decode(new(yaml.Node)), errors.New(`a "---" is not at the start of its line`))
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return append(document.Content, &document)[0], nil // an empty one has no content
}

// flatten lists a tree's nodes in the order of its text. It follows no alias.
func flatten(all []*yaml.Node, n *yaml.Node) []*yaml.Node {
	all = append(all, n)
	for _, child := range n.Content {
		all = flatten(all, child)
	}
	return all
}

// checkKeys refuses a repeated key where that loses something. It also moves each "<<" before its mapping's own keys.
func (d Document) checkKeys(root *yaml.Node, settings bool) *Error {
	for _, n := range flatten(nil, root) {
		seen := map[string]bool{}
		for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			key := n.Content[i]
			startsObject := n == root && key.Value == "kind" // kubectl would drop the object before it
			switch {
			case key.Tag == "!!merge":
				n.Content = slices.Concat(n.Content[i:i+2], n.Content[:i], n.Content[i+2:])
			case key.Kind == yaml.MappingNode:
				fault := d.errorAt(key.Line, errors.New("not valid YAML: a key is a mapping, as in a template's {{ }}; render it first"))
				fault.Foreign = !resemblesManifest(d.text)
				return fault
			case seen[key.Value] && (settings || startsObject):
				return d.errorAt(key.Line, fmt.Errorf("the key %q is given twice", key.Value))
			}
			seen[key.Value] = true
		}
	}
	return nil
}

// aliasBudget is how many bytes aliases may still add, beyond freeAliased. The YAML library limits only their
// number. One budget serves the whole input, since many small documents could each use up their own.
type aliasBudget int

// charge takes from the budget about what a document's aliases would add, without expanding any.
func (b *aliasBudget) charge(d Document, root *yaml.Node) *Error {
	allowed, added := min(int(*b)+freeAliased, maxAliased), 0
	sizes := map[*yaml.Node]int{}
	var size func(*yaml.Node) int
	size = func(n *yaml.Node) int {
		n = cmp.Or(n.Alias, n)
		if sizes[n] == 0 {
			sizes[n] = allowed + 1 // what an alias inside its own anchor finds
			total := 10 + len(n.Value)
			for _, child := range n.Content {
				total = min(total+size(child), allowed+1)
			}
			sizes[n] = total
		}
		return sizes[n]
	}
	for _, n := range flatten(nil, root) {
		if n.Alias != nil {
			added += size(n)
		}
		if added > allowed {
			return d.errorAt(n.Line, fmt.Errorf("aliases add more than the %d KiB that this input may still add", allowed>>10))
		}
	}
	*b -= aliasBudget(added)
	return nil
}

var (
	yamlError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// The library counts lines from 0 in its parser's errors, and from 1 in its scanner's.
	parserError = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// syntaxError places the parser's error on the line where reading stopped, as kubectl's library tells it.
func (d Document) syntaxError(err error) *Error {
	if _, stopped := kubectl.YAMLToJSON(d.text); stopped != nil {
		err = stopped
	}
	parts := yamlError.FindStringSubmatch(err.Error()) // it matches any text
	line, _ := strconv.Atoi(parts[1])
	if parserError.MatchString(parts[2]) {
		line++
	}
	fault := d.errorAt(min(max(line, 1), countLines(d.text)), fmt.Errorf("not valid YAML: %.200s", parts[2]))
	fault.Foreign = !resemblesManifest(d.text)
	if bytes.ContainsRune(d.text, 0) {
		fault.Cause = errNotUTF8
	}
	return fault
}

// Fault returns an error at the line of a value or, if it is absent, of its nearest parent.
func (d Document) Fault(at jsontext.Pointer, cause error) *Error {
	_, line := d.locate(at)
	return d.errorAt(line, cause)
}

// errorAt counts lines from the text's start, which is 1.
func (d Document) errorAt(line int, cause error) *Error {
	if d.rendered {
		line = 1
	}
	return &Error{File: d.File, Line: d.Line + line - 1, Cause: cause}
}

// locate returns the node at a pointer, or nil, and the line of the last step that was found.
func (d Document) locate(at jsontext.Pointer) (n *yaml.Node, line int) {
	first := 1
	if d.item != nil {
		n = d.item()
		first = n.Line
	} else {
		n, _ = nodes(d.text) // JSON that is no YAML keeps its first line
	}
	line = first
	for token := range at.Tokens() {
		parent := cmp.Or(n, &yaml.Node{})
		n = nil
		for i, child := range parent.Content {
			isKey := parent.Kind == yaml.MappingNode && i%2 == 0
			if isKey && child.Value == token {
				n, line = parent.Content[i+1], child.Line
			} else if parent.Kind == yaml.SequenceNode && strconv.Itoa(i) == token {
				n, line = child, child.Line
			}
		}
	}
	return n, line - first + 1
}
