// Package catalog lists the functions and reads the configuration file that turns them on.
package catalog

import (
	"fmt"
	"strings"

	"github.com/admitfn/admitfn/functions/autonamespace"
	"github.com/admitfn/admitfn/functions/clonetoken"
	"github.com/admitfn/admitfn/functions/gomaxprocs"
	"github.com/admitfn/admitfn/functions/sidecar"
	"github.com/admitfn/admitfn/functions/volumeguard"
	"github.com/admitfn/admitfn/shared/admission"
)

// All returns every function by name, which is the order in which an API server calls them.
func All() []admission.Function {
	return []admission.Function{
		autonamespace.Function(),
		clonetoken.Function(),
		gomaxprocs.Function(),
		sidecar.Function(),
		volumeguard.Function(),
	}
}

// Names returns the names of [All].
func Names() []string {
	var names []string
	for _, fn := range All() {
		names = append(names, fn.Name)
	}
	return names
}

// Find returns a function by its name.
func Find(name string) (admission.Function, error) {
	for _, fn := range All() {
		if fn.Name == name {
			return fn, nil
		}
	}
	return admission.Function{}, fmt.Errorf("unknown function %q: want one of %s", name, strings.Join(Names(), ", "))
}
