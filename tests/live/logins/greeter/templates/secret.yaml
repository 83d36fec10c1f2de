apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData:
  {{- range $key, $value := .Values }}
  {{ $key }}: {{ toString $value | quote }}
  {{- end }}
