package simulate

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/admitfn/admitfn/shared/admission"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// NoteHead starts the warnings that are review's own, which a cluster would not give.
const NoteHead = "admitfn review: "

// Report holds a result or an error for each object, in input order.
type Report struct {
	Results []*Result
	Errors  []*manifest.Error
	// Failed counts the objects of the input that have an error in place of a result.
	Failed int
}

// Result is what admission does to one object of the input.
type Result struct {
	File      string `json:"file"`
	Line      int    `json:"line"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Operation string `json:"operation"`
	Outcome
	// Pod is what happens to the pods of a workload that is admitted.
	Pod *Outcome `json:"pod,omitzero"`
}

// Outcome is the answer to one write.
type Outcome struct {
	Allowed  bool     `json:"allowed"`
	Denials  []string `json:"denials"`
	Warnings []string `json:"warnings"`
	// MissingFacts repeats those of the warnings that say why the object was not fully judged.
	MissingFacts []string `json:"missingFacts"`
	// Object is the object as admitted or, after a denial, as it was refused. It is nil for one that could not be judged at all.
	Object jsontext.Value `json:"object"`

	// Changes are those of the functions' patches.
	Changes []Change `json:"-"`
	// Withheld describes the changes that a real write would get and a dry run does not.
	Withheld []string `json:"-"`
}

// Title names the object, as in "Deployment shop/web".
func (r *Result) Title() string {
	return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+cmp.Or(r.Name, "(unnamed)"), "/")
}

func (r *Result) key() string { return r.File + string(r.Object) }

// pod returns an empty outcome for an object that makes none.
func (r *Result) pod() *Outcome { return cmp.Or(r.Pod, &Outcome{Allowed: true}) }

// Denied reports whether the object or its pods would be refused.
func (r *Result) Denied() bool { return !r.Allowed || !r.pod().Allowed }

// Warned reports whether the object or its pods have a warning, of whatever kind.
func (r *Result) Warned() bool { return len(r.Warnings)+len(r.pod().Warnings) > 0 }

// LacksFacts reports whether the verdict on the object or its pods may depend on something that was not given.
func (r *Result) LacksFacts() bool { return len(r.MissingFacts)+len(r.pod().MissingFacts) > 0 }

// Changed reports whether the write is admitted with changes. It is false for a nil outcome.
func (o *Outcome) Changed() bool { return o != nil && o.Allowed && len(o.Changes)+len(o.Withheld) > 0 }

// warn shows a repeated warning once, as an API server does.
func (o *Outcome) warn(warnings ...string) { o.Warnings = addOnce(o.Warnings, warnings...) }

func (e *entry) newResult() *Result {
	return &Result{e.File, e.Line, e.Kind, e.Namespace, e.Name, cmp.Or(e.request.Operation, admission.Create), Outcome{Allowed: true}, nil}
}

// wordMissingFacts makes each a warning, once for an object and its pods.
func (r *Result) wordMissingFacts() {
	pod := r.pod()
	pod.MissingFacts = slices.DeleteFunc(pod.MissingFacts, func(fact string) bool { return slices.Contains(r.MissingFacts, fact) })
	for _, o := range []*Outcome{&r.Outcome, pod} {
		for i, fact := range o.MissingFacts {
			o.MissingFacts[i] = NoteHead + fact
		}
		o.warn(o.MissingFacts...)
	}
}

// add takes the entries of one group. It leaves out what an earlier group had in full, as when two clusters apply one folder.
func (r *Report) add(entries []*entry, earlier map[string][]*Result) {
	first := len(r.Results)
	for _, e := range entries {
		// A guess is the likely cause of an error, and overlays may make a base whole.
		isPartOfBase := e.InBase && errors.Is(e.err, e.incomplete)
		if e.err != nil && len(e.Guesses) == 0 && !isPartOfBase {
			fault := e.fault()
			if _, isRepeat := earlier[fault.Error()]; !isRepeat {
				r.Errors, earlier[fault.Error()] = append(r.Errors, fault), nil
				r.Failed++
			}
			continue
		}
		if e.err != nil {
			e.result = e.newResult()
			e.result.MissingFacts = addOnce(nil, e.Guesses...)
		}
		if e.InBase {
			e.result.MissingFacts, e.result.pod().MissingFacts = nil, nil
		}
		e.result.wordMissingFacts()
		if !slices.ContainsFunc(earlier[e.result.key()], func(other *Result) bool { return reflect.DeepEqual(other, e.result) }) {
			r.Results = append(r.Results, e.result)
		}
	}
	for _, result := range r.Results[first:] {
		earlier[result.key()] = append(earlier[result.key()], result)
	}
}
