package render

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
)

func isKustomization(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(file))
}

// kustomizationIn returns the path of a folder's kustomization, or "".
func kustomizationIn(folder string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if file := filepath.Join(folder, name); exists(file) {
			return file
		}
	}
	return ""
}

func rendersItself(folder string) bool {
	return kustomizationIn(folder) != "" || exists(filepath.Join(folder, chartFile))
}

// renderKustomization builds a folder, without what is remote unless that may be fetched.
// Its objects are placed in its kustomization or, if that is generated, in their own files.
func (l *loader) renderKustomization(ctx context.Context, at location, request buildRequest, into *group) error {
	file := kustomizationIn(at.path)
	if _, err := at.resolve(file); err == nil && firstDocument[metav1.TypeMeta](file).Kind == types.ComponentKind {
		into.sources = append(into.sources, at.namedBy(file)...)
		return nil
	}
	request.Folder, request.Bounds, request.Generate = at.path, at.bounds, file == ""
	result, err := l.build(ctx, request)
	if err != nil || result.Error != "" {
		result.Read = append(result.Read, at.namedBy(file)...)
		into.Objects = append(into.Objects, at.deployersAmong(result.Read)...)
	}
	into.sources = append(into.sources, result.Read...)

	shown := at.shown(cmp.Or(file, at.path))
	lines := at.linesOf(result.Objects)
	for _, built := range result.Objects {
		origin, first := shown, len(into.Objects)
		if built.Origin != "" {
			origin = at.shown(at.join(built.Origin))
		}
		into.Read(origin, bytes.NewReader(built.Text))
		for i := first; i < len(into.Objects); i++ {
			o := &into.Objects[i]
			written := strings.TrimSuffix(strings.TrimPrefix(o.Name, request.Edits.NamePrefix), request.Edits.NameSuffix)
			o.Guesses = append(o.Guesses, built.Guesses...)
			o.Place(origin, cmp.Or(lines[built.Origin][o.Kind+"/"+written], 1))
		}
	}
	if slices.Contains(into.Encrypted, shown) { // name the files themselves
		into.Encrypted = nil
		for _, read := range result.Read {
			into.Encrypted = append(into.Encrypted, at.readFound(read).Encrypted...)
		}
	}
	return result.failure(err)
}

var fileName = regexp.MustCompile(`[^\s/"',=\[\]{}]+`)

// namedBy returns the manifests in a folder that its kustomization mentions, itself or through one of them, or all
// if it has none. Where the folder gives nothing, any of these may be a patch, and so must not be judged on its own.
func (at location) namedBy(kustomization string) []string {
	files, _ := at.files(func(folder string) bool { return kustomizationIn(folder) != "" }) // what cannot be read is reported when it is searched
	files = slices.DeleteFunc(files, func(file string) bool { return !mayBeManifest(file) })
	if kustomization == "" {
		return files
	}
	byName := map[string][]string{}
	for _, file := range files {
		byName[filepath.Base(file)] = append(byName[filepath.Base(file)], file)
	}
	named := []string{kustomization}
	for i := 0; i < len(named); i++ {
		resolved, _ := at.resolve(named[i])
		text, _ := os.ReadFile(resolved) // one that cannot be read names none
		for _, name := range fileName.FindAllString(string(text), -1) {
			named = append(named, byName[name]...)
			delete(byName, name)
		}
	}
	return named
}

// linesOf returns the line of each object in the origins of some, by origin and Kind/name. kustomize keeps no lines.
func (at location) linesOf(objects []builtObject) map[string]map[string]int {
	lines := map[string]map[string]int{"": {}}
	for _, built := range objects {
		if lines[built.Origin] != nil {
			continue
		}
		lines[built.Origin] = map[string]int{}
		for _, o := range at.readFound(at.join(built.Origin)).Objects {
			lines[built.Origin][o.Kind+"/"+o.Name] = o.Line
		}
	}
	return lines
}

// notAFile is what kustomize says of each folder that it passes through on the way to an error.
var notAFile = regexp.MustCompile(`accumulating resources: accumulation err='accumulating resources from '[^']*': it is a folder': `)

// failure words why a build did not give everything. err is that of its process.
func (r buildResult) failure(err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("kustomize: %w", err)
	case r.Refused != "":
		return errors.New(shortLine(r.Refused))
	case r.Unfetched != "":
		return notFetched(shortLine(r.Unfetched))
	case strings.Contains(r.Error, "no 'git' program"):
		return notFetched("a remote base")
	case strings.Contains(r.Error, "external plugins disabled"):
		return missingFact("kustomize's plugins are off, which kustomize build --enable-alpha-plugins --enable-exec would run; %s", pipeIt)
	case r.Error != "":
		return fmt.Errorf("kustomize: %s", shortLine(notAFile.ReplaceAllString(r.Error, "")))
	}
	return nil
}
