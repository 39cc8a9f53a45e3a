// Package registry reads manifests and small blobs from registries, over HTTPS only.
//
// go-containerregistry signs in and renews tokens. Its readers do not suit a webhook: they
// take manifests of 100 MiB, sleep for seconds before a retry and see one page of referrers.
package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	maxBytes = 1 << 20
	maxPages = 10
	// accept lists the indexes too, so that a tag resolves to every platform's image and not to one.
	accept = string(types.OCIImageIndex + "," + types.DockerManifestList + "," + types.OCIManifestSchema1 + "," + types.DockerManifestSchema2)
)

// These are a registry's answers about an image. Any other error says nothing about it.
var (
	ErrNotFound = errors.New("not found")
	ErrTooLarge = errors.New("an answer is over the limit of 1 MiB or 10 pages")

	errRefused = errors.New("the repository does not exist, or the function may not read it")
)

// Resolve returns the digest that a tag or a digest names. It asks with HEAD, which Docker Hub does not count as a pull.
func (c *Client) Resolve(ctx context.Context, repository, tag string) (v1.Hash, error) {
	header, _, err := c.read(ctx, http.MethodHead, repository, "manifests/"+tag)
	if errors.Is(err, ErrNotFound) {
		// An ingress says the same of everything while the registry behind it is away.
		err = cmp.Or(c.Check(ctx, repository), err)
	}
	if err != nil {
		return v1.Hash{}, err
	}
	if digest := header.Get("Docker-Content-Digest"); digest != "" {
		return v1.NewHash(digest)
	}
	// The header is optional.
	manifest, err := c.Manifest(ctx, repository, tag)
	return manifest.digest, err
}

// Manifest is an image's manifest, which has layers, or an index, which has manifests.
type Manifest struct {
	SchemaVersion int               `json:"schemaVersion"`
	Layers        []v1.Descriptor   `json:"layers"`
	Manifests     []v1.Descriptor   `json:"manifests"`
	Annotations   map[string]string `json:"annotations"`

	digest v1.Hash
	header http.Header
}

// Manifest reads the manifest of a tag or a digest.
func (c *Client) Manifest(ctx context.Context, repository, tag string) (Manifest, error) {
	return c.manifest(ctx, repository, "manifests/"+tag)
}

func (c *Client) manifest(ctx context.Context, repository, path string) (Manifest, error) {
	header, body, err := c.read(ctx, http.MethodGet, repository, path)
	if err != nil {
		return Manifest{}, err
	}
	m := Manifest{digest: hash(body), header: header}
	// A proxy's error page must not pass for a manifest with no signatures.
	if json.Unmarshal(body, &m) != nil || m.SchemaVersion != 2 {
		return Manifest{}, fmt.Errorf("%s answered with something that is not a manifest", repository)
	}
	return m, nil
}

// Blob reads a blob, and checks that it is the one that was asked for. If guess is that blob, nothing is read.
func (c *Client) Blob(ctx context.Context, repository string, digest v1.Hash, guess []byte) ([]byte, error) {
	if hash(guess) == digest {
		return guess, nil
	}
	_, body, err := c.read(ctx, http.MethodGet, repository, "blobs/"+digest.String())
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, fmt.Errorf("%s lacks the blob %s, which a manifest lists", repository, digest)
	case err == nil && hash(body) != digest:
		return nil, fmt.Errorf("%s sent other bytes than those of the blob %s", repository, digest)
	}
	return body, err
}

// nextQuery takes only the query from the link to the next page, which so cannot lead elsewhere.
var nextQuery = regexp.MustCompile(`<[^>?]*(\?[^>]*)?>\s*;\s*rel="?next"?`)

// Referrers lists the manifests whose subject is a digest. A registry without that API has an index at a tag.
func (c *Client) Referrers(ctx context.Context, repository string, digest v1.Hash) (all []v1.Descriptor, _ error) {
	query := ""
	for range maxPages {
		page, err := c.manifest(ctx, repository, "referrers/"+digest.String()+query)
		if errors.Is(err, ErrNotFound) {
			page, err = c.Manifest(ctx, repository, "sha256-"+digest.Hex)
		}
		all = append(all, page.Manifests...)
		link := nextQuery.FindStringSubmatch(page.header.Get("Link"))
		if link == nil {
			return all, err
		}
		query = link[1]
	}
	return nil, ErrTooLarge
}

// noSuchAPI has the other ways in which registries say that they do not know the referrers API.
var noSuchAPI = []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented}

func send(ctx context.Context, client *http.Client, method, repository, path string) (http.Header, []byte, error) {
	registry, within := split(repository)
	req, err := http.NewRequestWithContext(ctx, method, "https://"+registry.Name()+"/v2/"+within+"/"+path, nil)
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Accept", accept+",*/*;q=0.1")
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, reword(registry, err)
	}
	defer resp.Body.Close()

	body, err := io.ReadAll(resp.Body)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	lacksAPI := strings.HasPrefix(path, "referrers/") && slices.Contains(noSuchAPI, resp.StatusCode)
	switch {
	case lacksAPI, resp.StatusCode == http.StatusNotFound:
		return nil, nil, ErrNotFound
	case resp.StatusCode != http.StatusOK:
		return nil, nil, unexpected(resp.Request, resp.StatusCode)
	case tooLarge:
		return nil, nil, ErrTooLarge
	}
	return resp.Header, body, reword(registry, err)
}

// reword leaves out the URL, since that of a blob's host may be signed, and what a server chose to say.
func reword(registry name.Registry, err error) error {
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return unexpected(answer.Request, answer.StatusCode)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return reword(registry, request.Err)
	}
	if cause, _, quotesAnswer := strings.Cut(err.Error(), ":\n"); quotesAnswer {
		err = errors.New(cause)
	}
	return fmt.Errorf("%s: %w", registry, err)
}

func unexpected(req *http.Request, status int) error {
	err := fmt.Errorf("%s answered %d %s", req.URL.Host, status, http.StatusText(status))
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		return fmt.Errorf("%w: %w", err, errRefused)
	}
	return err
}

// split gives Docker Hub the name of its API's host.
func split(repository string) (_ name.Registry, path string) {
	host, path, _ := strings.Cut(repository, "/")
	registry, _ := name.NewRegistry(host) // it is a rule's host, which has been checked
	return registry, path
}

func hash(content []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(content))}
}
