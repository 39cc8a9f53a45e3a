package clonetoken

import (
	"bytes"
	"context"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/cache"
)

// minBits is the size of CDI's own key, and the least that PS256 allows.
const minBits = 2048

// KeyID returns the kid of the tokens that a key signs, which a probe reports too:
// the first 16 hex digits of the SHA-256 of the public key in PKIX DER form.
func KeyID(public *rsa.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(public) // it fails only for other types of key
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:8])
}

type key struct {
	id      string
	private *rsa.PrivateKey
}

// keyring holds the secret's keys, at least one. The first signs and all verify.
type keyring []key

func (r keyring) signer() key { return r[0] }

func cacheKeys(env admission.Env) *cache.Value[keyring] {
	return cache.New(env.Now, func(ctx context.Context) (keyring, cache.Life, error) {
		life := cache.Life{Fresh: 5 * time.Minute, Usable: time.Hour}
		keys, err := fetchKeys(ctx, env)
		if err != nil { // while the last good keys serve, no request fails that would show it
			env.Log.WarnContext(ctx, "the signing key could not be refreshed; the last good one, if any, serves until it is an hour old", "error", err.Error())
		}
		return keys, life, err
	})
}

// fetchKeys takes the whole secret or none of it. Its errors reach users, so
// they hold nothing that came from the secret, not even a parser's message.
func fetchKeys(ctx context.Context, env admission.Env) (keyring, error) {
	text, err := env.Key(ctx)
	if err != nil {
		return nil, fmt.Errorf("fetch the signing key: %w", err)
	}
	var keys keyring
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		private, err := parseKey(block)
		if err != nil {
			return nil, fmt.Errorf("signing key %d of the secret %w", len(keys)+1, err)
		}
		keys = append(keys, key{KeyID(&private.PublicKey), private})
	}
	switch {
	// pem.Decode passes over a damaged block, which would make the next key the signer.
	case bytes.Count(text, []byte("-----BEGIN")) != len(keys) || bytes.Count(text, []byte("-----END")) != len(keys):
		return nil, errors.New("the signing key is corrupt: its secret holds a damaged PEM block")
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("the signing key is missing: its secret is empty")
	case len(keys) == 0:
		return nil, errors.New("the signing key is not PEM; if it comes from a Kubernetes Secret, decode the base64 first")
	}
	return keys, nil
}

// parseKey's errors complete a sentence about the key.
func parseKey(block *pem.Block) (*rsa.PrivateKey, error) {
	private, err := jwt.ParseRSAPrivateKeyFromPEM(pem.EncodeToMemory(block))
	otherForm := block.Type != "RSA PRIVATE KEY" && block.Type != "PRIVATE KEY"
	switch {
	case strings.HasPrefix(block.Type, "ENCRYPTED"), block.Headers["DEK-Info"] != "":
		return nil, errors.New("is encrypted; store it with no passphrase")
	case strings.HasSuffix(block.Type, "PUBLIC KEY"):
		return nil, errors.New("is a public key; store the private one")
	case otherForm, errors.Is(err, jwt.ErrNotRSAPrivateKey):
		return nil, errors.New("is not an RSA key in PKCS#1 or PKCS#8 form")
	case err != nil:
		return nil, errors.New("is corrupt")
	case private.N.BitLen() < minBits:
		return nil, fmt.Errorf("has %d bits; want at least %d", private.N.BitLen(), minBits)
	}
	return private, nil
}
