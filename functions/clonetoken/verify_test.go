package clonetoken

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestVerifyJudgesEachClaim(t *testing.T) {
	r := newRig(t, trustCaller)
	in := func(seconds int64) int64 { return r.now.Unix() + seconds }
	params := func(namespace, name, uid string) jwt.MapClaims {
		return jwt.MapClaims{"params": map[string]string{"targetNamespace": namespace, "targetName": name, "uid": uid}}
	}
	const misspelt = "opertation"
	// sign changes a token of CDI's for the clone of a/img to b/disk. A nil value removes the claim.
	sign := func(method jwt.SigningMethod, changes jwt.MapClaims) string {
		payload := params("b", "disk", "")
		maps.Copy(payload, jwt.MapClaims{
			"iss": "cdi-apiserver", "iat": in(0), "nbf": in(0), "exp": in(300), "operation": "Clone", "namespace": "a", "name": "img",
			"resource": map[string]string{"resource": "persistentvolumeclaims"},
		})
		maps.Copy(payload, changes)
		maps.DeleteFunc(payload, func(_ string, value any) bool { return value == nil })
		return must(jwt.NewWithClaims(method, payload).SignedString(testKeys()[0]))
	}
	for want, list := range map[string][]jwt.MapClaims{
		"valid-token":   {{}, {"operation": nil, misspelt: "Clone"}, {"sub": "x", "more": 1}, {"nbf": in(8), "iat": in(8)}, {"exp": in(-5)}},
		"expired":       {{"exp": in(-15)}},
		"not-valid-yet": {{"nbf": in(15)}, {"iat": in(15)}},
		"invalid-token": {
			{"iss": "cdi-deployment"}, {"iss": nil}, {"exp": nil}, {"operation": nil}, {"operation": "Upload"},
			{misspelt: "Upload"}, {"operation": "Upload", misspelt: "Clone"}, {"params": "x"},
		},
		"another-clone": {
			{"name": "other"}, {"namespace": "other"}, {"resource": map[string]string{"resource": "volumesnapshots"}}, {"params": nil},
			params("other", "disk", ""), params("b", "other", ""), params("b", "disk", "some-uid"),
		},
	} {
		for _, changes := range list {
			if got := r.verdict(t, sign(jwt.SigningMethodPS256, changes)); got != want {
				t.Errorf("%v gave %s, want %s", changes, got, want)
			}
		}
	}
	good, other := strings.Split(sign(jwt.SigningMethodPS256, nil), "."), strings.Split(sign(jwt.SigningMethodPS256, jwt.MapClaims{"name": "other"}), ".")
	for token, want := range map[string]string{
		sign(jwt.SigningMethodRS256, nil):        "invalid-token",
		good[0] + "." + good[1]:                  "invalid-token",
		"junk":                                   "invalid-token",
		good[0] + "." + good[1] + ".":            "another-key",
		good[0] + "." + good[1] + "." + other[2]: "another-key",
	} {
		if got := r.verdict(t, token); got != want {
			t.Errorf("%.40s gave %s, want %s", token, got, want)
		}
	}
}

func TestATokenLastsForItsLifetime(t *testing.T) {
	for settings, want := range map[string]string{trustCaller: "expired", `{"trust":"caller","lifetime":"10m"}`: "valid-token"} {
		r := newRig(t, settings)
		token := r.minted(t)
		if r.now = r.now.Add(311 * time.Second); r.verdict(t, token) != want {
			t.Errorf("%q: not %s after 311 s", settings, want)
		}
	}
}
