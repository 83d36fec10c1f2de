apiVersion: v1
kind: Service
metadata: {name: api, namespace: etcd}
spec: {selector: {app: api}, ports: [{port: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: etcd}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      terminationGracePeriodSeconds: 2
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: api}}
      containers:
        - name: api
          image: python:3.13-slim
          command: [python3, -m, http.server, --directory, /tmp, "8080"]
          readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 2, failureThreshold: 2}
