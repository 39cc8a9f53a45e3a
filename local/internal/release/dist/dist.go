// Package dist builds a release: each function's zips, and the Terraform modules that
// deploy them. The same source and Go toolchain give the same bytes, whatever the
// machine, the folder and the time.
package dist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/admitfn/admitfn/shared/admission"
)

// Platform is a GOOS and a GOARCH.
type Platform struct{ OS, Arch string }

// Options describe a release.
type Options struct {
	Out string
	// Version is by default what Git says.
	Version string
	// Functions are those to build, which [Source.Check] has found. None means all.
	Functions []string
	// Commands are the platforms to build admitfn's own command for.
	Commands []Platform
	// Progress is told what is being built, and at last "".
	Progress func(string)
}

// Build writes aws/FUNCTION.zip, gcp/FUNCTION.zip, the archive, the commands and SHA256SUMS in
// place of an earlier release. Other files in the folder stay. It returns the archive's path.
func (s Source) Build(ctx context.Context, opts Options) (string, error) {
	defer opts.Progress("")
	version := cmp.Or(opts.Version, s.gitVersion(ctx))
	if len(version) > 64 || notInAVersion.MatchString(version) {
		return "", fmt.Errorf("--version %q: want up to 64 letters, digits, dots, hyphens and plus signs", version)
	}
	stale, err := earlierRelease(opts.Out)
	if err != nil {
		return "", err
	}
	if len(opts.Functions) == 0 {
		opts.Functions = slices.Sorted(maps.Keys(s.functions))
	}
	files, err := s.zips(ctx, opts, version)
	if err != nil {
		return "", err
	}
	name := "admitfn-" + version
	if files[name+".tar.gz"], err = s.archive(name, files); err != nil {
		return "", err
	}
	for _, platform := range opts.Commands {
		opts.Progress("building the command for " + platform.OS + "/" + platform.Arch)
		name := name + "-" + platform.OS + "-" + platform.Arch
		if files[name+".tar.gz"], err = s.command(ctx, name, platform, version); err != nil {
			return "", err
		}
	}
	files[sumsName] = files.checksums()
	for _, old := range stale { // so that a function that is gone leaves no zip behind
		if err := os.RemoveAll(filepath.Join(opts.Out, old)); err != nil {
			return "", err
		}
	}
	return filepath.Join(opts.Out, name+".tar.gz"), files.write(opts.Out)
}

// zips builds functions side by side, since linking and packing each keep only one processor busy.
func (s Source) zips(ctx context.Context, opts Options, version string) (tree, error) {
	all, zips := tree{}, make([]tree, len(opts.Functions))
	builds, ctx := errgroup.WithContext(ctx)
	builds.SetLimit(runtime.GOMAXPROCS(0))
	for i, function := range opts.Functions {
		zips[i] = tree{}
		builds.Go(func() error { return s.functions[function].build(ctx, version, zips[i]) })
		opts.Progress(fmt.Sprintf("building %s (%d of %d)", function, i+1, len(opts.Functions)))
	}
	err := builds.Wait()
	for _, own := range zips {
		maps.Copy(all, own)
	}
	return all, err
}

var notInAVersion = regexp.MustCompile(`[^\w.+-]`)

// gitVersion returns what "git describe" says of the module, without a leading "v". Outside Git it is admitfn's own version.
func (s Source) gitVersion(ctx context.Context) string {
	out, err := exec.CommandContext(ctx, "git", "-C", s.main.Dir, "describe", "--tags", "--always", "--dirty").Output()
	if err != nil {
		return admission.Version
	}
	return notInAVersion.ReplaceAllString(strings.TrimPrefix(strings.TrimSpace(string(out)), "v"), "-")
}

const sumsName = "SHA256SUMS"

// releaseFile matches a line of SHA256SUMS that names a file of a release.
var releaseFile = regexp.MustCompile(`^[0-9a-f]{64}  ((?:aws|gcp)/[\w-]+\.zip|admitfn-[\w.+-]+\.tar\.gz)$`)

// earlierRelease returns the files that an earlier build wrote to out.
func earlierRelease(out string) (names []string, err error) {
	sums, err := os.ReadFile(filepath.Join(out, sumsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--out must be a folder: %w", err)
	}
	for line := range strings.Lines(string(sums)) {
		match := releaseFile.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			return nil, fmt.Errorf("%s has a %s that is not a release's; choose another --out", out, sumsName)
		}
		names = append(names, match[1])
	}
	return names, nil
}

// archive keeps the repository's layout, in which the Terraform modules find the declarations and the zips.
func (s Source) archive(name string, zips tree) ([]byte, error) {
	files, err := terraformFiles(s.admitfn.Dir)
	err = errors.Join(err, files.load(".", s.admitfn.Dir, "LICENSE", "shared/config/*.yaml"))
	for _, fn := range s.functions {
		err = errors.Join(err, files.load(".", fn.module.Dir, fn.folder()+"/*.yaml"))
	}
	if err != nil {
		return nil, err
	}
	for name, data := range zips {
		files["dist/"+name] = data
	}
	return files.tarball(name)
}

// terraformFiles returns the modules and the examples, without their tests and without
// what an apply in a checkout leaves behind, such as a state or variables with secrets.
func terraformFiles(root string) (tree, error) {
	files := tree{}
	err := fs.WalkDir(os.DirFS(root), "terraform/modules", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir():
			return err
		case entry.Name() == "tests" || strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		}
		return files.load(name, filepath.Join(root, name), "*.tf", "*.yaml", "*.tftpl")
	})
	return files, errors.Join(err, files.load(".", root, "terraform/examples/*/main.tf"))
}

func (s Source) command(ctx context.Context, name string, platform Platform, version string) ([]byte, error) {
	binary, err := s.admitfn.compile(ctx, platform, version, "", "local/cmd/admitfn")
	files := tree{"admitfn": binary}
	if err := errors.Join(err, files.load(".", s.admitfn.Dir, "LICENSE")); err != nil {
		return nil, err
	}
	return files.tarball(name)
}
