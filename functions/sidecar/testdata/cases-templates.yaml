- name: "a template is added whole, and each missing list or map is created"
  config: &templates
    osiris: {image: "example.com/osiris:1"}
    templates:
      logs:
        containers:
          - &shipper
            name: shipper
            image: example.com/shipper:1
            env: [{name: POD, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}]
            volumeMounts: [{name: logs, mountPath: /logs}]
        volumes: [{name: logs, emptyDir: {}}, {name: spool, emptyDir: {}}]
        env: [{name: LOG_DIR, value: /var/log/app}, {name: LEVEL, value: info}]
        volumeMounts: [{name: logs, mountPath: /var/log/app}]
        labels: {example.com/logs: shipped}
        annotations: {example.com/role: "{{ .Name }}"}
      mesh:
        initContainers:
          - {name: routes, image: i, securityContext: {capabilities: {add: [NET_ADMIN]}}}
          - {name: mesh, image: i, restartPolicy: Always}
          - {name: register, image: i}
        env: [{name: LEVEL, value: debug}, {name: MESH, value: "1"}]
        volumes: [{name: spool, emptyDir: {medium: Memory}}]
      cache:
        initContainers: [{name: warm, image: i}]
        containers: [{name: cache, image: i, ports: [{containerPort: 5000}]}]
        annotations: {admitfn/skip-ports: "5000"}
      backup:
        containers: [{name: backup, image: i, volumeMounts: [{name: data, mountPath: /data}]}]
      events:
        containers: [{name: events, image: i, securityContext: {windowsOptions: {runAsUserName: ContainerUser}}}]
      zone:
        env: [{name: TZ, value: UTC}]
      audit:
        containers: [{name: auditor, image: private.example.com/auditor:1}]
        imagePullSecrets: [{name: platform}, {name: shared}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs", keep: x}}
    spec:
      automountServiceAccountToken: false
      containers: [{name: app, image: i}]
  want:
    fields:
      /metadata/labels: {example.com/logs: shipped}
      /metadata/annotations: {keep: x, admitfn/sidecars: logs, admitfn/injected: logs, admitfn/injected-containers: shipper, example.com/role: "{{ .Name }}"}
      /spec/initContainers: null
      /spec/containers:
        - name: app
          image: i
          env: [{name: LOG_DIR, value: /var/log/app}, {name: LEVEL, value: info}]
          volumeMounts: [{name: logs, mountPath: /var/log/app}]
        - *shipper
      /spec/volumes: [{name: logs, emptyDir: {}}, {name: spool, emptyDir: {}}]

- name: "two volumes follow the one that the pod has"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs"}}
    spec:
      containers: [{name: app, image: i}]
      volumes: [{name: own, emptyDir: {}}]
  want:
    fields:
      /spec/volumes/0/name: own
      /spec/volumes/1/name: logs
      /spec/volumes/2/name: spool
      /spec/volumes/3: null

- name: "several templates apply in the order asked, and the first wins a variable"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: " mesh, logs,mesh,"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    warnings: ["spec.containers[app].env: it has LEVEL already, so template logs's value is not used"]
    fields:
      /metadata/annotations/admitfn~1injected: mesh,logs
      /metadata/annotations/admitfn~1injected-containers: routes,mesh,register,shipper
      /spec/initContainers/0/name: routes
      /spec/initContainers/1/name: mesh
      /spec/initContainers/2/name: register
      /spec/initContainers/3: null
      /spec/containers/0/env: [{name: LEVEL, value: debug}, {name: MESH, value: "1"}, {name: LOG_DIR, value: /var/log/app}]
      /spec/containers/1: *shipper
      /spec/volumes: [{name: spool, emptyDir: {medium: Memory}}, {name: logs, emptyDir: {}}]

- name: "a native sidecar and what precedes it go before the init containers of the pod"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "mesh,cache"}}
    spec:
      initContainers: [{name: own, image: i}]
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/initContainers/0/name: routes
      /spec/initContainers/1/name: mesh
      /spec/initContainers/2/name: own
      /spec/initContainers/3/name: register
      /spec/initContainers/4/name: warm
      /spec/initContainers/5: null
      /spec/initContainers/1/restartPolicy: Always
      /spec/initContainers/2/env: null

- name: "in a pod that never restarts, containers become native sidecars"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "cache,logs"}}
    spec:
      restartPolicy: Never
      initContainers: [{name: own, image: i}]
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/initContainers/0/name: warm
      /spec/initContainers/1/name: cache
      /spec/initContainers/2/name: shipper
      /spec/initContainers/3/name: own
      /spec/initContainers/4: null
      /spec/initContainers/0/restartPolicy: null
      /spec/initContainers/1/restartPolicy: Always
      /spec/initContainers/2: {<<: *shipper, restartPolicy: Always}
      /spec/containers/1: null

- name: "in a pod that restarts on failure, containers become native sidecars"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs"}}
    spec:
      restartPolicy: OnFailure
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/initContainers: [{<<: *shipper, restartPolicy: Always}]
      /spec/containers/1: null

