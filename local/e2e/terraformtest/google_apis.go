package terraformtest

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Revision is what a function serves.
type Revision struct {
	// Source is the name of the object that it was built from.
	Source      string            `json:"builtFrom"`
	URL         string            `json:"uri"`
	Environment map[string]string `json:"environmentVariables"`
}

// Serving returns the revision of the function with this short name, or a zero one.
func (g *Google) Serving(function string) (revision Revision) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, f := range g.resources {
		if strings.HasPrefix(key, "functions/") && path.Base(key) == function {
			f.with(f.child("serviceConfig")).into(&revision)
		}
	}
	return revision
}

// Secret returns the latest version of projects/P/secrets/S, or nothing.
func (g *Google) Secret(name string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	latest := fmt.Sprintf("secrets/%s/versions/%d", name, len(g.below("secrets/"+name+"/versions")))
	data, _ := base64.StdEncoding.DecodeString(g.resources[latest].child("payload").text("data"))
	return string(data)
}

// create handles the APIs that differ only in where a new resource's name comes from.
func (g *Google) create(r request) resource {
	named := func(id string, value resource) resource {
		if g.resources[r.key+"/"+id] != nil {
			return failure(http.StatusConflict, "%s/%s already exists", r.name, id)
		}
		return g.store(r.key+"/"+id, value.with(resource{"name": r.name + "/" + id}))
	}
	switch r.api {
	case "iam":
		email := r.body.text("accountId") + "@" + Project + ".iam.gserviceaccount.com"
		return named(email, r.body.child("serviceAccount").with(resource{"email": email, "uniqueId": g.nextID(), "projectId": Project}))
	case "registry":
		return finished(named(cmp.Or(r.query.Get("repository_id"), r.query.Get("repositoryId")), r.body))
	case "secrets":
		return named(r.query.Get("secretId"), r.body)
	case "monitoring":
		return named(g.nextID(), r.body)
	case "logging":
		g.begin(r.body.text("name"))
		writer := resource{"writerIdentity": "serviceAccount:service-" + ProjectNumber + "@gcp-sa-logging.iam.gserviceaccount.com"}
		return g.store(r.key+"/"+r.body.text("name"), r.body.with(writer))
	case "pubsub":
		return g.store(r.key, r.body.with(resource{"name": r.name}))
	}
	return nil
}

func (g *Google) setPolicy(r request) resource {
	policy, tag := r.body.child("policy"), g.faults.PublicOnlyWithTag
	public := slices.ContainsFunc(grants(policy), func(grant string) bool { return strings.HasSuffix(grant, " allUsers") })
	if public && tag != "" && g.resources["tags/"+r.name+"/"+tag] == nil {
		return failure(http.StatusBadRequest, "One or more users named in the policy do not belong to a permitted customer")
	}
	for _, grant := range grants(policy) {
		g.begin(grant)
	}
	g.policies[r.key] = policy
	return policy
}

func (g *Google) services(r request) resource {
	if r.method == http.MethodPost {
		for _, service := range serviceName.FindAllString(r.name+string(r.raw), -1) {
			g.enabled = append(g.enabled, resource{"name": "projects/" + ProjectNumber + "/services/" + service, "state": "ENABLED"})
		}
		return finished(nil)
	}
	return resource{"services": g.enabled}
}

var serviceName = regexp.MustCompile(`\w+\.googleapis\.com`)

// tagBindings keeps each under the name of its Cloud Run service, followed by the tag value.
func (g *Google) tagBindings(r request) resource {
	service := strings.NewReplacer("//run.googleapis.com/", "", "projects/"+ProjectNumber+"/", "projects/"+Project+"/").Replace
	switch r.method {
	case http.MethodPost:
		parent, value := r.body.text("parent"), r.body.text("tagValue")
		if g.resources["functions/"+strings.Replace(service(parent), "/services/", "/functions/", 1)] == nil {
			return nil
		}
		return finished(g.store("tags/"+service(parent)+"/"+value, r.body.with(resource{"name": "tagBindings/" + url.QueryEscape(parent) + "/" + value})))
	case http.MethodDelete:
		g.remove("tags/" + service(strings.TrimPrefix(r.name, "tagBindings/")))
		return finished(nil)
	}
	return resource{"tagBindings": g.below("tags/" + service(r.query.Get("parent")) + "/tagValues")}
}

