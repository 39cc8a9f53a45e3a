# The webhook trigger never patches or refuses; provision_test.go checks what it writes.
- name: a missing namespace is created and the request goes on
  config: &webhook
    trigger: webhook
    allow: [team-*]
    objects:
      - {apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {pods: "10"}}}
  object: &configmap {apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: team-a}}

- name: a half-made namespace is finished
  config: *webhook
  state:
    - {apiVersion: v1, kind: Namespace, metadata: {name: team-a, labels: {app.kubernetes.io/managed-by: admitfn}}}
  object: *configmap

- name: a namespace that is there needs nothing
  config: *webhook
  state:
    - {apiVersion: v1, kind: Namespace, metadata: {name: team-a}}
  object: *configmap

- name: a custom resource is a first use like any other
  config: *webhook
  object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: team-a}, spec: {size: 1}}

- name: a name outside allow is left for the API server to refuse
  config: *webhook
  object: {apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: other}}

- name: warn mode says what it would create
  config: {trigger: webhook, mode: warn}
  object: *configmap
  want:
    warnings: [would create the namespace team-a]

- name: audit mode is silent
  config: {trigger: webhook, mode: audit}
  object: *configmap