- name: "nothing that the pod has is replaced, and it is told which values it goes without"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, labels: {example.com/logs: own}, annotations: {admitfn/sidecars: "logs", example.com/role: own}}
    spec:
      containers:
        - {name: app, image: i, env: [{name: LEVEL, value: own}], volumeMounts: [{name: logs, mountPath: /var/log/app/, subPath: own}]}
        - {name: other, image: i, volumeMounts: [{name: logs, mountPath: /elsewhere}]}
      volumes: [{name: logs, emptyDir: {sizeLimit: 1Gi}}]
  want:
    warnings:
      - "metadata.labels[example.com/logs]: it is set already, so template logs's value is not used"
      - "metadata.annotations[example.com/role]: it is set already"
      - "spec.containers[app].env: it has LEVEL already, so template logs's value is not used; remove yours, or join the two by hand"
      - "spec.containers[app].volumeMounts: it has another subPath of \"logs\" at /var/log/app, so template logs's mount is not used"
    fields:
      /metadata/labels: {example.com/logs: own}
      /metadata/annotations/example.com~1role: own
      /spec/containers/0/env: [{name: LEVEL, value: own}, {name: LOG_DIR, value: /var/log/app}]
      /spec/containers/0/volumeMounts: [{name: logs, mountPath: /var/log/app/, subPath: own}]
      /spec/containers/1/volumeMounts: [{name: logs, mountPath: /elsewhere}, {name: logs, mountPath: /var/log/app}]
      /spec/volumes: [{name: logs, emptyDir: {sizeLimit: 1Gi}}, {name: spool, emptyDir: {}}]

- name: "a variable that may hide one from envFrom gets a warning"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "zone"}}
    spec:
      containers:
        - {name: app, image: i, envFrom: [{configMapRef: {name: c}}]}
        - {name: prefixed, image: i, envFrom: [{prefix: APP_, configMapRef: {name: c}}]}
  want:
    warnings: ['spec.containers[app].envFrom: template zone sets TZ, which overrides any value from here']
    fields:
      /spec/containers/0/env: [{name: TZ, value: UTC}]
      /spec/containers/1/env: [{name: TZ, value: UTC}]

- name: "a template may mount a volume of the pod"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "backup"}}
    spec:
      containers: [{name: app, image: i}]
      volumes: [{name: data, emptyDir: {}}]
  want:
    fields:
      /spec/containers/1/volumeMounts: [{name: data, mountPath: /data}]

- name: "the Osiris proxy keeps clear of the ports of a template, and gets none of its variables"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "cache,zone", osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/containers/0/name: app
      /spec/containers/1/name: cache
      /spec/containers/2/name: osiris-proxy
      /spec/containers/3: null
      /spec/initContainers/1/env/0/value: "5001:8080"
      /spec/containers/2/env/0/value: "5001:8080"
      /spec/containers/2/env/1/value: "5002"
      /spec/containers/2/ports/0/containerPort: 5002
      /spec/containers/2/env/3: null

- name: "an empty list asks for nothing"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: " , "}}
    spec:
      containers: [{name: app, image: i}]

- name: "a pod with no annotations is left alone"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]

- name: "a pod that asks for Osiris where only templates are configured is told so"
  config: {templates: {zone: {env: [{name: TZ, value: UTC}]}}}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    warnings: ['osiris is not configured']

- name: "warn mode says what it would inject"
  config: {templates: {zone: {env: [{name: TZ, value: UTC}]}}, mode: warn}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "zone"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    warnings: ['would inject template zone']

- name: "imagePullSecrets are merged, each once"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "audit"}}
    spec:
      containers: [{name: app, image: i}]
      imagePullSecrets: [{name: shared}, {name: own}]
  want:
    fields:
      /spec/imagePullSecrets: [{name: shared}, {name: own}, {name: platform}]

- name: "a Windows pod gets the templates that can run there"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "events,zone"}}
    spec:
      containers: [{name: app, image: i}]
      os: {name: windows}
  want:
    fields:
      /spec/containers/1/name: events
      /spec/containers/0/env: [{name: TZ, value: UTC}]

- name: "a pod on the host network gets a template that leaves the node alone"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs"}}
    spec:
      containers: [{name: app, image: i}]
      hostNetwork: true
  want:
    fields:
      /spec/containers/1/name: shipper

- name: "a record is not believed without the containers"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs", admitfn/injected: "logs,stale"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/containers/1/name: shipper
      /metadata/annotations/admitfn~1injected: logs

- name: "a record is not believed without the variables"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "zone", admitfn/injected: zone}}
    spec:
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/containers/0/env: [{name: TZ, value: UTC}]

- name: "a copy with only the first record passes unchanged, whatever has become of its images and whoever has joined it"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "cache,zone", admitfn/injected: "cache,zone", admitfn/skip-ports: "5000"}}
    spec:
      initContainers: [{name: warm, image: older}, {name: cache, image: older, restartPolicy: Always}]
      containers: [{name: app, image: i, env: [{name: TZ, value: CET}]}, {name: debugger, image: i}]

- name: "a copy that has a part of a template gets the rest, in order"
  config: *templates
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "mesh", admitfn/injected: mesh}}
    spec:
      initContainers: [{name: routes, image: older}, {name: own, image: i}]
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/initContainers/0: {name: routes, image: older}
      /spec/initContainers/1/name: mesh
      /spec/initContainers/2/name: own
      /spec/initContainers/3/name: register
