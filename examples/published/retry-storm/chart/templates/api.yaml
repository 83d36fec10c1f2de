apiVersion: v1
kind: ConfigMap
metadata: {name: api}
data:
  server.py: {{ .Files.Get "server.py" | quote }}
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec: {selector: {app: api}, ports: [{port: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      volumes: [{name: program, configMap: {name: api}}]
      containers:
        - name: api
          image: python:3.13-slim
          command: [python3, /program/server.py]
          # A readiness probe would shed the load, and so end the storm.
          startupProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 1, failureThreshold: 60}
          resources: {limits: {cpu: 600m}}
          volumeMounts: [{name: program, mountPath: /program}]
