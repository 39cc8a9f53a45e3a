# Templates that must not load, each with the start of its error after the template's path.
# Unless it breaks only a rule of our own, the API server must refuse a pod made of it too.
# That pod has a volume named "own".
- fault: ': the template adds nothing'
  template: {}
  ownRule: true
- fault: '.container: unknown key; the nearest valid key is "containers"'
  template: {container: []}
  ownRule: true
- fault: '.containers[0].imagePulPolicy: unknown key; the nearest valid key is "imagePullPolicy"'
  template: {containers: [{name: c, image: i, imagePulPolicy: Never}]}
  ownRule: true
- fault: '.volumes[0].emptydir: unknown key; the nearest valid key is "emptyDir"'
  template: {volumes: [{name: v, emptydir: {}}]}
  ownRule: true
- fault: '.containers: want list, got object'
  template: {containers: {name: c}}
  ownRule: true
- fault: '.env[0].value: want string, got number'
  template: {env: [{name: A, value: 1}]}
- fault: '.containers[0].name: is required'
  template: {containers: [{image: i}]}
- fault: '.containers[0].name: is required'
  template: {containers: [null]}
- fault: '.containers[0].name: "My_Sidecar" is not valid'
  template: {containers: [{name: My_Sidecar, image: i}]}
- fault: '.containers[0].image: is required'
  template: {containers: [{name: c}]}
- fault: '.containers[0].image: has white space'
  template: {containers: [{name: c, image: "i "}]}
- fault: '.containers[0].name: "c" is used twice'
  template: {initContainers: [{name: c, image: i}], containers: [{name: c, image: i}]}
- fault: '.containers[0].restartPolicy: a native sidecar belongs under initContainers'
  template: {containers: [{name: c, image: i, restartPolicy: Always}]}
  ownRule: true
- fault: '.initContainers[0].restartPolicy: write Always'
  template: {initContainers: [{name: c, image: i, restartPolicy: always}]}
  ownRule: true
- fault: '.initContainers[0].livenessProbe: an init container takes it only'
  template: {initContainers: [{name: c, image: i, livenessProbe: {tcpSocket: {port: 1}}}]}
- fault: '.initContainers[0].readinessProbe: an init container takes it only'
  template: {initContainers: [{name: c, image: i, readinessProbe: {tcpSocket: {port: 1}}}]}
- fault: '.initContainers[0].startupProbe: an init container takes it only'
  template: {initContainers: [{name: c, image: i, startupProbe: {tcpSocket: {port: 1}}}]}
- fault: '.initContainers[0].lifecycle: an init container takes it only'
  template: {initContainers: [{name: c, image: i, lifecycle: {preStop: {exec: {command: [a]}}}}]}
- fault: '.containers[0].imagePullPolicy: "always" is not one of'
  template: {containers: [{name: c, image: i, imagePullPolicy: always}]}
- fault: '.containers[0].terminationMessagePolicy: "Logs" is not one of'
  template: {containers: [{name: c, image: i, terminationMessagePolicy: Logs}]}
- fault: '.containers[0].ports[0].containerPort: must be from 1 to 65535'
  template: {containers: [{name: c, image: i, ports: [{name: http}]}]}
- fault: '.containers[0].ports[0].hostPort: must be from 1 to 65535'
  template: {containers: [{name: c, image: i, ports: [{containerPort: 80, hostPort: 65536}]}]}
- fault: '.containers[0].ports[0].protocol: "tcp" is not one of'
  template: {containers: [{name: c, image: i, ports: [{containerPort: 80, protocol: tcp}]}]}
- fault: '.containers[0].ports[0].name: "prometheus-metrics" is not valid'
  template: {containers: [{name: c, image: i, ports: [{containerPort: 80, name: prometheus-metrics}]}]}
- fault: '.containers[0].ports[1].name: "a" is used twice'
  template: {containers: [{name: c, image: i, ports: [{containerPort: 80, name: a}, {containerPort: 81, name: a}]}]}
- fault: '.containers[0].env[0].name: "A=B" is not valid'
  template: {containers: [{name: c, image: i, env: [{name: A=B}]}]}
- fault: '.containers[0].env[0].valueFrom: cannot stand beside a value'
  template: {containers: [{name: c, image: i, env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}]}
