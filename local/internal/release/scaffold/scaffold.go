// Package scaffold writes a new function that works as it is, laid out like the
// built-in ones, and a Go module for it if there is none. It overwrites nothing.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"go/token"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"text/template"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/admitfn/admitfn/local/internal/release"
	"github.com/admitfn/admitfn/shared/config"
)

//go:embed templates
var templates embed.FS

// Options say what to write.
type Options struct {
	Name string
	// Module is the path of a new Go module. It may be empty inside one that exists.
	Module string
	// Replace is a checkout of admitfn for a new module to build against.
	Replace string
	// Taken lists the names of the functions that there are already.
	Taken []string
}

// values fill in the templates. A new go.mod asks for admitfn by Replace or Version; with neither, for the latest.
type values struct {
	Options
	Admitfn, Version string
}

// Write adds the function, or nothing at all, and says what is left to do. It goes into the
// current folder's module; else a new one if the options name it; else the nearest one above.
func Write(opts Options, out io.Writer) error {
	if err := checkName(opts.Name, opts.Taken); err != nil {
		return err
	}
	v, files := values{Options: opts, Admitfn: release.Module}, map[string][]byte{}
	top, existing := enclosingModule()
	isNew := opts.Module != "" && opts.Module != existing
	var err error
	switch {
	case isNew && top == "." && existing != "":
		err = fmt.Errorf("go.mod names the module %s, not %s; leave --module out to add the function to it", existing, opts.Module)
	case isNew:
		top, err = ".", v.newModule(files)
	case existing == "":
		err = errors.New("there is no go.mod here; name the new module, as in --module example.com/acme")
	case opts.Replace != "":
		err = fmt.Errorf("--replace is for a new module, and go.mod is not changed; use: go mod edit -replace %s=%s", release.Module, opts.Replace)
	default:
		v.Module = existing
	}
	folder := filepath.Join(top, "functions", v.Name)
	if err := errors.Join(err, v.render("templates/function", folder, files)); err != nil {
		return err
	}

	names := slices.Sorted(maps.Keys(files))
	for _, name := range append([]string{folder}, names...) {
		if _, err := os.Lstat(name); err == nil {
			return fmt.Errorf("%s is there already, so nothing was written", name)
		}
	}
	for _, name := range names {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, files[name], 0o644)); err != nil {
			return err
		}
		fmt.Fprintln(out, "wrote", name)
	}
	if !isNew {
		fmt.Fprintf(out, "\nIn main.go, import %q and add the function:\n  command.Main(..., %s.Function())\n", v.Module+"/functions/"+v.Name, v.Name)
	}
	fmt.Fprintln(out, "\nNext:\n  go mod tidy && go test ./...\n  go run . up")
	return nil
}

func checkName(name string, taken []string) error {
	// These mean something else to Go, or in the files that import the function.
	reserved := []string{"main", "init", "nil", "internal", "vendor", "testdata", "documentation", "command", "awsenv", "awslambda", "gcpenv", "framework"}
	switch {
	case slices.Contains(taken, name):
		return fmt.Errorf("there is a function %s already; choose another name", name)
	case token.IsKeyword(name) || slices.Contains(reserved, name):
		return fmt.Errorf("%q cannot name the function's Go package; choose another name", name)
	}
	return config.CheckName(name)
}

// render fills in each template below from, and files it under its path below to.
func (v values) render(from, to string, files map[string][]byte) error {
	return fs.WalkDir(templates, from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		t, err := template.ParseFS(templates, name)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		err = t.Execute(&text, v)
		name = strings.TrimSuffix(strings.TrimPrefix(name, from), ".tmpl")
		files[filepath.Join(to, strings.Replace(name, "NAME", v.Name, 1))] = text.Bytes()
		return err
	})
}

// enclosingModule returns the way up to the nearest go.mod, and its module's path or "".
func enclosingModule() (up, path string) {
	dir, _ := os.Getwd() // without it, only the current folder is tried
	up = "."
	for range strings.Count(dir, "/") + 1 {
		if text, err := os.ReadFile(filepath.Join(up, "go.mod")); err == nil {
			return up, modfile.ModulePath(text)
		}
		up = filepath.Join(up, "..")
	}
	return "", ""
}

func (v values) newModule(files map[string][]byte) error {
	// This also insists on a dot in the first part, as Google's build does.
	if err := module.CheckPath(v.Module); err != nil {
		return fmt.Errorf("--module: %w; write it as in example.com/acme", err)
	}
	v.Version = runningVersion()
	if v.Replace != "" {
		if text, err := os.ReadFile(filepath.Join(v.Replace, "go.mod")); err != nil || modfile.ModulePath(text) != release.Module {
			return fmt.Errorf("--replace: %s is not the top of a checkout of admitfn", v.Replace)
		}
		if !modfile.IsDirectoryPath(v.Replace) {
			v.Replace = "./" + v.Replace
		}
		v.Replace = modfile.AutoQuote(v.Replace)
	}
	return v.render("templates/module", ".", files)
}

// runningVersion returns the version of admitfn that this program was built from, if Go could fetch it.
func runningVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, m := range append(info.Deps, &info.Main) {
		// Only a module that was downloaded has a sum.
		if m.Path == release.Module && m.Replace == nil && m.Sum != "" {
			return m.Version
		}
	}
	return ""
}
