package manifest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Extensions are those of the files that are read in a folder.
func Extensions() []string { return []string{"yaml", "yml", "json"} }

// Load reads files, folders with all that is under them, and for "-" standard input.
func Load(paths []string, stdin io.Reader) *Set {
	s := &Set{}
	for _, path := range paths {
		if path == "-" {
			s.Read("<stdin>", stdin)
		} else if info, err := os.Stat(path); err != nil || !info.IsDir() {
			s.readFile(path)
		} else if s.readFolder(path) == 0 {
			s.failed(path, errors.New("the folder holds no .yaml, .yml or .json file"))
		}
	}
	return s
}

// readFolder returns how many files it tried. It leaves out hidden entries, such as
// .github, and links to folders, which may form a loop.
func (s *Set) readFolder(folder string) (tried int) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		s.failed(folder, err)
		return 1
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			tried += s.readFolder(path)
		case slices.Contains(Extensions(), strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))):
			s.readFile(path)
			tried++
		}
	}
	return tried
}

func (s *Set) readFile(path string) {
	file, err := os.Open(path)
	if err != nil {
		s.failed(path, err)
		return
	}
	defer file.Close()
	s.Read(path, file)
}

func (s *Set) failed(path string, err error) {
	s.Errors = append(s.Errors, &Error{File: path, Cause: withoutPath(err)})
}

func withoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}
