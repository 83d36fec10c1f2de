{{/*
What differs between the components, as YAML. Takes (list $ NAME).
`own` holds the component's values, and `class` names its node pool.
*/}}
{{- define "stack.component" -}}
{{- $values := (first .).Values -}}
{{- $name := last . -}}
{{- $bugs := $values.bugs -}}
{{- $single := eq $values.highAvailability.mode "none" -}}
{{- $pair := ternary 1 2 $single -}}
{{- $quorum := ternary 1 3 $single -}}
{{- $api := $values.api.replicas | default (ternary 3 (ternary 1 $pair $bugs.apiIgnoresMode) $bugs.wedgedRollout) -}}
{{- $cassandra := $values.cassandra.replicas | default (ternary 5 $quorum $bugs.racksIgnoreZones) -}}
{{- $all := dict
  "nvcf-api" (dict "namespace" "nvcf" "instance" "api" "class" "controlplane" "own" $values.api "replicas" $api)
  "invocation-service" (dict "namespace" "nvcf" "instance" "invocation-service" "class" "controlplane"
    "own" $values.invocationService "replicas" 1)
  "cassandra" (dict "namespace" "cassandra-system" "instance" "cassandra" "class" "cassandra" "store" true
    "own" $values.cassandra "replicas" $cassandra)
  "nats" (dict "namespace" "nats-system" "instance" "nats" "role" "nats" "class" "controlplane" "store" true
    "own" $values.nats "replicas" ($values.nats.replicas | default $quorum))
  "openbao-server" (dict "namespace" "vault-system" "instance" "openbao-server" "role" "server" "class" "vault"
    "store" true "own" $values.openbao "replicas" ($values.openbao.replicas | default $quorum))
  "openbao-injector" (dict "namespace" "vault-system" "instance" "openbao-server" "role" "injector" "class" "vault"
    "own" $values.openbao.injector "replicas" $pair)
-}}
{{- $component := set (get $all $name) "name" $name -}}
{{- $labels := dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" $component.instance -}}
{{- with $component.role }}{{ $_ := set $labels "app.kubernetes.io/component" . }}{{ end -}}
{{- with $component.role }}{{ $_ := set $labels "component" . }}{{ end -}}
{{- toYaml (set $component "labels" $labels) -}}
{{- end }}

{{/* Prints nothing if OpenBao is left out. */}}
{{- define "stack.hasOpenbao" -}}
{{- if and .Values.openbao.enabled (has "openbao" .Values.stores) }}true{{ end -}}
{{- end }}

{{/* The metadata of a component's objects. Takes the component. */}}
{{- define "stack.metadata" -}}
name: {{ .name }}
namespace: {{ .namespace }}
labels: {{ toJson .labels }}
{{- end }}

{{/* A disruption budget for a store or a pair. Takes the component. */}}
{{- define "stack.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stack.metadata" . | nindent 2 }}
spec:
  {{ if .store }}maxUnavailable{{ else }}minAvailable{{ end }}: 1
  selector:
    matchLabels: {{ toJson .labels }}
{{- end }}

{{/* The head of a stateless component's Deployment spec. Takes the component. */}}
{{- define "stack.deployment" -}}
replicas: {{ .replicas }}
strategy:
  type: RollingUpdate
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
selector:
  matchLabels: {{ toJson .labels }}
{{- end }}

{{/* The head of a store's StatefulSet spec. Takes (list $ COMPONENT STORAGE_CLASS). */}}
{{- define "stack.statefulSet" -}}
{{- $store := index . 1 -}}
{{- $live := dig "spec" "replicas" 0 (lookup "apps/v1" "StatefulSet" $store.namespace $store.name) -}}
{{- if gt (int $live) (int $store.replicas) -}}
{{- fail (printf "%s has %v members, and going down to %v would lose its data or its quorum; uninstall the release first" $store.name $live $store.replicas) -}}
{{- end -}}
replicas: {{ $store.replicas }}
serviceName: {{ $store.name }}-members
# Members start together, since none is ready without a quorum. Updates still go one at a time.
podManagementPolicy: Parallel
updateStrategy: {type: RollingUpdate}
selector:
  matchLabels: {{ toJson $store.labels }}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with last . | default (first .).Values.global.storageClass }}
      storageClassName: {{ . }}
      {{- end }}
      resources:
        requests: {storage: {{ $store.own.storage }}}
{{- end }}

{{/* A store's two Services: one for clients, and one that names members before they are ready. Takes (list COMPONENT PORT). */}}
{{- define "stack.storeServices" -}}
{{- $store := first . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "stack.metadata" $store | nindent 2 }}
spec:
  selector: {{ toJson $store.labels }}
  ports: [{name: client, port: {{ last . }}}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $store.name }}-members
  namespace: {{ $store.namespace }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson $store.labels }}
{{- end }}

{{/* What every container of the chart's own Python programs has, given its CPU request. */}}
{{- define "stack.python" -}}
resources:
  requests: {cpu: {{ . }}, memory: 32Mi}
securityContext: {runAsNonRoot: true, runAsUser: 65534, allowPrivilegeEscalation: false}
volumeMounts: [{name: program, mountPath: /program}]
{{- end }}
