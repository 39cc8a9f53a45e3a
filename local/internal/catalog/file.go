package catalog

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/config"
)

// Enabled is a function that the configuration turns on.
type Enabled struct {
	admission.Function
	// Settings is its part of the file, as JSON, and Config the same after checking.
	Settings jsontext.Value
	Config   *config.Config
}

// Load reads a configuration file. With no path, every function is on with its defaults.
func Load(path string) ([]Enabled, error) {
	if path == "" {
		parts := map[string]jsontext.Value{}
		for _, name := range Names() {
			parts[name] = jsontext.Value("{}")
		}
		return enable(parts)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	enabled, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return enabled, nil
}

// Parse reads a configuration in YAML or JSON. The result is in the order of [All].
func Parse(text []byte) ([]Enabled, error) {
	raw, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, err
	}
	var parts map[string]jsontext.Value
	if err := config.Decode("the configuration", raw, &parts); err != nil {
		return nil, err
	}
	if len(parts) == 0 {
		return nil, fmt.Errorf("no function is named; write for example %q", "gomaxprocs: {}")
	}
	return enable(parts)
}

func enable(parts map[string]jsontext.Value) ([]Enabled, error) {
	var enabled []Enabled
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		fn, err := Find(name)
		if err != nil {
			return nil, config.UnknownKey(name, name, Names())
		}
		cfg, err := fn.Configure(parts[name])
		if err != nil {
			return nil, err
		}
		enabled = append(enabled, Enabled{fn, parts[name], cfg})
	}
	return enabled, nil
}