// storage creates a bucket, or takes an object in one request of two parts: its metadata and its data.
func (g *Google) storage(r request) resource {
	if r.name == "b" {
		defaults := resource{"id": r.body["name"], "projectNumber": ProjectNumber, "storageClass": "STANDARD", "location": strings.ToUpper(r.body.text("location"))}
		return g.store(r.key+"/"+r.body.text("name"), r.body.with(defaults))
	}
	boundary, _, _ := strings.Cut(string(r.raw[2:]), "\r\n")
	parts := multipart.NewReader(bytes.NewReader(r.raw), boundary)
	var texts [][]byte
	for part, err := parts.NextPart(); err == nil; part, err = parts.NextPart() {
		text, _ := io.ReadAll(part) // the provider compares the checksums
		texts = append(texts, text)
	}
	var object resource
	if len(texts) != 2 || json.Unmarshal(texts[0], &object) != nil {
		return failure(http.StatusBadRequest, "want a multipart upload")
	}
	digest, crc := md5.Sum(texts[1]), crc32.Checksum(texts[1], crc32.MakeTable(crc32.Castagnoli))
	name := cmp.Or(r.query.Get("name"), object.text("name"))
	return g.store(r.key+"/"+name, object.with(resource{
		"name": name, "generation": g.nextID(), "storageClass": "STANDARD", "md5Hash": digest[:], "crc32c": binary.BigEndian.AppendUint32(nil, crc),
	}))
}

func (g *Google) addVersion(r request) resource {
	version := fmt.Sprint("/versions/", len(g.below(r.key+"/versions"))+1)
	return g.store(r.key+version, r.body.with(resource{"name": strings.Replace(r.name, Project, ProjectNumber, 1) + version, "state": "ENABLED"}))
}

// deploy creates or updates a function. One that is refused leaves the old one as it was.
func (g *Google) deploy(r request) resource {
	name, changed := r.name, resource{}
	if r.method == http.MethodPost {
		name, changed = r.name+"/"+r.query.Get("functionId"), r.body
	}
	for field := range strings.SplitSeq(r.query.Get("updateMask"), ",") {
		if value, ok := r.body[field]; ok {
			changed[field] = value
		}
	}
	key := "functions/" + name
	for variable, value := range changed.child("serviceConfig", "environmentVariables") {
		if len(fmt.Sprint(value)) > 32768 {
			return failure(http.StatusBadRequest, "%s is longer than 32768 bytes", variable)
		}
	}
	if r.method != http.MethodPost && g.faults.UpdatesFail {
		return resource{"name": "operations/failed", "done": true, "error": resource{"code": 3, "message": "Container Healthcheck failed"}}
	}
	if build := changed.child("buildConfig"); build != nil {
		source := build.child("source", "storageSource")
		object := g.resources["storage/b/"+source.text("bucket")+"/o/"+source.text("object")]
		generation, pinned := source["generation"]
		isStale := pinned && fmt.Sprint(generation) != object["generation"]
		if object == nil || isStale {
			return failure(http.StatusBadRequest, "there is no source %v", source)
		}
		changed["builtFrom"] = source.text("object")
		// Google reports its own copy of the source.
		source["bucket"], source["object"], source["generation"] = "gcf-v2-sources-"+ProjectNumber, path.Base(name)+"/function-source.zip", g.nextID()
		build["automaticUpdatePolicy"] = resource{}
	}
	// A new function has a new URL, so that a test can tell it from an updated one. Nothing listens there.
	uri := cmp.Or(g.resources[key].child("serviceConfig").text("uri"), "https://127.0.0.1:1/"+g.nextID())
	function := g.resources[key].with(changed).with(resource{"name": name, "state": "ACTIVE", "environment": "GEN_2"})
	function.child("serviceConfig")["uri"] = uri
	g.store(key, function)
	if g.faults.NewProject && !g.settled(sourcesBucket) {
		g.begin(sourcesBucket)
		return g.firstFunction("operations/" + key)
	}
	return finished(function)
}
