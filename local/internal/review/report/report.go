// Package report writes the results of a review, for people and for CI systems.
//
// Names and messages come from manifests that nobody has vetted. In every format they stay
// text: they cannot steer a terminal, start a CI system's command or break the markup.
package report

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/local/internal/manifest"
	"github.com/admitfn/admitfn/local/internal/review/simulate"
	"github.com/admitfn/admitfn/local/internal/terminal"
)

// Rule is a sort of finding. Its value is the ruleId in SARIF.
type Rule string

// The rules.
const (
	Denied      Rule = "denied"
	Warning     Rule = "warning"
	MissingFact Rule = "missing-fact"
	Error       Rule = "error"
)

// Review is all that one run of review found.
type Review struct {
	simulate.Report
	// FailOn lists what fails a review. A denial always does. [Warning] includes [MissingFact].
	FailOn []Rule
}

// Fails reports whether an object is denied, or has a finding that FailOn names.
func (r Review) Fails() bool {
	return slices.ContainsFunc(r.findings(), func(f finding) bool { return f.fails && f.rule != Error })
}

// finding is one thing to show on a line of a file. Its message is safe to print.
type finding struct {
	file    string
	line    int
	rule    Rule
	message string
	fails   bool
}

// level is the word that SARIF and GitHub both use.
func (f finding) level() string {
	if f.fails {
		return "error"
	}
	return "warning"
}

func (r Review) findings() (all []finding) {
	for _, result := range r.Results {
		all = append(all, r.findingsOf(result)...)
	}
	for _, err := range r.Errors {
		all = append(all, errorFinding(err))
	}
	return all
}

func errorFinding(err *manifest.Error) finding {
	return finding{err.File, max(err.Line, 1), Error, terminal.Clean(err.Cause.Error()), true}
}

func (r Review) findingsOf(result *simulate.Result) (all []finding) {
	add := func(subject string, outcome *simulate.Outcome) {
		for _, denial := range outcome.Denials {
			all = append(all, finding{result.File, result.Line, Denied, terminal.Clean(subject + denial), true})
		}
		for _, warning := range outcome.Warnings {
			rule := Warning
			if slices.Contains(outcome.MissingFacts, warning) {
				rule = MissingFact
			}
			fails := slices.Contains(r.FailOn, rule) || slices.Contains(r.FailOn, Warning)
			all = append(all, finding{result.File, result.Line, rule, terminal.Clean(subject + warning), fails})
		}
	}
	add(result.Title()+": ", &result.Outcome)
	if result.Pod != nil {
		add(result.Title()+", its pods: ", result.Pod)
	}
	return all
}

// summary counts objects. One that has an error is not fully judged, and neither is one that lacks a fact.
type summary struct {
	Objects        int `json:"objects"`
	Changed        int `json:"changed"`
	Denied         int `json:"denied"`
	WithWarnings   int `json:"withWarnings"`
	NotFullyJudged int `json:"notFullyJudged"`
}

func (r Review) summary() summary {
	s := summary{Objects: len(r.Results) + r.Failed, NotFullyJudged: r.Failed}
	for _, result := range r.Results {
		if result.Denied() {
			s.Denied++
		} else if result.Changed() || result.Pod.Changed() {
			s.Changed++
		}
		if result.Warned() {
			s.WithWarnings++
		}
		if result.LacksFacts() {
			s.NotFullyJudged++
		}
	}
	return s
}

func (s summary) String() string {
	text := fmt.Sprintf("%s: %d changed, %d denied, %d with warnings", terminal.Count(s.Objects, "object"), s.Changed, s.Denied, s.WithWarnings)
	if s.NotFullyJudged > 0 {
		text += fmt.Sprintf(", %d not fully judged", s.NotFullyJudged)
	}
	return text
}

// WriteGitHub writes a workflow command for each finding, which GitHub shows on its line, and then the summary.
// GitHub places only the first ten of each level, and prints the rest with no file. So each message starts with its own.
func (r Review) WriteGitHub(w io.Writer) error {
	message := strings.NewReplacer("%", "%25") // line breaks are gone already
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	out := terminal.NewPrinter(w)
	for _, f := range r.findings() {
		file := terminal.Clean(filepath.ToSlash(filepath.Clean(f.file)))
		placed := terminal.Clean(fmt.Sprintf("%s:%d: %s", file, f.line, f.message))
		fmt.Fprintf(out, "::%s file=%s,line=%d,title=admitfn %s::%s\n", f.level(), property.Replace(file), f.line, f.rule, message.Replace(placed))
	}
	out.Linef(terminal.Plain, "%s", r.summary())
	return out.Flush()
}
