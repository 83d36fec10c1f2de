apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  app.py: {{ .Files.Get "app.py" | quote }}
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: web}}
{{- $apps := dict
  "web" (list "Deployment" 3 "PEERS" "peers")
  "memory" (list "Deployment" 1 "LAG" "0")
  "queue" (list "Deployment" 1 "LAG" "12")
  "member" (list "StatefulSet" 1 "STARTS" "/data") }}
{{- range $name, $app := $apps }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec: {selector: {app: {{ $name }}}, ports: [{port: 8080}]}
---
apiVersion: apps/v1
kind: {{ index $app 0 }}
metadata: {name: {{ $name }}}
spec:
  replicas: {{ index $app 1 }}
  selector: {matchLabels: {app: {{ $name }}}}
  {{- if eq $name "member" }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
  {{- end }}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: {{ $name }}}}
      volumes: [{name: app, configMap: {name: app}}]
      containers:
        - name: app
          image: python:3.13-slim
          command: [python3, /app/app.py]
          env: [{name: {{ index $app 2 }}, value: {{ index $app 3 | quote }}}]
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1}
          resources: {requests: {cpu: 100m}}
          volumeMounts:
            - {name: app, mountPath: /app}
            {{- if eq $name "member" }}
            - {name: data, mountPath: /data}
            {{- end }}
{{- end }}