- fault: '.containers[0].env[0].valueFrom: needs exactly one source'
  template: {containers: [{name: c, image: i, env: [{name: A, valueFrom: {}}]}]}
- fault: '.containers[0].env[0].valueFrom.fieldRef.fieldPath: "metadata.labels" is not one of'
  template: {containers: [{name: c, image: i, env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}]}]}
- fault: '.containers[0].env[0].valueFrom.fieldRef.fieldPath: "a b" is not valid'
  template: {containers: [{name: c, image: i, env: [{name: A, valueFrom: {fieldRef: {fieldPath: "metadata.labels['a b']"}}}]}]}
- fault: '.containers[0].env[0].valueFrom.resourceFieldRef.resource: "cpu" is not a resource'
  template: {containers: [{name: c, image: i, env: [{name: A, valueFrom: {resourceFieldRef: {resource: cpu}}}]}]}
- fault: '.containers[0].env[0].valueFrom.secretKeyRef.key: is required'
  template: {containers: [{name: c, image: i, env: [{name: A, valueFrom: {secretKeyRef: {name: s}}}]}]}
- fault: '.containers[0].env[0].valueFrom.configMapKeyRef.name: is required'
  template: {containers: [{name: c, image: i, env: [{name: A, valueFrom: {configMapKeyRef: {key: k}}}]}]}
- fault: '.containers[0].envFrom[0]: needs either'
  template: {containers: [{name: c, image: i, envFrom: [{prefix: A}]}]}
- fault: '.containers[0].envFrom[0].secretRef.name: is required'
  template: {containers: [{name: c, image: i, envFrom: [{secretRef: {}}]}]}
- fault: '.containers[0].envFrom[0].configMapRef.name: "A_B" is not valid'
  template: {containers: [{name: c, image: i, envFrom: [{configMapRef: {name: A_B}}]}]}
- fault: '.containers[0].resources.limits.memory: quantities must match'
  template: {containers: [{name: c, image: i, resources: {limits: {memory: 64MB}}}]}
- fault: '.containers[0].resources.limits.mem: a resource is'
  template: {containers: [{name: c, image: i, resources: {limits: {mem: 64Mi}}}]}
- fault: '.containers[0].resources.requests.cpu: may not be negative'
  template: {containers: [{name: c, image: i, resources: {requests: {cpu: -1}}}]}
- fault: '.containers[0].resources.requests.cpu: 2 is above the limit, 500m'
  template: {containers: [{name: c, image: i, resources: {requests: {cpu: 2}, limits: {cpu: 500m}}}]}
- fault: '.containers[0].livenessProbe: needs exactly one handler'
  template: {containers: [{name: c, image: i, livenessProbe: {periodSeconds: 1}}]}
- fault: '.containers[0].livenessProbe.successThreshold: must be 1'
  template: {containers: [{name: c, image: i, livenessProbe: {tcpSocket: {port: 1}, successThreshold: 2}}]}
- fault: '.containers[0].readinessProbe.httpGet.port: must be from 1'
  template: {containers: [{name: c, image: i, readinessProbe: {httpGet: {path: /}}}]}
- fault: '.containers[0].readinessProbe.httpGet.port: "80" is not valid'
  template: {containers: [{name: c, image: i, readinessProbe: {httpGet: {port: "80"}}}]}
- fault: '.containers[0].readinessProbe.httpGet.scheme: "https" is not one of'
  template: {containers: [{name: c, image: i, readinessProbe: {httpGet: {port: 80, scheme: https}}}]}
- fault: '.containers[0].readinessProbe: its times and thresholds'
  template: {containers: [{name: c, image: i, readinessProbe: {tcpSocket: {port: 80}, periodSeconds: -1}}]}
- fault: '.containers[0].startupProbe.grpc.port: must be from 1'
  template: {containers: [{name: c, image: i, startupProbe: {grpc: {port: 0}}}]}
- fault: '.containers[0].lifecycle.preStop.exec.command: is required'
  template: {containers: [{name: c, image: i, lifecycle: {preStop: {exec: {}}}}]}
- fault: '.containers[0].lifecycle.postStart: needs exactly one handler'
  template: {containers: [{name: c, image: i, lifecycle: {postStart: {}}}]}
