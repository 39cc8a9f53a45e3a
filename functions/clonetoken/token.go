package clonetoken

import (
	"cmp"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// issuer tells a short token from the controller's long one.
	issuer         = "cdi-apiserver"
	cloneOperation = "Clone"
	// backdate covers a controller whose clock is behind ours.
	backdate = time.Minute
	// leeway is what CDI's controller allows on each of a token's times.
	leeway = 10 * time.Second
)

// clone is what a token permits.
type clone struct {
	from source
	to   ref
}

// claims is the payload of CDI's tokens.
type claims struct {
	jwt.RegisteredClaims
	Operation string `json:"operation"`
	// Misspelt is the name under which CDI read the operation up to v1.56.
	Misspelt  string `json:"opertation"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Resource  struct {
		Group    string `json:"group"`
		Version  string `json:"version"`
		Resource string `json:"resource"`
	} `json:"resource"`
	Params struct {
		TargetNamespace string `json:"targetNamespace"`
		TargetName      string `json:"targetName"`
		UID             string `json:"uid,omitempty"`
	} `json:"params"`
}

func (c clone) claims() *claims {
	out := &claims{Operation: cloneOperation, Misspelt: cloneOperation, Name: c.from.Name, Namespace: c.from.Namespace}
	out.Resource.Version, out.Resource.Resource = "v1", "persistentvolumeclaims"
	if c.from.kind == snapshot {
		out.Resource.Group, out.Resource.Resource = "snapshot.storage.k8s.io", "volumesnapshots"
	}
	out.Params.TargetNamespace, out.Params.TargetName = c.to.Namespace, c.to.Name
	return out
}

// isClone takes either spelling. CDI's upload tokens have the same key and issuer.
func (c *claims) isClone() bool {
	return cmp.Or(c.Operation, c.Misspelt) == cloneOperation && cmp.Or(c.Misspelt, c.Operation) == cloneOperation
}

// covers compares what CDI's controller does. A UID never fits, as the target's claim has none yet.
func (c *claims) covers(asked clone) bool {
	want := asked.claims()
	sameSource := c.Name == want.Name && c.Namespace == want.Namespace && c.Resource.Resource == want.Resource.Resource
	return sameSource && c.Params == want.Params
}

func (k key) sign(c clone, now time.Time, lifetime time.Duration) (string, error) {
	payload, start := c.claims(), jwt.NewNumericDate(now.Add(-backdate))
	payload.RegisteredClaims = jwt.RegisteredClaims{Issuer: issuer, IssuedAt: start, NotBefore: start, ExpiresAt: jwt.NewNumericDate(now.Add(lifetime))}
	token := jwt.NewWithClaims(jwt.SigningMethodPS256, payload)
	token.Header["kid"] = k.id
	text, err := token.SignedString(k.private)
	if err != nil {
		return "", fmt.Errorf("sign the token: %w", err)
	}
	return text, nil
}

// justSigned reports whether this key signed the token for this clone in the last few
// seconds. Such a token is kept, so that a second call for the same write changes nothing.
func (k key) justSigned(token string, c clone, now time.Time, lifetime time.Duration) bool {
	got, err := keyring{k}.open(token, now)
	if err != nil {
		return false
	}
	hasBothSpellings := got.Operation == cloneOperation && got.Misspelt == cloneOperation
	age := now.Add(lifetime).Sub(got.ExpiresAt.Time).Abs()
	return hasBothSpellings && got.covers(c) && age <= min(leeway, lifetime/2)
}

// open checks a token's algorithm, signature, issuer and times. Every key is
// tried, since CDI's own tokens have no kid.
func (r keyring) open(token string, now time.Time) (*claims, error) {
	var got claims
	parser := jwt.NewParser(jwt.WithIssuer(issuer), jwt.WithExpirationRequired(), jwt.WithIssuedAt(),
		jwt.WithLeeway(leeway), jwt.WithTimeFunc(func() time.Time { return now }))
	_, err := parser.ParseWithClaims(token, &got, func(t *jwt.Token) (any, error) {
		if t.Method != jwt.SigningMethodPS256 { // the library's own check would blame the key
			return nil, jwt.ErrInvalidKeyType
		}
		var set jwt.VerificationKeySet
		for _, k := range r {
			set.Keys = append(set.Keys, &k.private.PublicKey)
		}
		return set, nil
	})
	return &got, err
}
