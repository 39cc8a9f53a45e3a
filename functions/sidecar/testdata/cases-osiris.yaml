- name: "the deislabs profile adds both containers last"
  config: &deislabs {osiris: {image: "example.com/osiris:1", imagePullPolicy: Always}}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      initContainers: [{name: setup, image: i}]
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /metadata/annotations: {osiris.deislabs.io/enabled: "true"}
      /metadata/labels: null
      /spec/volumes: null
      /spec/initContainers:
        - {name: setup, image: i}
        - name: osiris-proxy-init
          image: example.com/osiris:1
          imagePullPolicy: Always
          command: [/osiris/bin/osiris-proxy-iptables.sh]
          env: [{name: PORT_MAPPINGS, value: "5000:8080"}]
          securityContext: {capabilities: {add: [NET_ADMIN]}}
      /spec/containers:
        - {name: app, image: i, ports: [{containerPort: 8080}]}
        - name: osiris-proxy
          image: example.com/osiris:1
          imagePullPolicy: Always
          command: [/osiris/bin/osiris]
          args: [--logtostderr=true, proxy]
          env:
            - {name: PORT_MAPPINGS, value: "5000:8080"}
            - {name: METRICS_AND_HEALTH_PORT, value: "5001"}
            - {name: IGNORED_PATHS}
          ports: [{name: osiris-metrics, containerPort: 5001}]
          securityContext: {runAsUser: 1000}
          livenessProbe: {httpGet: {path: /healthz, port: 5001}}
          readinessProbe: {httpGet: {path: /healthz, port: 5001}}

- name: "one port"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5000:8080"
      /spec/containers/1/env/0/value: "5000:8080"
      /spec/containers/1/env/1/value: "5001"
      /spec/containers/1/ports/0/containerPort: 5001

- name: "two ports are mapped in ascending order, however they are declared"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers:
        - {name: app, image: i, ports: [{containerPort: 443}]}
        - {name: other, image: i, ports: [{containerPort: 80}]}
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5000:80,5001:443"
      /spec/containers/2/env/0/value: "5000:80,5001:443"
      /spec/containers/2/env/1/value: "5002"
      /spec/containers/2/ports/0/containerPort: 5002

- name: "an app on the base port keeps it"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 5000}]}]
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5001:5000"
      /spec/containers/1/env/0/value: "5001:5000"
      /spec/containers/1/env/1/value: "5002"
      /spec/containers/1/ports/0/containerPort: 5002

- name: "an app port among the proxy ports is stepped over"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 5001}, {containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5000:5001,5002:8080"
      /spec/containers/1/env/0/value: "5000:5001,5002:8080"
      /spec/containers/1/env/1/value: "5003"
      /spec/containers/1/ports/0/containerPort: 5003

- name: "one number for TCP and UDP is mapped once"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 53, protocol: TCP}, {containerPort: 53, protocol: UDP}]}]
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5000:53"
      /spec/containers/1/env/0/value: "5000:53"
      /spec/containers/1/env/1/value: "5001"
      /spec/containers/1/ports/0/containerPort: 5001

- name: "a pod with no ports is skipped"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    warnings: ['declare no ports']

- name: "UDP and SCTP ports are not mapped, but stay reserved"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 5000, protocol: UDP}, {containerPort: 5001, protocol: SCTP}, {containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5002:8080"
      /spec/containers/1/env/0/value: "5002:8080"
      /spec/containers/1/env/1/value: "5003"
      /spec/containers/1/ports/0/containerPort: 5003

- name: "a pod with no TCP port is skipped"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 53, protocol: UDP}]}]
  want:
    warnings: ['only UDP or SCTP']

- name: "skipped ports, by number or name, are not mapped and stay reserved"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true", admitfn/skip-ports: "5000, redis,5001,"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 5000}, {containerPort: 6379, name: redis}, {containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5002:8080"
      /spec/containers/1/env/0/value: "5002:8080"
      /spec/containers/1/env/1/value: "5003"
      /spec/containers/1/ports/0/containerPort: 5003

- name: "a pod whose ports are all skipped is skipped"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true", admitfn/skip-ports: "8080"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    warnings: ['admitfn/skip-ports leaves no TCP port']

- name: "a typing error among the skipped ports stops the injection"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true", admitfn/skip-ports: redsi}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 6379, name: redis}, {containerPort: 8080}]}]
  want:
    warnings: ['"redsi" is neither a port number nor the name']

