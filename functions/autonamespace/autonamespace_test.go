package autonamespace

import (
	"testing"

	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

func TestLaws(t *testing.T) { admissiontest.Suite{Function: Function()}.Run(t) }

func FuzzReview(f *testing.F) { admissiontest.Suite{Function: Function()}.Fuzz(f) }
