package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

var errTooDeep = fmt.Errorf("the document is nested more than %d levels deep", maxDepth)

func (s source) parseYAML(file string, strict bool) ([]Document, *Error) {
	c := converter{strict: strict, allowance: max(minAliased, aliasFactor*len(s.text)), lossy: !utf8.Valid(s.text)}
	if c.lossy {
		s.text = bytes.ToValidUTF8(s.text, []byte(string(utf8.RuneError)))
	}
	var root, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(s.text))
	err := decoder.Decode(&root)
	if err == nil {
		err = decoder.Decode(&extra)
	}
	if err == nil {
		return nil, &Error{Line: s.line, Cause: errors.New(`a "---" is not at the start of its line`)}
	} else if !errors.Is(err, io.EOF) {
		return nil, s.syntaxError(err)
	}
	if len(root.Content) == 0 {
		return nil, nil
	}
	c.line, c.out = 1, make([]byte, 0, len(s.text))
	if fault := c.value(root.Content[0], 1); fault != nil {
		fault.Line += s.line - 1
		return nil, fault
	}
	text := bytes.TrimLeft(c.out, "\n")
	return []Document{{file, s.line + len(c.out) - len(text), text}}, nil
}

// converter writes a YAML tree as JSON with the same line breaks.
type converter struct {
	strict bool
	// lossy says that the text had bytes that are not UTF-8. Only a comment may hold them.
	lossy bool
	out   []byte
	line  int
	// alias is the outermost alias being expanded, and allowance the bytes that aliases may yet add.
	alias     *yaml.Node
	allowance int
}

func fault(at *yaml.Node, format string, args ...any) *Error {
	return &Error{Line: at.Line, Cause: fmt.Errorf(format, args...)}
}

// visit holds a node to the limits.
func (c *converter) visit(n *yaml.Node, depth int) *Error {
	if c.alias != nil {
		if c.allowance -= len(n.Value) + len(`"",`); c.allowance < 0 {
			return fault(c.alias, "aliases add more than %d KiB and more than %d times the document's size", minAliased>>10, aliasFactor)
		}
		n = c.alias
	}
	if depth > maxDepth+1 {
		return &Error{Line: n.Line, Cause: errTooDeep}
	}
	return nil
}

// through notes that what follows comes by an alias, until the returned function is called.
func (c *converter) through(alias *yaml.Node) (leave func()) {
	outer := c.alias
	if outer == nil {
		c.alias = alias
	}
	return func() { c.alias = outer }
}

func (c *converter) moveTo(n *yaml.Node) {
	if c.alias != nil {
		n = c.alias
	}
	for ; c.line < n.Line; c.line++ {
		c.out = append(c.out, '\n')
	}
}

func (c *converter) value(n *yaml.Node, depth int) *Error {
	if n.Kind == yaml.AliasNode {
		defer c.through(n)()
		n = n.Alias
	}
	level := depth
	if n.Kind != yaml.ScalarNode {
		level++
	}
	if err := c.visit(n, level); err != nil {
		return err
	}
	c.moveTo(n)
	switch n.Kind {
	case yaml.MappingNode:
		return c.mapping(n, depth)
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for i, item := range n.Content {
			if i > 0 {
				c.out = append(c.out, ',')
			}
			if err := c.value(item, depth+1); err != nil {
				return err
			}
		}
		c.out = append(c.out, ']')
		return nil
	}
	text, isString, err := c.scalar(n)
	if isString {
		c.quote(text)
	} else {
		c.out = append(c.out, text...)
	}
	return err
}

func (c *converter) quote(text string) {
	c.out, _ = jsontext.AppendQuote(c.out, text) // it replaces what is not UTF-8, which only !!binary can hold
}

// member is a key of a mapping. alias is set if it was merged in through one.
type member struct {
	name              string
	key, value, alias *yaml.Node
	merged            bool
}

