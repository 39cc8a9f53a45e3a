// Package render finds the manifests in files and folders as a deploy tool would apply them. It
// renders kustomizations and charts, and follows Flux's and Argo CD's objects to what they deploy.
//
// The files may come from anybody's pull request. Without [Options.Fetch], nothing in them can make
// this package use the network or run a program other than helm. Nothing makes it read outside the repository.
package render

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/admitfn/admitfn/shared/kube/snapshot"

	"golang.org/x/sync/errgroup"

	"github.com/admitfn/admitfn/local/internal/manifest"
)

// Options say how to read the paths.
type Options struct {
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// Exclude holds globs, for a name or for a path below a folder that was named.
	Exclude []string
	// Other lists files with another purpose, such as the configuration. They are left out of folders.
	Other []string
	// Private is a file that nothing may read, such as a kubeconfig.
	Private string
	// Values, the texts of values files, and Namespace are for the charts that nothing deploys. Release is for all.
	Values             [][]byte
	Namespace, Release string
	// KubeVersion and Served tell charts about the cluster. Either may be empty.
	KubeVersion string
	Served      []snapshot.Resource
	// Fetch allows the network.
	Fetch bool
	// Progress, if set, is told of each rendering.
	Progress func(text string)
}

// Input is what the paths hold.
type Input struct {
	// Groups are the sets of objects that are applied together. The first has what Flux and Argo CD deploy and the plain manifests,
	// if all that goes to one cluster, and else nothing. Each further cluster, each kustomization and each chart is another.
	Groups [][]manifest.Object
	// State has the objects of the state's paths.
	State   []manifest.Object
	Errors  []*manifest.Error
	LeftOut map[Reason][]string
}

// Reason says why a file or a folder was left out.
type Reason string

const (
	foreign   Reason = "with no Kubernetes object"
	encrypted Reason = "that SOPS has encrypted whole"
	skipped   Reason = "(hidden, in a chart or outside the repository), reviewed only if named"
)

// missingFactError says what could not be rendered for want of something, and how to supply that.
type missingFactError struct{ error }

func missingFact(format string, args ...any) error {
	return missingFactError{fmt.Errorf(format, args...)}
}

func isMissingFact(err error) bool { return errors.As(err, &missingFactError{}) }

// pipeIt is the cure for what only another program can render.
const pipeIt = "leave it out with --exclude, and pipe what it makes to admitfn review -"

// group is what a file, a kustomization or a chart gives, or what one deployer applies.
type group struct {
	manifest.Set
	scope
	// sources are the real paths of the files that it is made from, also after an error.
	sources []string
	// guesses say what it was rendered without.
	guesses []string
	// cluster stands for the one that it goes to: the folder in which its first deployer stands. depth counts the deployers.
	cluster string
	depth   int
}

// loader is one call of [Load].
type loader struct {
	Options
	Input
	// scratch is the real path of a folder for copies and downloads.
	scratch string
	// apiVersions has the flags that tell charts what the cluster serves.
	apiVersions map[string]bool
	// idle has the kustomize processes that wait for work.
	idle chan *builder
	// downloads holds a func() (folder string, err error) for each chart and Git revision.
	downloads sync.Map
}

// Load reads files, folders with all that is under them, and for "-" standard input. The state may hold
// the sources, ConfigMaps and Secrets that Flux's objects name. The error is for options that make no sense.
func Load(ctx context.Context, paths, state []string, opts Options) (Input, error) {
	for _, glob := range opts.Exclude {
		if !doublestar.ValidatePattern(glob) {
			return Input{}, fmt.Errorf("--exclude %q: %w", glob, doublestar.ErrBadPattern)
		}
	}
	l := &loader{Options: opts, apiVersions: map[string]bool{}, idle: make(chan *builder, runtime.GOMAXPROCS(0))}
	l.LeftOut = map[Reason][]string{}
	l.scratch, _ = os.MkdirTemp(realPath(os.TempDir()), "admitfn-review-") // if that fails, so does each use
	defer os.RemoveAll(l.scratch)
	defer l.stopBuilders()
	l.serve(opts.Served)
	if len(opts.Served) == 0 {
		l.serve(stableKinds())
	}

	stored := l.read(ctx, finder{loader: l}, state, release{})
	for _, u := range stored {
		l.State = append(l.State, u.Objects...)
	}
	l.serve(manifest.Defined(l.State))
	units := l.read(ctx, finder{loader: l, scope: scope{exclude: l.Exclude}, other: l.Other}, paths, release{name: l.Release, values: l.Values})
	deployed := l.follow(ctx, units)
	units = slices.DeleteFunc(units, func(u *unit) bool { return u.deployed })
	if len(opts.Values) > 0 && len(l.Errors) == 0 && !slices.ContainsFunc(units, (*unit).isChart) {
		return Input{}, errors.New("--values is for charts that no HelmRelease or Application deploys, and the input has none")
	}
	l.collect(stored, units, deployed)
	return l.Input, nil
}

