{{- if .Values.bugs.immediateBinding }}
{{- $nats := include "stack.component" (list . "nats") | fromYaml -}}
# Disks that were placed before their pods, all in one zone. kind's provisioner can't bind early, so they are static.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: zonefall-immediate}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: Immediate
{{- range until (int $nats.replicas) }}
{{- $name := printf "zonefall-immediate-%d" . }}
{{- /* A new folder for each install, since nothing empties the old one. */}}
{{- $path := lookup "v1" "PersistentVolume" "" $name | dig "spec" "hostPath" "path" (printf "/var/%s-%s" $name (randAlpha 8)) }}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: {{ $name }}}
spec:
  storageClassName: zonefall-immediate
  capacity: {storage: {{ $nats.own.storage }}}
  accessModes: [ReadWriteOnce]
  hostPath: {path: {{ $path }}, type: DirectoryOrCreate}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: {{ $.Values.highAvailability.topologyKey }}, operator: In, values: [zone-a]}]
{{- end }}
{{- end }}
