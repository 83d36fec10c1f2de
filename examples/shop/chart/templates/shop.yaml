apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data:
{{ (.Files.Glob "files/*").AsConfig | indent 2 }}
{{- range $name, $replicas := dict "nginx" 3 "api" 3 "worker" 2 "ledger" 1 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: {{ $replicas }}
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      terminationGracePeriodSeconds: 2
      {{- if eq $name "ledger" }}
      # The ledger stands for a managed database outside the cluster, which no fault reaches.
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      {{- else }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: {{ $name }}}}
      {{- end }}
      containers:
        - name: {{ $name }}
          image: {{ $.Values.image }}
          {{- if eq $name "nginx" }}
          command: [nginx, -e, stderr, -c, /app/nginx.conf]
          {{- else }}
          command: [python3, /app/shop.py, {{ $name }}]
          {{- end }}
          env:
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: rabbitmq, key: password}}}
            {{- if eq $name "ledger" }}
            - {name: IDEMPOTENT, value: "{{ $.Values.idempotent }}"}
            {{- end }}
          {{- if ne $name "worker" }}
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 3, timeoutSeconds: 3}
          {{- end }}
          volumeMounts: [{name: app, mountPath: /app}]
      volumes: [{name: app, configMap: {name: shop}}]
{{- if ne $name "worker" }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec: {selector: {app: {{ $name }}}, ports: [{port: 80, targetPort: 8080}]}
{{- end }}
{{- end }}
