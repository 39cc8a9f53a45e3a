package doctor

import (
	"context"
	"fmt"
	"regexp"

	"github.com/golang-jwt/jwt/v5"

	"github.com/admitfn/admitfn/functions/clonetoken"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

const cdiSecret = "cdi-api-signing-key"

var reportedKey = regexp.MustCompile(`; key: ok \((\w+)\)`)

// compareKeys checks that CDI would accept our tokens, once a probe has told which key signs them.
func (d *doctor) compareKeys(ctx context.Context, checks []Check) []Check {
	for _, c := range checks {
		if ours := reportedKey.FindStringSubmatch(c.Detail); c.Function == "clonetoken" && ours != nil {
			found := d.compareWithCDI(ctx, ours[1])
			for i := range found {
				found[i].Function, found[i].Route = c.Function, "CDI's key"
			}
			return found
		}
	}
	return nil
}

func (d *doctor) compareWithCDI(ctx context.Context, ours string) (checks []Check) {
	var secrets struct {
		Items []struct {
			admission.Object
			Data struct {
				Public []byte `json:"id_rsa.pub"`
			} `json:"data"`
		} `json:"items"`
	}
	// CDI can be installed in any namespace.
	if err := d.Cluster.Kube().Get(ctx, kube.Path("v1", "secrets", "", "")+"?fieldSelector=metadata.name%3D"+cdiSecret, &secrets); err != nil {
		return []Check{{Status: NotCheckable, Detail: "the Secret " + cdiSecret + " cannot be read: " + err.Error()}}
	}
	if len(secrets.Items) == 0 {
		return []Check{{Status: NotCheckable, Detail: "CDI is not installed: no namespace has the Secret " + cdiSecret}}
	}
	for _, secret := range secrets.Items {
		name := secret.Meta().Namespace + "/" + cdiSecret
		c := Check{Status: WrongKey, Cure: "CDI refuses our tokens, so clones stall: give both the same key, as docs/clonetoken.md describes"}
		switch public, err := jwt.ParseRSAPublicKeyFromPEM(secret.Data.Public); {
		case err != nil:
			c.Detail = name + " has no RSA public key in id_rsa.pub"
		case clonetoken.KeyID(public) != ours:
			c.Detail = fmt.Sprintf("%s holds the key %s, and we sign with %s", name, clonetoken.KeyID(public), ours)
		default:
			c = Check{Status: OK, Detail: name + " holds the key that we sign with"}
		}
		checks = append(checks, c)
	}
	return checks
}
