# Its readiness probe uses no network, and so misses a partition.
apiVersion: apps/v1
kind: Deployment
metadata: {name: blind, namespace: nvcf}
spec:
  replicas: 2
  selector: {matchLabels: {app: blind}}
  template:
    metadata: {labels: {app: blind}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: blind
          image: python:3.13-slim
          command: [python3, -m, http.server, "8080"]
          readinessProbe:
            exec: {command: [bash, -c, ": </dev/tcp/127.0.0.1/8080"]}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata: {name: blind, namespace: nvcf}
spec:
  selector: {app: blind}
  ports: [{port: 8080}]
