package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/admitfn/admitfn/local/internal/parallel"
)

// parsed is what one text between markers holds: values, or a fault.
type parsed struct {
	source source
	docs   []Document
	fault  *Error
}

// documents returns the values of a stream that are not empty, and its faults, in order.
func documents(name string, r io.Reader, strict bool) []parsed {
	var all []parsed
	for text, fault := range split(r) {
		all = append(all, parsed{source: text, fault: fault})
	}
	parallel.Each(len(all), func(i int) {
		p := &all[i]
		if p.fault == nil {
			p.docs, p.fault = p.source.parse(name, strict)
		}
		if p.fault != nil {
			p.fault.File = name
		}
		p.source, p.docs = source{}, slices.DeleteFunc(p.docs, func(doc Document) bool { return doc.JSON.Kind() == 'n' })
	})
	return all
}

// source is one document's text, in UTF-8 with "\n" line endings. It starts at
// its first line that is neither blank nor a comment.
type source struct {
	line int
	text []byte
}

// split cuts a stream into documents before any is parsed, so that a broken one
// does not hide the next, and an endless one is not read to its end.
func split(r io.Reader) iter.Seq2[source, *Error] {
	return func(yield func(source, *Error) bool) {
		scanner := bufio.NewScanner(inUTF8(r))
		scanner.Buffer(nil, maxSize+len("\r\n"))
		scanner.Split(anyLineEnding)
		var doc source
		size, start, number := 0, 1, 0
		flush := func() bool {
			done := doc
			doc, size, start = source{}, 0, number
			return done.text == nil || yield(done, nil)
		}
		for size <= maxSize && scanner.Scan() {
			number++
			// Files that were joined with cat each bring their own byte order mark.
			line := bytes.TrimPrefix(scanner.Bytes(), []byte("\uFEFF"))
			rest, marked := cutMarker(line)
			if (marked || doc.endsBefore(line)) && !flush() {
				return
			}
			size += len(rest) + min(size, 1)
			if doc.text == nil && preamble(rest) {
				size = max(size, 1)
				continue
			}
			if doc.text == nil {
				doc.line, start = number, number
			}
			doc.text = append(append(doc.text, rest...), '\n')
		}
		switch err := scanner.Err(); {
		case size > maxSize || errors.Is(err, bufio.ErrTooLong):
			yield(source{}, &Error{Line: start, Cause: fmt.Errorf("the document is over %d MiB; the rest of the file is not read", maxSize>>20)})
		case err != nil:
			yield(source{}, &Error{Line: number, Cause: withoutPath(err)})
		default:
			flush()
		}
	}
}

// cutMarker removes a leading "---" or "...", which YAML allows nowhere inside a document.
func cutMarker(line []byte) (rest []byte, found bool) {
	marked := bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))
	if marked && (len(line) == 3 || line[3] == ' ' || line[3] == '\t') {
		return line[3:], true
	}
	return line, false
}

func preamble(line []byte) bool {
	text := bytes.TrimSpace(line)
	return len(text) == 0 || text[0] == '#' || bytes.HasPrefix(line, []byte("%YAML"))
}

// endsBefore finds the seam between JSON objects that follow each other, as jq prints them.
func (s source) endsBefore(line []byte) bool {
	return bytes.HasPrefix(line, []byte("{")) && bytes.HasPrefix(s.text, []byte("{")) && bytes.HasSuffix(bytes.TrimSpace(s.text), []byte("}"))
}

func anyLineEnding(data []byte, atEOF bool) (advance int, line []byte, err error) {
	at := bytes.IndexAny(data, "\r\n")
	switch {
	case at < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case at < 0 || (!atEOF && data[at] == '\r' && at == len(data)-1):
		return 0, nil, nil
	case bytes.HasPrefix(data[at:], []byte("\r\n")):
		return at + 2, data[:at], nil
	}
	return at + 1, data[:at], nil
}

// inUTF8 tells the encoding by the byte order mark or, as YAML prescribes, by the
// zero bytes of a first character that is ASCII.
func inUTF8(r io.Reader) io.Reader {
	in := bufio.NewReader(r)
	head, err := in.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return failing{err}
	case len(head) < 2:
	case len(head) == 4 && head[0] == 0 && head[1] == 0:
		return filled{utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewDecoder().Reader(in)}
	case len(head) == 4 && head[2] == 0 && head[3] == 0:
		return filled{utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder().Reader(in)}
	case head[0] == 0 || string(head[:2]) == "\xFE\xFF":
		return filled{unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(in)}
	case head[1] == 0 || string(head[:2]) == "\xFF\xFE":
		return filled{unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(in)}
	}
	return filled{in}
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

// filled reads until the buffer is full. A Scanner searches a line from its start after
// every read, so a long line that came in small pieces would take quadratic time.
type filled struct{ r io.Reader }

func (f filled) Read(p []byte) (int, error) {
	n, err := io.ReadFull(f.r, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// parse tries JSON first, which is quicker and has escapes that the YAML parser lacks.
func (s source) parse(file string, strict bool) ([]Document, *Error) {
	text := bytes.TrimSpace(s.text)
	if len(text) == 0 || (text[0] != '{' && text[0] != '[') {
		return s.parseYAML(file, strict)
	}
	docs, err := values(Document{file, s.line, s.text}, jsontext.NewDecoder(bytes.NewBuffer(s.text)))
	if err == nil {
		if fault := s.checkDepth(); fault != nil {
			return nil, fault
		}
		return docs, nil
	}
	docs, fault := s.parseYAML(file, strict)
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	quoted := bytes.HasPrefix(bytes.TrimLeft(text, "[{ \t\n"), []byte(`"`))
	if fault != nil && ok && quoted && !errors.Is(err, jsontext.ErrDuplicateName) && !errors.Is(fault, errTooDeep) {
		offset := min(int(bad.ByteOffset), len(s.text)-1)
		fault = &Error{Line: s.line + lines(s.text[:offset]), Cause: fmt.Errorf("not valid JSON: %w", bad.Err)}
	}
	return docs, fault
}

func (s source) checkDepth() *Error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(s.text))
	for _, end := decoder.ReadToken(); end == nil; _, end = decoder.ReadToken() {
		if decoder.StackDepth() > maxDepth {
			return &Error{Line: s.line + lines(s.text[:decoder.InputOffset()]), Cause: errTooDeep}
		}
	}
	return nil
}
