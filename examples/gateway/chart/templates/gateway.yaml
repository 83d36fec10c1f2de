apiVersion: v1
kind: ConfigMap
metadata: {name: gateway}
data:
  gateway.py: {{ .Files.Get "gateway.py" | quote }}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: members}
spec: {clusterIP: None, selector: {app: web}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          matchLabelKeys: [pod-template-hash]
      volumes: [{name: program, configMap: {name: gateway}}]
      containers:
        - name: web
          image: python:3.13-slim
          command: [python3, /program/gateway.py]
          env:
            - name: BUGS
              value: "{{ range $bug, $isOn := .Values.bugs }}{{ if $isOn }}{{ $bug }} {{ end }}{{ end }}"
          readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1}
          livenessProbe: {httpGet: {path: /live, port: 8080}, periodSeconds: 2, failureThreshold: 60}
          resources:
            requests: {cpu: {{ .Values.cpu }}, memory: 64Mi}
            limits: {cpu: 500m, memory: 128Mi}
          volumeMounts: [{name: program, mountPath: /program}]