// read returns what is under some paths, with its objects.
func (l *loader) read(ctx context.Context, found finder, paths []string, r release) []*unit {
	found.seen = map[string]bool{}
	for _, argument := range paths {
		found.report(argument, found.addArgument(argument))
	}
	l.renderEach(len(found.rendered), func(i int) {
		u := found.rendered[i]
		at := u.at(filepath.Dir(u.resolved))
		if u.isChart() {
			u.fail(l.renderChart(ctx, at, r, &u.group))
		} else {
			u.fail(l.renderKustomization(ctx, at, buildRequest{}, &u.group))
		}
	})
	return append(found.readFiles(), found.rendered...)
}

// renderEach calls render for each index below n, on all processors.
func (l *loader) renderEach(n int, render func(i int)) {
	var renderers errgroup.Group
	renderers.SetLimit(cap(l.idle))
	for i := range n {
		if l.Progress != nil {
			l.Progress(fmt.Sprintf("rendering %d of %d", i+1, n))
		}
		renderers.Go(func() error {
			render(i)
			return nil
		})
	}
	_ = renderers.Wait() // none fails
}

// collect puts together the units that nothing deploys, and what Flux and Argo CD do deploy.
func (l *loader) collect(stored, units []*unit, deployed []*group) {
	isState := map[string]bool{}
	for _, u := range stored {
		isState[u.resolved] = u.resolved != ""
	}
	var all []*group
	for _, u := range units {
		all = append(all, &u.group)
	}
	all = append(all, deployed...)
	for _, g := range all {
		alsoState := slices.ContainsFunc(g.sources, func(source string) bool { return isState[source] })
		for i := range g.Objects {
			g.Objects[i].AlsoState = alsoState
		}
	}
	l.Groups = groupsOf(units, deployed)

	isInput := map[string]bool{} // by the real paths of files, and of the folders above them
	report := func(g *group) {
		l.Errors, l.LeftOut[encrypted] = append(l.Errors, g.Errors...), append(l.LeftOut[encrypted], g.Encrypted...)
	}
	for _, g := range all {
		report(g)
		for _, source := range g.sources {
			for at := source; at != filepath.Dir(at); at = filepath.Dir(at) {
				isInput[at] = true
			}
		}
	}
	l.LeftOut[skipped] = slices.DeleteFunc(l.LeftOut[skipped], func(path string) bool { return isInput[realPath(path)] })
	l.State = nil
	for _, u := range stored {
		if !isInput[u.resolved] {
			report(&u.group)
			l.State = append(l.State, u.Objects...)
		}
	}
}

// groupsOf returns [Input.Groups]. What is deployed comes before plain files, so that a runbook or an example is the one refused.
func groupsOf(units []*unit, deployed []*group) [][]manifest.Object {
	var roots, plain []*group
	var alone [][]manifest.Object
	for _, u := range units {
		switch {
		case u.isRoot:
			roots = append(roots, &u.group)
		case u.plain:
			plain = append(plain, &u.group)
		default:
			alone = append(alone, u.Objects)
		}
	}
	own, apart := byCluster(slices.Concat(roots, deployed, plain))
	if len(own) != 1 {
		own = slices.Insert(own, 0, nil)
	}
	return slices.Concat(own, alone, apart)
}

// fileError is an error about a file as a whole. It names the file once.
func fileError(path string, err error) *manifest.Error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &manifest.Error{File: path, Cause: err}
}
