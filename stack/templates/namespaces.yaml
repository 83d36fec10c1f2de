{{- range concat (list "nvcf" "cassandra-system" "nats-system") (ternary (list "vault-system") list .Values.openbao.enabled) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ . }}
{{- end }}
