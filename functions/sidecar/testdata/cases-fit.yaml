- name: "a template that would exceed the pod's requests is denied with the cure"
  config: &fit
    osiris: {image: i, resources: {requests: {cpu: 300m}}}
    templates:
      logs:
        containers: [{name: shipper, image: i, resources: {requests: {cpu: 500m}}, volumeMounts: [{name: logs, mountPath: /logs}]}]
        volumes: [{name: logs, emptyDir: {}}]
        env: [{name: LOG_DIR, value: /var/log/app}, {name: LOG_FILE, value: $(LOG_DIR)/$(POD).log}]
      rotate:
        containers: [{name: rotate, image: i, volumeMounts: [{name: logs, mountPath: /logs}]}]
      secrets:
        initFirst: true
        includeInitContainers: true
        initContainers: [{name: fetch, image: i, volumeMounts: [{name: secrets, mountPath: /out}]}]
        volumes: [{name: secrets, emptyDir: {}}]
        env: [{name: SECRETS, value: /secrets}]
        volumeMounts: [{name: secrets, mountPath: /secrets}]
      token:
        volumes: [{name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}]
      zone:
        env: [{name: TZ, value: UTC}]
      root:
        initContainers: [{name: fixperms, image: i, securityContext: {runAsUser: 0}}]
      nonroot:
        containers: [{name: agent, image: i, securityContext: {runAsNonRoot: true}}]
      metrics:
        initContainers:
          - {name: once, image: i, ports: [{containerPort: 7070}]}
        containers:
          - {name: agent, image: i, ports: [{name: metrics, containerPort: 9090}]}
      mesh:
        initContainers:
          - {name: routes, image: i, securityContext: {capabilities: {add: [NET_ADMIN]}}}
          - {name: mesh, image: i, restartPolicy: Always, ports: [{containerPort: 15000, hostPort: 15001}]}
      big:
        containers: [{name: big, image: i, resources: {requests: {memory: 1Mi}, limits: {memory: 2Gi}}}]
      vault:
        volumes: [{name: secrets, secret: {secretName: vault}}]
      ca:
        volumes: [{name: tls, secret: {secretName: tls, items: [{key: ca.crt, path: ca.crt}]}}]
      always:
        containers: [{name: fetch, image: i, volumeMounts: [{name: secrets, mountPath: /out}]}]
      refetch:
        initContainers: [{name: fetch, image: i, volumeMounts: [{name: secrets, mountPath: /out}]}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs,zone"}}
    spec:
      resources: {requests: {cpu: "1"}}
      containers: [{name: app, image: i, resources: {requests: {cpu: 800m}}}]
  want:
    denied: "spec.resources.requests.cpu: it is 1, but the containers would then request 1300m; set it to at least that"

- name: "a template that just fits goes in, and leaves no room for the Osiris proxy"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: logs, osiris.deislabs.io/enabled: "true"}}
    spec:
      resources: {requests: {cpu: 1300m}}
      containers: [{name: app, image: i, ports: [{containerPort: 80}], resources: {requests: {cpu: 800m}}}]
  want:
    warnings: ["the Osiris proxy was not injected: spec.resources.requests.cpu"]
    fields:
      /spec/containers/1/name: shipper
      /spec/containers/2: null
      /spec/initContainers: null

- name: "a template may use the volume of a later one"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "rotate,logs"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/containers/1/name: rotate
      /spec/containers/2/name: shipper
      /spec/volumes: [{name: logs, emptyDir: {}}]

- name: "a mirror pod is untouched, whatever it asks for"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {kubernetes.io/config.mirror: x, admitfn/sidecars: "logs,unknown", admitfn/skip-port: "1"}}
    spec:
      nodeName: node
      containers: [{name: app, image: i}]

- name: "a template can go first and reach the init containers of the pod"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "zone,secrets"}}
    spec:
      initContainers: [{name: migrate, image: i}]
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/initContainers:
        - {name: fetch, image: i, volumeMounts: [{name: secrets, mountPath: /out}]}
        - {name: migrate, image: i, env: [{name: SECRETS, value: /secrets}], volumeMounts: [{name: secrets, mountPath: /secrets}]}
      /spec/containers/0/env: [{name: TZ, value: UTC}, {name: SECRETS, value: /secrets}]

