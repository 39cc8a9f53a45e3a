- name: containers, init containers and native sidecars get the variable
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: p}
    spec:
      initContainers:
        - {name: setup, image: i, resources: {limits: {cpu: 500m}}}
        - {name: proxy, image: i, restartPolicy: Always, resources: {limits: {cpu: "3"}}}
      containers:
        - {name: app, image: i, env: [{name: A, value: a}], resources: {limits: {cpu: 2500m}}}
  want:
    fields:
      /spec/initContainers/0/env: [{name: GOMAXPROCS, value: "1"}]
      /spec/initContainers/1/env: [{name: GOMAXPROCS, value: "3"}]
      /spec/initContainers/1/restartPolicy: Always
      /spec/containers/0/env: [{name: A, value: a}, {name: GOMAXPROCS, value: "2"}]
