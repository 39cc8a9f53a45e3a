package review

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/admitfn/admitfn/local/internal/terminal"
	"github.com/admitfn/admitfn/shared/admission"
)

// WriteDiff writes the objects that admission changes, refuses or warns of, and a count of all.
func WriteDiff(w io.Writer, results []*Result) error {
	out := newPrinter(w)
	var changed, denied, warned int
	for _, r := range results {
		if r.Denied() {
			denied++
		} else if r.changed() || r.Pod.changed() {
			changed++
		}
		if len(r.Warnings) > 0 || (r.Pod != nil && len(r.Pod.Warnings) > 0) {
			warned++
		}
		if !r.silent() || !r.Pod.silent() {
			if err := r.print(out); err != nil {
				return err
			}
			out.Linef(terminal.Plain, "")
		}
	}
	out.Linef(terminal.Bold, "%s: %d changed, %d denied, %d with warnings", terminal.Count(len(results), "object"), changed, denied, warned)
	return out.Flush()
}

// WriteYAML writes the objects that are admitted, each under its diff as a comment.
// One that is refused is only a comment, so its denials also go to diagnostics.
func WriteYAML(w, diagnostics io.Writer, results []*Result) error {
	out, aside := newPrinter(w), newPrinter(diagnostics)
	out.Prefix = "# "
	for _, r := range results {
		_, _ = out.WriteString("---\n")
		if !r.silent() || !r.Pod.silent() {
			if err := r.print(out); err != nil {
				return err
			}
		}
		if r.Denied() {
			if err := r.print(aside); err != nil {
				return err
			}
		}
		if r.Allowed {
			text, err := yaml.JSONToYAML(r.Object)
			if err != nil {
				return fmt.Errorf("write %s as YAML: %w", title(r.Kind, r.Namespace, r.Name), err)
			}
			_, _ = out.Write(text)
		}
	}
	_ = aside.Flush()
	return out.Flush()
}

func (o *Outcome) changed() bool {
	return o != nil && o.Allowed && (o.mints || !bytes.Equal(o.sent, o.Object))
}

func (o *Outcome) silent() bool {
	return o == nil || (o.Allowed && len(o.Warnings) == 0 && !o.changed())
}

func title(kind, namespace, name string) string {
	if name == "" {
		name = "(unnamed)"
	}
	return kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

func (r *Result) print(out *printer) error {
	verdict := r.verdict()
	if r.Operation == admission.Update {
		verdict += " as an update"
	}
	out.Linef(terminal.Bold, "%s:%d: %s: %s", r.file, r.line, title(r.Kind, r.Namespace, r.Name), verdict)
	if err := r.Outcome.print(out, "  "); err != nil || r.Pod.silent() {
		return err
	}
	out.Linef(terminal.Bold, "  its pods: %s", r.Pod.verdict())
	return r.Pod.print(out, "    ")
}

func (o *Outcome) verdict() string {
	switch {
	case !o.Allowed:
		return "denied"
	case o.changed():
		return "changed"
	}
	return "allowed"
}

func (o *Outcome) print(out *printer, indent string) error {
	for _, denial := range o.Denials {
		out.Linef(terminal.Red, "%s%s", indent, denial)
	}
	for _, warning := range o.Warnings {
		out.Linef(terminal.Yellow, "%swarning: %s", indent, warning)
	}
	if !o.changed() {
		return nil
	}
	if o.mints {
		out.Linef(terminal.Green, "%s+ a clone token, which only the deployed function signs", indent)
	}
	return out.diff(indent, o.sent, o.Object)
}