- name: "the ports of probes and hooks are reserved"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers:
        - name: app
          image: i
          ports: [{containerPort: 8080, name: http}]
          livenessProbe: {httpGet: {port: 5000}}
          readinessProbe: {tcpSocket: {port: 5001}}
          startupProbe: {grpc: {port: 5002}}
          lifecycle: {postStart: {httpGet: {port: 5003}}, preStop: {httpGet: {port: 5004}}}
        - {name: other, image: i, livenessProbe: {httpGet: {port: http}}}
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5005:8080"
      /spec/containers/2/env/0/value: "5005:8080"
      /spec/containers/2/env/1/value: "5006"
      /spec/containers/2/ports/0/containerPort: 5006

- name: "the ports of a native sidecar are reserved, and it keeps its restartPolicy"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      initContainers: [{name: s, image: i, restartPolicy: Always, ports: [{containerPort: 5000}]}]
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/1/env/0/value: "5001:8080"
      /spec/containers/1/env/0/value: "5001:8080"
      /spec/containers/1/env/1/value: "5002"
      /spec/containers/1/ports/0/containerPort: 5002
      /spec/initContainers/0/restartPolicy: Always

- name: "a missing init container takes the mappings of the proxy"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers:
        - {name: app, image: i, ports: [{containerPort: 80}, {containerPort: 443}]}
        - {name: osiris-proxy, image: i, env: [{name: PORT_MAPPINGS, value: "5000:443,5001:80"}], ports: [{containerPort: 5002}]}
  want:
    fields:
      /spec/initContainers/0/env: [{name: PORT_MAPPINGS, value: "5000:443,5001:80"}]
      /spec/containers/2: null

- name: "a missing proxy takes the mappings of the init container"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      initContainers: [{name: osiris-proxy-init, image: i, env: [{name: PORT_MAPPINGS, value: "5000:443,5001:80"}]}]
      containers: [{name: app, image: i, ports: [{containerPort: 80}, {containerPort: 443}]}]
  want:
    fields:
      /spec/initContainers/0/env/0/value: "5000:443,5001:80"
      /spec/containers/1/env/0/value: "5000:443,5001:80"
      /spec/containers/1/env/1/value: "5002"
      /spec/containers/1/ports/0/containerPort: 5002
      /spec/initContainers/1: null

- name: "a pod that has both is left alone, even with a new port"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      initContainers: [{name: osiris-proxy-init, image: i, env: [{name: PORT_MAPPINGS, value: "5000:443,5001:80"}]}]
      containers:
        - {name: app, image: i, ports: [{containerPort: 80}, {containerPort: 443}]}
        - {name: osiris-proxy, image: i, env: [{name: PORT_MAPPINGS, value: "5000:443,5001:80"}], ports: [{containerPort: 5002}]}
        - {name: late, image: i, ports: [{containerPort: 9090}]}

- name: "a proxy among the init containers is not added again"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      initContainers: [{name: osiris-proxy, image: i, env: [{name: PORT_MAPPINGS, value: "5000:443,5001:80"}], ports: [{containerPort: 5002}], restartPolicy: Always}]
      containers: [{name: app, image: i, ports: [{containerPort: 80}, {containerPort: 443}]}]
  want:
    fields:
      /spec/initContainers/1/name: osiris-proxy-init
      /spec/containers/1: null

- name: "a stranger with the name of the init container stops the injection"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers:
        - {name: app, image: i, ports: [{containerPort: 80}, {containerPort: 443}]}
        - {name: osiris-proxy-init, image: i}
  want:
    warnings: ['"osiris-proxy-init" with no valid PORT_MAPPINGS']

- name: "a pod on the host network is skipped"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      hostNetwork: true
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    warnings: ['hostNetwork']

- name: "a pod that never restarts is skipped"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      restartPolicy: Never
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    warnings: ['restartPolicy Never would never finish']

- name: "a pod that restarts on failure is skipped"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      restartPolicy: OnFailure
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    warnings: ['restartPolicy OnFailure would never finish']

- name: "a Windows pod is skipped"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      os: {name: windows}
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    warnings: ['Windows']

- name: "a pod bound for a Windows node is skipped"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      nodeSelector: {kubernetes.io/os: windows}
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    warnings: ['Windows']

- name: "the init container stays root in a pod with another user"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      securityContext: {runAsUser: 1234}
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/securityContext: {capabilities: {add: [NET_ADMIN]}, runAsUser: 0}

- name: "the init container stays root in a pod that forbids root"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      securityContext: {runAsNonRoot: true}
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/securityContext: {capabilities: {add: [NET_ADMIN]}, runAsUser: 0, runAsNonRoot: false}
      /spec/containers/1/securityContext: {runAsUser: 1000}

