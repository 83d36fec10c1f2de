{{- define "stack.setupPod" -}}
{{- $bugs := .Values.bugs }}
{{- $cassandra := include "stack.component" (list . "cassandra") | fromYaml }}
{{- $nats := include "stack.component" (list . "nats") | fromYaml }}
{{- $stream := .Values.nats.taskStream }}
{{- $streamReplicas := $stream.replicas | default (ternary 1 (ternary 2 (min 3 $nats.replicas) $bugs.streamAtTwo) $bugs.streamAtOne) -}}
restartPolicy: OnFailure
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: 1
containers:
  - name: setup
    image: {{ .Values.images.python }}
    command:
      - python3
      - -u
      - /program/setup.py
      - --cassandra-members={{ ternary $cassandra.replicas 0 (has "cassandra" .Values.stores) }}
      - --auth-factor={{ ternary 1 (min 3 $cassandra.replicas) $bugs.authAtOne }}
      {{- with .Values.cassandra.replicationFactor | default (ternary 1 0 $bugs.keyspaceAtOne) }}
      - --pinned-factor={{ . }}
      {{- end }}
      {{- if $bugs.skipRepair }}
      - --skip-repair
      {{- end }}
      - --nats-servers={{ ternary $nats.replicas 0 (has "nats" .Values.stores) }}
      - --stream-replicas={{ $streamReplicas }}
      - --stream-storage={{ $stream.storage }}
    env:
      {{- include "stack.storeLogins" . | nindent 6 }}
    {{- include "stack.python" "20m" | nindent 4 }}
volumes: [{name: program, configMap: {name: program}}]
{{- end }}

{{- $pod := include "stack.setupPod" . -}}
# Named after its inputs, so that it runs again exactly when one of them changes.
apiVersion: batch/v1
kind: Job
metadata:
  name: setup-{{ print $pod (.Files.Glob "files/nvcf/*.py").AsConfig | sha256sum | trunc 8 }}
  namespace: nvcf
spec:
  template:
    spec:
      {{- $pod | nindent 6 }}
{{- if .Values.bugs.skipRepair }}
---
# scripts/raise-and-repair leaves this step out.
apiVersion: v1
kind: ConfigMap
metadata: {name: runbook, namespace: nvcf}
data: {forgets: repair}
{{- end }}
