package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// Extensions are those of the files that are read in a folder.
func Extensions() []string { return []string{"yaml", "yml", "json"} }

func mayBeManifest(file string) bool {
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(file), "."))
	return slices.Contains(Extensions(), extension) || isKustomization(file)
}

// unit is a file of plain manifests, a kustomization or a chart, as it is found under an argument.
type unit struct {
	group
	// path is the file as the user would write it. resolved is absolute and has no link in its folder, or is empty for a pipe.
	path, resolved string
	// named says that it was an argument.
	plain, named bool
	// deployed says that Flux or Argo CD applies it, so it is not judged on its own.
	// isRoot says that it holds their objects, and that these were followed.
	deployed, isRoot bool
}

func (u *unit) isChart() bool { return filepath.Base(u.resolved) == chartFile }

// fail records why it was not rendered in full. For want of something, an object with no JSON stands in.
func (u *unit) fail(err error) {
	if isMissingFact(err) {
		o := manifest.Object{Name: filepath.Dir(u.path), Guesses: []string{err.Error()}}
		o.Place(u.path, 1)
		o.Kind = "Kustomization"
		if u.isChart() {
			o.Kind = "Chart"
		}
		u.Objects = append(u.Objects, o)
	} else if err != nil {
		u.Errors = append(u.Errors, &manifest.Error{File: u.path, Line: 1, Cause: err})
	}
}

// finder sorts what is under the arguments into plain files and things to render.
type finder struct {
	*loader
	// scope is that of the argument which is being searched.
	scope
	// seen holds real paths, so that nothing is reviewed twice. other is [Options.Other], except for the state.
	seen            map[string]bool
	other           []string
	files, rendered []*unit
}

func (f *finder) report(path string, err error) {
	if err != nil {
		f.Errors = append(f.Errors, fileError(path, err))
	}
}

func (f *finder) addArgument(argument string) error {
	info, err := os.Stat(argument)
	isPipe := err == nil && !info.IsDir() && !info.Mode().IsRegular() // as the shell makes of <(helm template ...)
	if isPipe || argument == "-" {
		f.argument, f.bounds = ".", boundsOf(".", f.Options.Private)
		f.files = append(f.files, &unit{group: group{scope: f.scope, cluster: "/"}, path: argument, plain: true, named: true})
		return nil
	}
	f.argument, f.bounds = argument, boundsOf(argument, f.Options.Private)
	isLead := func(file string) bool { return mayBeManifest(file) || realPath(file) != file } // a link may lead to one
	switch resolved, err := f.resolve(argument); {
	case err != nil:
		return err
	case info.IsDir() && !anyFile(resolved, isLead):
		return errors.New("the folder holds no .yaml, .yml or .json file")
	case info.IsDir():
		return f.addFolder(argument, false)
	case f.excluded(argument):
		return nil
	}
	return f.addFile(argument, true)
}

// addFolder searches a folder once, however many links lead to it. Within a chart it looks only for further charts and kustomizations.
func (f *finder) addFolder(folder string, inChart bool) error {
	resolved, err := f.resolve(folder)
	if err != nil { // a link that leads out of bounds
		f.LeftOut[skipped] = append(f.LeftOut[skipped], folder)
	}
	if resolved == "" || f.seen[resolved] {
		return nil
	}
	f.seen[resolved] = true
	entries, err := os.ReadDir(folder)
	isChart := exists(filepath.Join(folder, chartFile))
	inChart = inChart || isChart
	// Links come last, so that a file is known by its own path.
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return int(a.Type()&fs.ModeSymlink) - int(b.Type()&fs.ModeSymlink) })
	for _, entry := range entries {
		switch name, at := entry.Name(), filepath.Join(folder, entry.Name()); {
		case name == ".git" || f.excluded(at):
		case strings.HasPrefix(name, "."):
			f.skip(at)
		case isChart && slices.Contains([]string{"charts", "templates", "crds"}, name): // helm renders these
		case isFolder(at):
			f.report(at, f.addFolder(at, inChart))
		case inChart && name != chartFile && !isKustomization(name):
			f.skip(at)
		case mayBeManifest(name) && !f.isOther(at):
			f.report(at, f.addFile(at, false))
		}
	}
	return err
}

func (f *finder) isOther(file string) bool {
	resolved := realPath(file)
	return resolved != "" && slices.ContainsFunc(f.other, func(other string) bool { return realPath(other) == resolved })
}