- name: "ignored paths are trimmed"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true", osiris.deislabs.io/ignoredPaths: "/a, /b"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/containers/1/env/2: {name: IGNORED_PATHS, value: "/a,/b"}

- name: "a pod that says no is left alone"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "false"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]

- name: "with only Osiris configured, any template is unknown"
  config: *deislabs
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: logs}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    denied: 'there is no template "logs"; none is configured'

- name: "the dailymotion profile adds both containers first, and keeps the app the default container"
  config: &dailymotion {osiris: {profile: dailymotion, image: "example.com/osiris:2"}}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.dm.gg/collectMetrics: "true", osiris.dm.gg/ignoredPaths: /a, osiris.deislabs.io/ignoredPaths: /b}}
    spec:
      initContainers: [{name: setup, image: i}]
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /metadata/annotations/kubectl.kubernetes.io~1default-container: app
      /spec/initContainers:
        - name: osiris-proxy-init
          image: example.com/osiris:2
          command: [/osiris/bin/osiris-proxy-iptables.sh]
          env: [{name: PORT_MAPPINGS, value: "5000:8080"}]
          securityContext: {capabilities: {add: [NET_ADMIN]}, runAsUser: 0, runAsGroup: 0}
        - {name: setup, image: i}
      /spec/containers:
        - name: osiris-proxy
          image: example.com/osiris:2
          command: [/osiris/bin/osiris]
          args: [--logtostderr=true, proxy]
          env:
            - {name: PORT_MAPPINGS, value: "5000:8080"}
            - {name: METRICS_AND_HEALTH_PORT, value: "5001"}
            - {name: IGNORED_PATHS, value: /a}
            - {name: OTLP_ENDPOINT}
          ports: [{name: osiris-metrics, containerPort: 5001}]
          securityContext: {runAsUser: 1000, runAsGroup: 1000}
          livenessProbe: {tcpSocket: {port: 5001}, periodSeconds: 1, successThreshold: 1, failureThreshold: 5}
          readinessProbe: {httpGet: {path: /healthz, port: 5001}, periodSeconds: 1, successThreshold: 1, failureThreshold: 5}
        - {name: app, image: i, ports: [{containerPort: 8080}]}

- name: "a default container that is set is kept"
  config: *dailymotion
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.dm.gg/collectMetrics: "true", kubectl.kubernetes.io/default-container: other}}
    spec:
      containers:
        - {name: app, image: i, ports: [{containerPort: 80}, {containerPort: 443}]}
        - {name: other, image: i}
  want:
    fields:
      /metadata/annotations/kubectl.kubernetes.io~1default-container: other
      /spec/containers/0/name: osiris-proxy

- name: "the init container of the fork also stays root in a pod that forbids root"
  config: *dailymotion
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.dm.gg/collectMetrics: "true"}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1234}
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/securityContext: {capabilities: {add: [NET_ADMIN]}, runAsUser: 0, runAsGroup: 0, runAsNonRoot: false}

- name: "the key of the other profile gets only a warning"
  config: *dailymotion
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.deislabs.io/enabled: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    warnings: ['the dailymotion profile reads osiris.dm.gg/collectMetrics']

- name: "the settings reach both containers"
  config: &tuned
    osiris:
      profile: dailymotion
      image: example.com/osiris:2
      resources: &resources {requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 100m, memory: 32Mi}}
      basePort: 15000
      jobs: native
      logLevel: 2
      otlpEndpoint: collector:4317
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.dm.gg/collectMetrics: "true"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/env/0/value: "15000:8080"
      /spec/containers/0/env/0/value: "15000:8080"
      /spec/containers/0/env/1/value: "15001"
      /spec/containers/0/ports/0/containerPort: 15001
      /spec/initContainers/0/resources: *resources
      /spec/containers/0/resources: *resources
      /spec/containers/0/args: [-v, "2", --logtostderr=true, proxy]
      /spec/containers/0/env/3: {name: OTLP_ENDPOINT, value: "collector:4317"}

- name: "on request, a pod that runs to completion gets the proxy as a native sidecar"
  config: *tuned
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {osiris.dm.gg/collectMetrics: "true"}}
    spec:
      restartPolicy: Never
      initContainers: [{name: setup, image: i}]
      containers: [{name: app, image: i, ports: [{containerPort: 8080}]}]
  want:
    fields:
      /spec/initContainers/0/name: osiris-proxy-init
      /spec/initContainers/1/name: osiris-proxy
      /spec/initContainers/1/restartPolicy: Always
      /spec/initContainers/2/name: setup
      /spec/containers/1: null
      /metadata/annotations/kubectl.kubernetes.io~1default-container: null
