{{/* The variables that files/nvcf/stores.py reads. */}}
{{- define "stack.storeLogins" -}}
- name: CASSANDRA_USERNAME
  valueFrom: {secretKeyRef: {name: cassandra, key: username}}
- name: CASSANDRA_PASSWORD
  valueFrom: {secretKeyRef: {name: cassandra, key: password}}
{{- end }}

{{/* The pod template of a service that runs files/nvcf/api.py. Takes (list $ COMPONENT). */}}
{{- define "stack.servicePod" -}}
{{- $root := first . -}}
{{- $service := last . -}}
{{- $bugs := $root.Values.bugs -}}
{{- $isApi := eq $service.name "nvcf-api" -}}
{{- $needsStore := and $isApi $bugs.readinessNeedsStore -}}
metadata:
  labels: {{ toJson $service.labels }}
  annotations:
    checksum/program: {{ ($root.Files.Glob "files/nvcf/*.py").AsConfig | sha256sum }}
    {{- with $service.own.version }}
    version: {{ quote . }}
    {{- end }}
spec:
  {{- include "stack.placement" . | trim | nindent 2 }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 15
  containers:
    - name: {{ $service.name }}
      image: {{ ternary "registry.invalid/not-mirrored:2" $root.Values.images.python (and $isApi $bugs.imageNotMirrored) }}
      command: [python3, -u, /program/api.py]
      env:
        {{- include "stack.storeLogins" . | nindent 8 }}
        - name: STREAM_REPLICAS
          valueFrom: {configMapKeyRef: {name: api-stream, key: replicas}}
        - {name: HEALTH_CONSISTENCY, value: {{ ternary "ALL" "LOCAL_QUORUM" $needsStore }}}
        {{- if and $bugs.poolNeverTimesOut (not $isApi) }}
        - {name: POOL_NEVER_TIMES_OUT, value: "true"}
        {{- end }}
      ports: [{name: http, containerPort: 8080}]
      readinessProbe:
        httpGet: {port: http, path: {{ ternary "/health" "/healthz" $needsStore }}}
        periodSeconds: 1
        timeoutSeconds: 2
      lifecycle:
        # Keeps serving until every node has stopped sending it new connections.
        preStop: {exec: {command: [sleep, "4"]}}
      {{- /* With a small request, pods that start beside it in a drain starve it for seconds. */}}
      {{- include "stack.python" (ternary "250m" "20m" $isApi) | nindent 6 }}
  volumes: [{name: program, configMap: {name: program}}]
{{- end }}