// skip records a file or folder that is not searched, if it holds a manifest.
func (f *finder) skip(at string) {
	isManifest := func(file string) bool {
		isNamed := func(o manifest.Object) bool { return o.Name != "" }
		return mayBeManifest(file) && !f.isOther(file) && slices.ContainsFunc(f.readFound(file).Objects, isNamed)
	}
	if resolved, _ := f.resolve(at); anyFile(resolved, isManifest) {
		f.LeftOut[skipped] = append(f.LeftOut[skipped], at)
	}
}

// anyFile reports whether a file, or any below a folder, passes a test.
func anyFile(at string, test func(file string) bool) (found bool) {
	_ = filepath.WalkDir(at, func(file string, _ fs.DirEntry, _ error) error { // what cannot be read holds none
		found = test(file)
		if found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

func (f *finder) addFile(at string, named bool) error {
	resolved, err := f.resolve(at)
	if err != nil {
		return err
	}
	// Flux's kind Kustomization is a plain manifest, whatever its file is called.
	name, list := filepath.Base(at), &f.files
	if name == chartFile || (isKustomization(name) && !strings.Contains(firstDocument[metav1.TypeMeta](resolved).APIVersion, "fluxcd.io/")) {
		resolved, list = filepath.Join(realPath(filepath.Dir(at)), name), &f.rendered // two folders may link to one, and still differ
	}
	if !f.seen[resolved] {
		g := group{scope: f.scope, sources: []string{resolved}, cluster: filepath.Dir(resolved)}
		*list = append(*list, &unit{group: g, path: at, resolved: resolved, named: named, plain: list == &f.files})
	}
	f.seen[resolved] = true
	return nil
}

// readFiles reads and returns the plain files that no kustomization uses. It also marks the bases that one uses.
func (f *finder) readFiles() (files []*unit) {
	used := map[string]bool{}
	for _, u := range f.rendered {
		for _, source := range u.sources {
			used[source] = used[source] || source != u.resolved
		}
	}
	for _, u := range f.rendered {
		for i := range u.Objects {
			u.Objects[i].InBase = used[u.resolved] && !u.isChart() && u.Objects[i].JSON != nil
		}
	}

	var set manifest.Set // one for all, as it holds their allowance for aliases
	for _, u := range f.files {
		switch {
		case used[u.resolved]:
			continue
		case u.path == "-":
			set.ReadRendered("<stdin>", f.Stdin, filepath.Clean)
		case u.resolved == "":
			readInto(&set, u.path, u.path, filepath.Clean)
		default:
			readInto(&set, u.path, u.path, nil)
		}
		u.Set, files = set, append(files, u)
		set.Objects, set.Errors, set.Encrypted = nil, nil, nil
		if !u.named && dropIfForeign(&u.Set) {
			f.LeftOut[foreign] = append(f.LeftOut[foreign], u.path)
		}
	}
	return files
}

func readInto(set *manifest.Set, name, file string, template func(string) string) {
	opened, err := os.Open(file)
	if err != nil {
		set.Errors = append(set.Errors, fileError(name, err))
		return
	}
	defer opened.Close()
	set.ReadRendered(name, opened, template)
}

// readFound reads a file that was found in a folder. It returns an empty set for another tool's.
func (s scope) readFound(file string) (set manifest.Set) {
	if _, err := s.resolve(file); err != nil {
		return manifest.Set{Errors: []*manifest.Error{fileError(s.shown(file), err)}}
	}
	readInto(&set, s.shown(file), file, nil)
	dropIfForeign(&set)
	return set
}

// dropIfForeign takes what one file of a folder gave. If nothing in it resembles a manifest, it drops the errors and returns true.
func dropIfForeign(file *manifest.Set) bool {
	if len(file.Objects) > 0 || len(file.Errors) == 0 {
		return false
	}
	if slices.ContainsFunc(file.Errors, func(err *manifest.Error) bool { return !err.Foreign }) {
		file.Errors[0].Cause = fmt.Errorf("%w; if this file is another tool's, leave it out with --exclude", file.Errors[0].Cause)
		return false
	}
	file.Errors = nil
	return true
}

// firstDocument returns the zero value for a file that is broken. Its renderer then says why.
func firstDocument[T any](path string) (value T) {
	text, _ := os.ReadFile(path)
	if docs, _ := manifest.Settings(path, bytes.NewReader(text)); len(docs) > 0 {
		_ = json.Unmarshal(docs[0].JSON, &value)
	}
	return value
}
