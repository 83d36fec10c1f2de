apiVersion: v1
kind: ConfigMap
metadata: {name: fragile, namespace: nvcf}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fragile, namespace: nvcf}
spec:
  selector: {matchLabels: {app: fragile}}
  template:
    metadata: {labels: {app: fragile}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: idle
          image: "python:3.13-slim"
          command: [sleep, "3600"]
          envFrom: [{configMapRef: {name: fragile}}]
