gomaxprocs:
  memoryLimitRatio: 0.5
sidecar:
  templates:
    logs:
      containers:
        - name: shipper
          image: example.com/shipper:1
          resources:
            limits:
              cpu: 200m
clonetoken: {}
volumeguard:
  mode: enforce
