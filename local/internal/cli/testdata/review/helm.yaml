---
# Source: shop/templates/ingress.yaml
# (ingress.enabled is false)
---
# Source: shop/templates/web.yaml

apiVersion: "apps/v1"
kind: Deployment
metadata:
  name: web
  annotations:
    
spec:
  replicas: 
  selector:
    matchLabels: &labels
      app: web
  template:
    metadata:
      creationTimestamp: null
      labels:
        <<: *labels
        app: web
      annotations:
        admitfn/sidecars: "logs"
    spec:
      
      containers:
      - name: app
        image: "example.com/web:1"
        env: 
        resources:
            limits: {cpu: 2.5, memory: 1048576}
---
---
# Source: shop/templates/db.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: &name db}
spec:
  replicas: 2
  selector: {matchLabels: &labels {app: *name}}
  template:
    metadata: {labels: *labels}
    spec:
      containers: [{name: *name, image: "example.com/db:1"}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
--- # the claim
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: ""}
spec: {accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1024Mi}}}
---
{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "unknown"}, "spec": {"size": 9007199254740993, "answer": "yes"}}
...
---
