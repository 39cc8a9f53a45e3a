// Package terminal prints reports for people, in colour if a person is watching.
package terminal

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Style is an ANSI rendition.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Is reports whether w is a terminal that understands escape sequences.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Printer buffers lines. Flush returns the first error in writing them.
type Printer struct {
	*bufio.Writer
	Colour bool
	// Prefix starts every line.
	Prefix string
}

// NewPrinter colours its lines on a terminal, unless NO_COLOR is set.
func NewPrinter(w io.Writer) *Printer {
	return &Printer{Writer: bufio.NewWriter(w), Colour: Is(w) && os.Getenv("NO_COLOR") == ""}
}

// Unsafe reports whether a character could start a new line, steer a terminal or reorder the text around it.
func Unsafe(r rune) bool {
	return unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control))
}

// Clean makes one line of text that may come from a manifest or a server. Unsafe characters become
// spaces, and a space is put into what a CI system would take for a command: GitHub's "::" at the
// start of a line, and "##[" or Azure's "##vso[" anywhere.
func Clean(text string) string {
	text = strings.Map(func(r rune) rune {
		if Unsafe(r) {
			return ' '
		}
		return r
	}, text)
	if strings.HasPrefix(strings.TrimSpace(text), "::") {
		colons := strings.Index(text, "::")
		text = text[:colons+1] + " " + text[colons+1:]
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "##[", "## ["), "##vso[", "## vso[")
}

// Linef prints one line, after [Clean].
func (p *Printer) Linef(style Style, format string, args ...any) {
	text := Clean(fmt.Sprintf(format, args...))
	if p.Colour && style != Plain {
		text = "\x1b[" + string(style) + "m" + text + "\x1b[0m"
	}
	_, _ = p.WriteString(p.Prefix + text + "\n")
}

// Progress returns a function that rewrites one line on a terminal, and does nothing
// elsewhere. The empty text clears the line.
func Progress(w io.Writer) func(text string) {
	if !Is(w) {
		return func(string) {}
	}
	return func(text string) { fmt.Fprintf(w, "\r\x1b[K%.79s", Clean(text)) }
}

// Count writes "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// OneLine joins a text's lines, and cuts it to a number of bytes.
func OneLine(text string, limit int) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