- name: "a variable goes before its first use, and after what it uses"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs,zone"}}
    spec:
      containers:
        - {name: app, image: i, env: [{name: POD, value: $$(TZ)}, {name: FLAGS, value: --log=$(LOG_FILE)}]}
  want:
    fields:
      /spec/containers/0/env:
        - {name: POD, value: $$(TZ)}
        - {name: LOG_DIR, value: /var/log/app}
        - {name: LOG_FILE, value: $(LOG_DIR)/$(POD).log}
        - {name: FLAGS, value: --log=$(LOG_FILE)}
        - {name: TZ, value: UTC}

- name: "a variable that cannot be in both places keeps its own value right, and the pod is told"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: logs}}
    spec:
      containers:
        - {name: app, image: i, env: [{name: FLAGS, value: $(LOG_FILE)}, {name: POD, value: p}]}
  want:
    warnings: ['spec.containers[app].env: FLAGS cannot see the injected LOG_FILE, which has to come after POD']
    fields:
      /spec/containers/0/env/1/name: POD
      /spec/containers/0/env/3/name: LOG_FILE

- name: "a pod that is given a token has a service account"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: token}}
    spec:
      automountServiceAccountToken: false
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/serviceAccountName: default
      /spec/volumes/0/name: token

- name: "a Secret with the name of the template's emptyDir is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "secrets"}}
    spec:
      containers: [{name: app, image: i}]
      volumes: [{name: secrets, secret: {secretName: own}}]
  want:
    denied: 'spec.volumes[secrets]: template secrets has a different volume of this name; rename yours'

- name: "a record does not get that Secret mounted"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "secrets", admitfn/injected: secrets}}
    spec:
      containers: [{name: app, image: i}]
      volumes: [{name: secrets, secret: {secretName: own}}]
  want:
    denied: 'spec.volumes[secrets]: template secrets has a different volume'

- name: "another Secret with the name of the template's is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "vault"}}
    spec:
      containers: [{name: app, image: i}]
      volumes: [{name: secrets, secret: {secretName: own}}]
  want:
    denied: 'spec.volumes[secrets]: template vault has a different volume'

- name: "the same Secret is shared"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "vault"}}
    spec:
      containers: [{name: app, image: i}]
      volumes: [{name: secrets, secret: {secretName: vault, defaultMode: 420}}]
  want:
    fields:
      /metadata/annotations/admitfn~1injected: vault
      /spec/volumes/1: null

- name: "two templates with different volumes of one name are denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "vault,secrets"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    denied: 'template secrets and an earlier one each have a different volume "secrets"'

- name: "a container with the name of the template's is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs"}}
    spec:
      containers: [{name: app, image: i}, {name: shipper, image: own}]
  want:
    denied: 'spec.containers[shipper]: template logs has a container of this name; rename yours'

- name: "an init container with that name is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "nonroot"}}
    spec:
      initContainers: [{name: agent, image: i, securityContext: {runAsNonRoot: true}}]
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.initContainers[agent]: template nonroot has a container of this name'

- name: "two templates with different containers of one name are denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "nonroot,metrics"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    denied: 'template nonroot and template metrics each have a different container "agent"'

- name: "two templates may share a container that is the same in both"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "secrets,refetch"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    fields:
      /spec/initContainers/0/name: fetch
      /spec/initContainers/1: null

- name: "the same Secret with further keys is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: ca}}
    spec:
      containers: [{name: app, image: i}]
      volumes: [{name: tls, secret: {secretName: tls, items: [{key: ca.crt, path: ca.crt}, {key: tls.key, path: tls.key}]}}]
  want:
    denied: 'template ca has a different volume'

- name: "a part of the Secret that the template wants whole is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: vault}}
    spec:
      containers: [{name: app, image: i}]
      volumes: [{name: secrets, secret: {secretName: vault, items: [{key: a, path: a}]}}]
  want:
    denied: 'template vault has a different volume'

- name: "a container that one template runs once and another always is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "secrets,always"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    denied: 'each have a different container "fetch"'

- name: "a container that one template runs last and another first is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "refetch,secrets"}}
    spec:
      initContainers: [{name: migrate, image: i}]
      containers: [{name: app, image: i}]
  want:
    denied: 'run the container "fetch" at different times'

- name: "a copy whose sidecar has since been renamed is not injected twice"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: logs, admitfn/injected: logs, admitfn/injected-containers: tail}}
    spec:
      containers: [{name: app, image: i}, {name: tail, image: i}]
  want:
    denied: 'spec.containers[tail]: it was injected, but no template'

