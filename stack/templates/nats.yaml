{{- define "stack.natsConfig" -}}
server_name: $POD_NAME
port: 4222
http_port: 8222
jetstream { store_dir: /data, max_memory_store: 256MB, sync_interval: {{ quote .syncInterval }} }
{{- if gt (int .replicas) 1 }}
cluster {
  name: nats
  port: 6222
  no_advertise: true
  # A server that was cut off rejects its peers until its old routes time out, and then forces
  # elections. By default that takes up to 90 s, and so can fall long after a partition has healed.
  ping_interval: 5s
  routes: [
    {{- range until (int .replicas) }}
    "nats://nats-{{ . }}.nats-members.nats-system.svc.cluster.local:6222"
    {{- end }}
  ]
}
{{- end }}
{{- end }}

{{- if has "nats" .Values.stores }}
{{- $store := include "stack.component" (list . "nats") | fromYaml }}
{{- $live := dig "spec" "replicas" 0 (lookup "apps/v1" "StatefulSet" $store.namespace $store.name) }}
{{- $clustering := and (eq (int $live) 1) (gt (int $store.replicas) 1) }}
{{- $config := include "stack.natsConfig" (dict "replicas" $store.replicas "syncInterval" .Values.nats.syncInterval) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stack.metadata" $store | nindent 2 }}
data:
  nats.conf: |
    {{- $config | nindent 4 }}
---
{{ include "stack.storeServices" (list $store 4222) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "stack.metadata" $store | nindent 2 }}
spec:
  {{- include "stack.statefulSet" (list . $store (ternary "zonefall-immediate" "" .Values.bugs.immediateBinding)) | nindent 2 }}
  template:
    metadata:
      labels: {{ toJson $store.labels }}
      annotations: {checksum/config: {{ sha256sum $config | quote }}}
    spec:
      {{- include "stack.placement" (list . $store) | trim | nindent 6 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: nats
          image: {{ .Values.images.nats }}
          args: [--config, /config/nats.conf]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: client, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          # A server turns ready only when all its streams have caught up. After that it answers for
          # itself alone, or one election would take every server out of the Service.
          # A new cluster elects no leader until the standalone server has joined it, and the rollout
          # restarts that one last. So in that upgrade the others must not wait.
          startupProbe:
            httpGet: {port: monitor, path: {{ ternary "/healthz?js-server-only=true" "/healthz" $clustering | quote }}}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {port: monitor, path: "/healthz?js-server-only=true"}
            periodSeconds: 2
            timeoutSeconds: 2
          # After a write that found no space, JetStream stays off until the server is restarted.
          livenessProbe:
            httpGet: {port: monitor, path: "/healthz?js-enabled-only=true"}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 9
          lifecycle:
            # Leaves the Service first, so that its clients reconnect to another server.
            preStop: {exec: {command: [sleep, "2"]}}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: data, mountPath: /data}
      volumes: [{name: config, configMap: {name: nats}}]
{{- if gt (int $store.replicas) 1 }}
---
{{ include "stack.budget" $store }}
{{- end }}
{{- end }}
