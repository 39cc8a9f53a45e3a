// Package catalog holds the list of functions that a command knows, and reads the
// configuration file that turns them on. It knows no function by name.
package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/local/internal/manifest"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// Catalog is a list of functions sorted by name.
type Catalog []admission.Function

// New sorts the functions, and refuses a mistake in a declaration or two functions with the same name.
func New(functions ...admission.Function) (Catalog, error) {
	c := slices.SortedFunc(slices.Values(functions), func(a, b admission.Function) int { return strings.Compare(a.Name, b.Name) })
	for i, fn := range c {
		if err := fn.Validate(); err != nil {
			return nil, err
		}
		if i > 0 && fn.Name == c[i-1].Name {
			return nil, fmt.Errorf("two functions are named %q; rename one", fn.Name)
		}
	}
	return c, nil
}

// Names returns the functions' names.
func (c Catalog) Names() []string {
	var names []string
	for _, fn := range c {
		names = append(names, fn.Name)
	}
	return names
}

// Find returns a function by its name.
func (c Catalog) Find(name string) (admission.Function, error) {
	for _, fn := range c {
		if fn.Name == name {
			return fn, nil
		}
	}
	return admission.Function{}, fmt.Errorf("unknown function %q: want one of %s", name, strings.Join(c.Names(), ", "))
}

// Enabled is a function that the configuration turns on.
type Enabled struct {
	admission.Function
	// Settings is its part of the file, as JSON, and Config the same after checking.
	Settings jsontext.Value
	Config   *config.Config
}

// Enable checks a function's settings. With an error it returns the zero value.
func Enable(fn admission.Function, settings jsontext.Value) (Enabled, error) {
	cfg, err := fn.Configure(settings)
	if err != nil {
		return Enabled{}, err
	}
	// An API server would refuse to register a malformed label. The function is spared this library.
	var given struct {
		Selector *metav1.LabelSelector `json:"namespaceSelector"`
	}
	_ = json.Unmarshal(settings, &given) // its shape has been checked
	if _, err := metav1.LabelSelectorAsSelector(given.Selector); err != nil {
		return Enabled{}, config.Errorf(fn.Name+".namespaceSelector", "%w", err)
	}
	return Enabled{fn, settings, cfg}, nil
}

// Lookup returns the zero value for a function that is not among these.
func Lookup(functions []Enabled, name string) Enabled {
	for _, fn := range functions {
		if fn.Name == name {
			return fn
		}
	}
	return Enabled{}
}

// Load reads a configuration file. With no path, every function is on with its defaults.
func (c Catalog) Load(path string) ([]Enabled, error) {
	if path == "" {
		return c.withDefaults()
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer file.Close()
	return c.read(path, file)
}

func (c Catalog) withDefaults() (all []Enabled, _ error) {
	for _, fn := range c {
		enabled, err := Enable(fn, jsontext.Value("{}"))
		if err != nil {
			return nil, fmt.Errorf("%s cannot run with its defaults, so pass --config: %w", fn.Name, err)
		}
		all = append(all, enabled)
	}
	return all, CheckTimeouts(all)
}

// Parse reads a configuration in YAML or JSON. The result is sorted by name.
func (c Catalog) Parse(text []byte) ([]Enabled, error) {
	return c.read("the configuration", bytes.NewReader(text))
}

// read takes the functions from every document, so a file may hold one for each.
func (c Catalog) read(name string, r io.Reader) ([]Enabled, error) {
	docs, err := manifest.Settings(name, r)
	if err != nil {
		return nil, err
	}
	byName := map[string]Enabled{}
	for _, doc := range docs {
		var parts map[string]jsontext.Value
		if err := config.Decode("the configuration", doc.JSON, &parts); err != nil {
			return nil, doc.Fault("", err)
		}
		for _, function := range slices.Sorted(maps.Keys(parts)) {
			if _, again := byName[function]; again {
				return nil, doc.Fault(jsontext.Pointer("").AppendToken(function), fmt.Errorf("%s is configured twice", function))
			}
			if byName[function], err = c.enable(function, parts[function]); err != nil {
				return nil, doc.Fault(blamed(function, err), err)
			}
		}
	}
	if len(byName) == 0 {
		return nil, &manifest.Error{File: name, Cause: errors.New(`no function is named; write for example "gomaxprocs: {}"`)}
	}
	all := slices.SortedFunc(maps.Values(byName), func(a, b Enabled) int { return cmp.Compare(a.Name, b.Name) })
	if err := CheckTimeouts(all); err != nil {
		return nil, &manifest.Error{File: name, Cause: err}
	}
	return all, nil
}

func (c Catalog) enable(name string, settings jsontext.Value) (Enabled, error) {
	fn, err := c.Find(name)
	if err != nil {
		return Enabled{}, config.UnknownKey(name, name, c.Names())
	}
	if settings.Kind() == 'n' {
		settings = jsontext.Value("{}")
	}
	if err := settings.Compact(jsontext.ReorderRawObjects(true)); err != nil {
		return Enabled{}, fmt.Errorf("%s: %w", name, err)
	}
	return Enable(fn, settings)
}

// blamed returns the value that an error is about, or else the function's whole part.
func blamed(function string, err error) (at jsontext.Pointer) {
	path := function
	if mistake, ok := errors.AsType[*config.Error](err); ok {
		path = mistake.Path
	}
	for token := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		at = at.AppendToken(token)
	}
	return at
}
