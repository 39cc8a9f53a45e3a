# Go embeds this file and Terraform reads it.
settings:
  osiris: {type: object}
  osiris.profile: {type: string, values: [deislabs, dailymotion], default: deislabs}
  osiris.image: {type: string, required: true}
  osiris.imagePullPolicy: {type: string, values: [Always, IfNotPresent, Never]}
  osiris.resources: {type: object}
  # The proxy is not root, so it cannot bind below 1024, and it needs two ports.
  osiris.basePort: {type: integer, min: 1024, max: 65534, default: 5000}
  osiris.jobs: {type: string, values: [skip, native], default: skip}
  osiris.logLevel: {type: integer, min: 0, max: 10}
  osiris.otlpEndpoint: {type: string}
  templates: {type: object}

routes:
  - name: inject
    type: mutating
    sideEffects: None
    # A second call would cost time, and give a template's variables to other injectors' sidecars.
    reinvocationPolicy: Never
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: asks-for-a-sidecar
        expression: >-
          object.metadata.?annotations[?'admitfn/sidecars'].orValue('') != '' ||
          ['osiris.deislabs.io/enabled', 'osiris.dm.gg/collectMetrics'].exists(key,
          object.metadata.?annotations[?key].orValue('').lowerAscii() in ['y', 'yes', 'true', 'on', '1'])
    probe:
      apiVersion: v1
      kind: Pod
      metadata:
        annotations: {admitfn/sidecars: probe}
      spec:
        containers:
          - {name: probe, image: probe, resources: {limits: {cpu: 100m, memory: 64Mi}}}
