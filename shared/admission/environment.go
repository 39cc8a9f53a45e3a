package admission

import (
	"os"

	"github.com/admitfn/admitfn/shared/caller"
)

// OptionsFromEnvironment reads ADMITFN_CONFIG, ADMITFN_CALLERS and ADMITFN_DELIVERY.
// No variable can turn authentication off.
func OptionsFromEnvironment() Options {
	return Options{
		Settings: []byte(os.Getenv("ADMITFN_CONFIG")),
		Callers:  os.Getenv(caller.Variable),
		Delivery: Delivery(os.Getenv("ADMITFN_DELIVERY")),
	}
}
