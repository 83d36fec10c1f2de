apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {{ toJson .Values }}