- fault: '.containers[0].securityContext.runAsUser: must be from 0'
  template: {containers: [{name: c, image: i, securityContext: {runAsUser: -1}}]}
- fault: '.containers[0].securityContext.allowPrivilegeEscalation: cannot be false'
  template: {containers: [{name: c, image: i, securityContext: {privileged: true, allowPrivilegeEscalation: false}}]}
- fault: '.containers[0].securityContext.seccompProfile.type: "Default" is not one of'
  template: {containers: [{name: c, image: i, securityContext: {seccompProfile: {type: Default}}}]}
- fault: '.containers[0].volumeMounts[0].mountPath: is required'
  template: {containers: [{name: c, image: i, volumeMounts: [{name: own}]}]}
- fault: '.containers[0].volumeMounts[0].subPath: must be a relative path'
  template: {containers: [{name: c, image: i, volumeMounts: [{name: own, mountPath: /a, subPath: ../b}]}]}
- fault: '.containers[0].volumeMounts[0].subPathExpr: cannot stand beside subPath'
  template: {containers: [{name: c, image: i, volumeMounts: [{name: own, mountPath: /a, subPath: b, subPathExpr: c}]}]}
- fault: '.containers[0].volumeMounts[0].mountPropagation: "Shared" is not one of'
  template: {containers: [{name: c, image: i, volumeMounts: [{name: own, mountPath: /a, mountPropagation: Shared}]}]}
- fault: '.volumeMounts[0].name: is required'
  template: {volumeMounts: [{mountPath: /a}]}
- fault: '.volumeMounts[1].mountPath: "/a" is used twice'
  template: {volumeMounts: [{name: own, mountPath: /a}, {name: own, mountPath: /a}]}
- fault: '.env[1].name: "A" is used twice'
  template: {env: [{name: A}, {name: A}]}
  ownRule: true
- fault: '.volumes[1].name: "v" is used twice'
  template: {volumes: [{name: v}, {name: v}]}
- fault: '.volumes[0]: a volume has only one source'
  template: {volumes: [{name: v, emptyDir: {}, hostPath: {path: /a}}]}
- fault: '.volumes[0].configMap.name: is required'
  template: {volumes: [{name: v, configMap: {}}]}
- fault: '.volumes[0].configMap.defaultMode: must be from 0 to 511'
  template: {volumes: [{name: v, configMap: {name: c, defaultMode: 644}}]}
- fault: '.volumes[0].secret.secretName: is required'
  template: {volumes: [{name: v, secret: {}}]}
- fault: '.volumes[0].secret.items[0].path: must be a relative path'
  template: {volumes: [{name: v, secret: {secretName: s, items: [{key: k, path: /a}]}}]}
- fault: '.volumes[0].persistentVolumeClaim.claimName: is required'
  template: {volumes: [{name: v, persistentVolumeClaim: {}}]}
- fault: '.volumes[0].hostPath.path: is required'
  template: {volumes: [{name: v, hostPath: {}}]}
- fault: '.volumes[0].csi.driver: is required'
  template: {volumes: [{name: v, csi: {}}]}
- fault: '.volumes[0].nfs.path: must be an absolute path'
  template: {volumes: [{name: v, nfs: {server: s, path: a}}]}
- fault: '.volumes[0].ephemeral.volumeClaimTemplate: is required'
  template: {volumes: [{name: v, ephemeral: {}}]}
- fault: '.volumes[0].downwardAPI.items[0].fieldRef.fieldPath: "status.podIP" is not one of'
  template: {volumes: [{name: v, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: status.podIP}}]}}]}
- fault: '.volumes[0].downwardAPI.items[0].resourceFieldRef.containerName: is required'
  template: {volumes: [{name: v, downwardAPI: {items: [{path: a, resourceFieldRef: {resource: limits.cpu}}]}}]}
- fault: '.labels.a/b/c: "a/b/c" is not valid'
  template: {labels: {a/b/c: d}}
- fault: '.labels.a: "two words" is not valid'
  template: {labels: {a: two words}}
- fault: '.annotations.a~/b: "a~/b" is not valid'
  template: {annotations: {a~/b: c}}
- fault: '.annotations.admitfn/sidecars: a template may not set'
  template: {annotations: {admitfn/sidecars: other}}
  ownRule: true
