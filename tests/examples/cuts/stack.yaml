# One server in each zone. Its readiness probe uses no network, and so misses every fault of one.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
      containers:
        - name: web
          image: python:3.13-slim
          command:
            - python3
            - -c
            - |
              import http.server as h
              h.ThreadingHTTPServer.request_queue_size = 1024
              h.test(h.SimpleHTTPRequestHandler, port=8080, bind="0.0.0.0")
          ports: [{containerPort: 8080}]
          readinessProbe:
            exec: {command: [bash, -c, ": </dev/tcp/127.0.0.1/8080"]}
            periodSeconds: 2
            timeoutSeconds: 2
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 8080}]