- name: "a hostPort on every address is one however it is written"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: mesh}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 80, hostPort: 15001, hostIP: 0.0.0.0}]}]
  want:
    denied: 'also has the hostPort 15001/TCP'

- name: "another volume at the template's path is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "secrets"}}
    spec:
      containers: [{name: app, image: i, volumeMounts: [{name: own, mountPath: /secrets/}]}]
      volumes: [{name: own, emptyDir: {}}]
  want:
    denied: 'spec.containers[app].volumeMounts: template secrets mounts "secrets" at /secrets, where the volume "own" is'

- name: "a block device at the template's path is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "secrets"}}
    spec:
      containers: [{name: app, image: i, volumeDevices: [{name: disk, devicePath: /secrets}]}]
      volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}]
  want:
    denied: 'where the volume "disk" is'

- name: "a mount of a volume that nobody has is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "rotate"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.volumes: template rotate uses the volume "logs", which the pod lacks; add it'

- name: "a root container in a pod that forbids root is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "root"}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.securityContext.runAsNonRoot: container "fixperms" of template root runs as root, so it would never start'

- name: "a container that forbids root in a pod that is root is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "nonroot"}}
    spec:
      securityContext: {runAsUser: 0}
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.securityContext.runAsUser: container "agent" of template nonroot has runAsNonRoot and would be root'

- name: "a root container may join a pod whose own containers forbid root"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "root"}}
    spec:
      securityContext: {runAsUser: 1000}
      containers: [{name: app, image: i, securityContext: {runAsNonRoot: true}}]
  want:
    fields:
      /spec/initContainers/0/name: fixperms

- name: "a port that the app declares is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "metrics"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 9090, protocol: TCP}]}]
  want:
    denied: 'spec.containers[app].ports: container "agent" of template metrics also listens on 9090/TCP; use another port'

- name: "a native sidecar's port is denied to an init container that runs beside it"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "metrics"}}
    spec:
      initContainers: [{name: own, image: i, restartPolicy: Always, ports: [{containerPort: 7070}]}]
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.initContainers[own].ports: container "once" of template metrics also listens on 7070/TCP'

- name: "a native sidecar's hostPort is denied to the app"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "mesh"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 80, hostPort: 15001}]}]
  want:
    denied: 'also has the hostPort 15001/TCP'

- name: "one number may serve two protocols, or two containers in turn"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "metrics"}}
    spec:
      containers: [{name: app, image: i, ports: [{containerPort: 9090, protocol: UDP}, {containerPort: 7070}]}]
  want:
    fields:
      /spec/containers/1/name: agent

- name: "a Linux template is denied to a Windows pod"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "rotate,logs"}}
    spec:
      nodeSelector: {kubernetes.io/os: windows}
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.nodeSelector: this is a Windows pod, and container "rotate" of template rotate has no securityContext.windowsOptions'

- name: "a template that could change the node's network is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "mesh"}}
    spec:
      hostNetwork: true
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.hostNetwork: container "routes" of template mesh is privileged or has NET_ADMIN'

- name: "requests above the pod's limit are denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs"}}
    spec:
      resources: {limits: {cpu: 400m}}
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.resources.limits.cpu: it is 400m, but the containers would then request 500m'

- name: "a limit above the pod's is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "big"}}
    spec:
      resources: {limits: {memory: 1Gi}}
      containers: [{name: app, image: i}]
  want:
    denied: 'spec.resources.limits.memory: it is 1Gi, below the limit of container "big", 2Gi'

- name: "an unknown name is denied with the known ones"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "logs,lgos"}}
    spec:
      containers: [{name: app, image: i}]
  want:
    denied: 'metadata.annotations[admitfn/sidecars]: there is no template "lgos"; the known ones are always, big, ca, logs, mesh, metrics,'

- name: "a Guaranteed pod hears that it becomes Burstable"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: "root"}}
    spec:
      containers: [{name: app, image: i, resources: {limits: {cpu: "4", memory: 2Gi}}}]
  want:
    warnings: ['the QoS class falls from Guaranteed to Burstable because of container "fixperms" of template root']
    fields:
      /spec/initContainers/0/name: fixperms

- name: "the template's image with another command is denied"
  config: *fit
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p, annotations: {admitfn/sidecars: big}}
    spec:
      containers:
        - {name: app, image: i}
        - {name: big, image: i, command: [sleep], resources: {requests: {memory: 1Mi}, limits: {memory: 2Gi}}}
  want:
    denied: 'spec.containers[big]: template big has a container of this name'
