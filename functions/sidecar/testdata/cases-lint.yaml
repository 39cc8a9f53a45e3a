- name: "a request for sidecars on the Deployment is pointed out, also with nothing configured"
  config: {}
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, annotations: {admitfn/sidecars: logs, admitfn/hello: a team's own}}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/skip-port: "80"}}
        spec: {containers: [{name: app, image: i}]}
  want:
    warnings:
      - "metadata.annotations[admitfn/sidecars] has no effect here; move it to spec.template.metadata.annotations"
      - "spec.template.metadata.annotations[admitfn/skip-port] is not an annotation of admitfn; did you mean admitfn/skip-ports?"

- name: "the ReplicaSet to which a Deployment's annotations are copied is not told again"
  config: {}
  route: lint
  object:
    apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: web-1
      annotations: {admitfn/sidecars: logs}
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: u, controller: true}]
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec: {containers: [{name: app, image: i}]}

- name: "a Deployment whose pods would be refused is warned, with the field and the cure"
  config: &forecast
    osiris: {image: i}
    templates:
      root: {initContainers: [{name: fixperms, image: i, securityContext: {runAsUser: 0}}]}
      logs: {containers: [{name: shipper, image: i}]}
      sized: {containers: [{name: sized, image: i, resources: {limits: {cpu: 50m, memory: 32Mi}}}]}
      backup: {containers: [{name: backup, image: i, volumeMounts: [{name: data, mountPath: /data}]}]}
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: root}}
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers: [{name: app, image: i}]
  want:
    warnings:
      - 'its pods would be refused: spec.template.spec.securityContext.runAsNonRoot: container "fixperms" of template root runs as root'

- name: "a sidecar with no request stops autoscaling"
  config: *forecast
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: logs}}
        spec:
          containers: [{name: app, image: i, resources: {requests: {cpu: 300m}}}]
  want:
    warnings:
      - 'autoscaling by cpu utilization stops, since container "shipper" of template logs has no such request'

- name: "a DaemonSet has no autoscaler to stop"
  config: *forecast
  route: lint
  object:
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: logs}}
        spec:
          containers: [{name: app, image: i, resources: {requests: {cpu: 300m}}}]

- name: "an init container lowers the QoS class, and stops no autoscaler"
  config: *forecast
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: "root,sized"}}
        spec:
          containers: [{name: app, image: i, resources: {requests: {cpu: "4"}, limits: {cpu: "4", memory: 2Gi}}}]
  want:
    warnings:
      - 'the QoS class falls from Guaranteed to Burstable because of container "fixperms" of template root;'

- name: "a sidecar with limits costs a Guaranteed workload nothing"
  config: *forecast
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: sized}}
        spec:
          containers: [{name: app, image: i, resources: {requests: {cpu: "4"}, limits: {cpu: "4", memory: 2Gi}}}]

- name: "requests in spec.resources keep autoscaling going"
  config: *forecast
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: logs}}
        spec:
          resources: {requests: {cpu: "1"}}
          containers: [{name: app, image: i, resources: {requests: {cpu: 300m}}}]

- name: "a limit alone in spec.resources leaves no room on older clusters"
  config: *forecast
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: sized}}
        spec:
          resources: {limits: {cpu: "4"}}
          containers: [{name: app, image: i, resources: {requests: {cpu: 300m}}}]
  want:
    warnings:
      - 'before Kubernetes 1.37, which fills in a missing request from your own containers, its pods would be refused: spec.template.spec.resources.requests.cpu: it is 300m, but the containers would then request 350m'

- name: "a StatefulSet's claims are volumes of its pods"
  config: *forecast
  route: lint
  object:
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: backup}}
        spec:
          containers: [{name: app, image: i}]

- name: "a workload whose pods Osiris will skip is told why"
  config: *forecast
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}, annotations: {osiris.deislabs.io/enabled: "true"}}
        spec:
          containers: [{name: app, image: i}]
  want:
    warnings:
      - 'the Osiris proxy was not injected: the pod''s containers declare no ports'

- name: "a label that takes the pods from their controller, and a mount in the token's place, are pointed out"
  config:
    templates:
      mesh:
        labels: {mesh: "on"}
        volumes: [{name: token, emptyDir: {}}]
        volumeMounts: [{name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]
  route: lint
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}, matchExpressions: [{key: mesh, operator: DoesNotExist}]}
      template:
        metadata: {labels: {app: web}, annotations: {admitfn/sidecars: mesh}}
        spec: {containers: [{name: app, image: i}]}
  want:
    warnings:
      - "spec.template.spec.automountServiceAccountToken: template mesh mounts \"token\" where the token goes"
      - "spec.template.metadata.labels: a template's label takes the pods out of the selector (!mesh)"
