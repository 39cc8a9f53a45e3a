# Signatures need keys, so they are tested in Go.
- name: a tag is pinned, and keeps its spelling
  config: &rules
    rules:
      - {prefix: docker.io/library}
      - {prefix: docker.io/library/auto, pin: false}
      - {prefix: ghcr.io/acme, mirror: mirror.example/acme}
      - {prefix: ghcr.io/operator, mirror: mirror.example/operator, pin: false}
      - {prefix: ghcr.io/signed, identities: [{issuer: "https://issuer.example", subject: builder}]}
  http: &tags
    - {url: "https://index.docker.io/v2/", status: 401}
    - {url: "https://mirror.example/v2/"}
    - method: HEAD
      url: https://index.docker.io/v2/library/nginx/manifests/1.29
      headers: &a {Docker-Content-Digest: "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}
    - {method: HEAD, url: "https://index.docker.io/v2/library/nginx/manifests/latest", headers: *a}
    - {method: HEAD, url: "https://mirror.example/v2/acme/web/manifests/1", headers: *a}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec:
      initContainers: [{name: init, image: nginx}]
      containers: [{name: app, image: "nginx:1.29"}]
      volumes: [{name: cache, emptyDir: {}}, {name: data, image: {reference: "docker.io/nginx:1.29"}}]
  want:
    fields:
      /spec/initContainers/0/image: nginx@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      /spec/containers/0/image: nginx:1.29@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      /spec/volumes/1/image/reference: docker.io/nginx:1.29@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa

- name: a mirror replaces the prefix, with a digest or without pinning
  config: *rules
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec:
      containers:
        - {name: a, image: "ghcr.io/acme/web@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"}
        - {name: b, image: "ghcr.io/operator/db:1"}
  want:
    fields:
      /spec/containers/0/image: mirror.example/acme/web@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
      /spec/containers/1/image: mirror.example/operator/db:1

- name: a digest, an image that is left alone and one with no rule are not looked up
  config: *rules
  object: &unmatched
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec:
      containers:
        - {name: a, image: "nginx:1.29@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"}
        - {name: b, image: auto}
        - {name: c, image: someone/web}

- name: an image with no rule is refused under its full name
  config: *rules
  route: verify
  object: *unmatched
  want: {denied: "spec.containers[2].image: no rule covers docker.io/someone/web"}

- name: unless unmatched is allow
  config: {rules: [{prefix: docker.io/library}], unmatched: allow}
  route: verify
  object: *unmatched

- name: a tag that does not exist is left for the node to report
  config: *rules
  http:
    - {url: "https://index.docker.io/v2/library/nginx/manifests/typo", status: 404}
    - {url: "https://index.docker.io/v2/", status: 401}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec: {containers: [{name: app, image: "nginx:typo"}]}
  want: {warnings: ["not pinned: nginx:typo is not in the registry"]}

- name: every fault is in one message
  config: *rules
  object:
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nightly}
    spec:
      jobTemplate:
        spec:
          template:
            spec: {containers: [{name: a, image: "Nginx"}, {name: b, image: quay.io/web}]}
  want:
    denied: >-
      spec.jobTemplate.spec.template.spec.containers[0].image: "Nginx" is not a valid image reference;
      spec.jobTemplate.spec.template.spec.containers[1].image: no rule covers quay.io/web

- name: an owner reference and an annotation excuse nothing
  config: *rules
  route: verify
  object:
    apiVersion: v1
    kind: Pod
    metadata:
      name: web
      annotations: {kubernetes.io/config.mirror: x, admitfn/probe: x}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: "1", controller: true}]
    spec: {containers: [{name: app, image: quay.io/web}]}
  want: {denied: no rule covers}

- name: only SHA-256 can be verified
  config: *rules
  route: verify
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec: {containers: [{name: app, image: "ghcr.io/signed/web@sha512:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc"}]}
  want: {denied: cosign signs only SHA-256 digests}

- name: an update is not judged on the images that it leaves alone
  config: *rules
  route: verify
  oldObject: &stored
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec: {containers: [{name: app, image: quay.io/web}, {name: proxy, image: "nginx:1.28"}]}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec: {containers: [{name: app, image: quay.io/web}, {name: proxy, image: "nginx:1.29"}]}

- name: but an image that another container has already is judged
  config: *rules
  route: verify
  subResource: ephemeralcontainers
  oldObject: *stored
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec:
      containers: [{name: app, image: quay.io/web}, {name: proxy, image: "nginx:1.28"}]
      ephemeralContainers: [{name: debug, image: quay.io/web}]
  want: {denied: "spec.ephemeralContainers[0].image: no rule covers"}

- name: a change to a template's image volume is judged
  config: *rules
  oldObject:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec: {template: {spec: {containers: [{name: app, image: nginx}], volumes: [{name: data, image: {}}]}}}
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec: {template: {spec: {containers: [{name: app, image: nginx}], volumes: [{name: data, image: {reference: quay.io/data}}]}}}
  want: {denied: "spec.template.spec.volumes[0].image.reference: no rule covers"}

- name: applying a pod's manifest again keeps its digest and its mirror
  config: *rules
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec: {containers: [{name: app, image: "mirror.example/acme/web:1@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"}]}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec: {containers: [{name: app, image: "ghcr.io/acme/web:1"}]}
  want:
    fields:
      /spec/containers/0/image: mirror.example/acme/web:1@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
