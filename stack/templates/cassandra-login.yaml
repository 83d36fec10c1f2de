{{- $kept := lookup "v1" "Secret" "cassandra-system" "cassandra" | dig "data" "password" "" | b64dec }}
{{- $password := .Values.cassandra.password | default $kept | default (randAlphaNum 24) }}
{{- if and $kept (ne $kept $password) }}
{{- fail "cassandra.password can only be chosen at the first install" }}
{{- end }}
{{- range list "cassandra-system" "nvcf" }}
---
apiVersion: v1
kind: Secret
metadata: {name: cassandra, namespace: {{ . }}}
data:
  username: {{ b64enc "cassandra" }}
  password: {{ b64enc $password }}
{{- end }}
