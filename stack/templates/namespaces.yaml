{{- range concat (list "nvcf" "cassandra-system" "nats-system") (ternary list (list "vault-system") (empty (include "stack.hasOpenbao" .))) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ . }}
{{- end }}