func (c *converter) mapping(n *yaml.Node, depth int) *Error {
	members, err := c.members(make([]member, 0, len(n.Content)/2), n, depth, false)
	if err != nil {
		return err
	}
	// For kubectl the last of equal keys wins, merged or not. At the top, that would
	// hide a whole object whose "---" is missing.
	winners := make(map[string]int, len(members))
	for i, m := range members {
		before, again := winners[m.name]
		own := again && !members[before].merged
		switch {
		case own && !m.merged && c.strict:
			return fault(m.key, "the key %q is given twice", m.name)
		case own && !m.merged && depth == 1 && m.name == "kind":
			return fault(m.key, `the key "kind" is given twice; is a "---" missing between two objects?`)
		case !own || !c.strict:
			winners[m.name] = i
		}
	}
	c.out = append(c.out, '{')
	written := 0
	for i, m := range members {
		if winners[m.name] != i {
			continue
		}
		if written++; written > 1 {
			c.out = append(c.out, ',')
		}
		outer := c.alias
		c.alias = m.alias
		c.moveTo(m.key)
		c.quote(m.name)
		c.out = append(c.out, ':')
		if err := c.value(m.value, depth+1); err != nil {
			return err
		}
		c.alias = outer
	}
	c.out = append(c.out, '}')
	return nil
}

// members appends a mapping's keys in order, with those that "<<" merges in.
func (c *converter) members(all []member, n *yaml.Node, depth int, merged bool) ([]member, *Error) {
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		err := c.visit(key, depth)
		if err == nil && key.Tag == "!!merge" {
			all, err = c.merge(all, value, depth+1)
		} else if err == nil {
			m := member{key: key, value: value, alias: c.alias, merged: merged}
			m.name, err = c.key(key)
			all = append(all, m)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c *converter) merge(all []member, n *yaml.Node, depth int) ([]member, *Error) {
	if n.Kind == yaml.AliasNode {
		defer c.through(n)()
		n = n.Alias
	}
	err := c.visit(n, depth)
	switch {
	case err != nil:
		return nil, err
	case n.Kind == yaml.MappingNode:
		return c.members(all, n, depth, true)
	case n.Kind != yaml.SequenceNode:
		return nil, fault(n, `"<<" needs a mapping or a list of mappings`)
	}
	for i := len(n.Content) - 1; i >= 0 && err == nil; i-- { // the first of a list wins
		all, err = c.merge(all, n.Content[i], depth+1)
	}
	return all, err
}

func (c *converter) key(n *yaml.Node) (string, *Error) {
	if n.Kind == yaml.AliasNode {
		defer c.through(n)()
		n = n.Alias
		if err := c.visit(n, 0); err != nil {
			return "", err
		}
	}
	if n.Kind != yaml.ScalarNode {
		return "", fault(n, `a key must be plain text; if "{{" starts a template here, render it first`)
	}
	text, _, err := c.scalar(n)
	return text, err
}

// scalar returns a string, or the JSON text of any other value.
func (c *converter) scalar(n *yaml.Node) (text string, isString bool, _ *Error) {
	if c.lossy && strings.ContainsRune(n.Value, utf8.RuneError) {
		return "", false, fault(n, "the text is not UTF-8; save the file as UTF-8")
	}
	if n.Style == 0 || n.Tag == "!!bool" {
		// The parser follows YAML 1.2 here, and kubectl 1.1.
		switch n.Value {
		case "true", "True", "TRUE", "yes", "Yes", "YES", "y", "Y", "on", "On", "ON":
			return "true", false, nil
		case "false", "False", "FALSE", "no", "No", "NO", "n", "N", "off", "Off", "OFF":
			return "false", false, nil
		}
	}
	switch n.Tag {
	case "!!null":
		return "null", false, nil
	case "!!int", "!!float", "!!bool", "!!binary":
		var value any
		err := n.Decode(&value)
		if binary, ok := value.(string); ok {
			return strings.ToValidUTF8(binary, string(utf8.RuneError)), true, nil
		}
		number, unfit := json.Marshal(value)
		if err != nil || unfit != nil {
			return "", false, fault(n, "%.40q is not a %s that JSON can hold", n.Value, n.Tag[2:])
		}
		return string(number), false, nil
	}
	return n.Value, true, nil
}
