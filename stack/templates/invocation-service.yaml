{{- $service := include "stack.component" (list . "invocation-service") | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stack.metadata" $service | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{ toJson $service.labels }}
  template:
    {{- include "stack.servicePod" (list . $service) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stack.metadata" $service | nindent 2 }}
spec:
  selector: {{ toJson $service.labels }}
  ports: [{name: http, port: 8080}]
{{- if .Values.bugs.singletonBudget }}
---
{{ include "stack.budget" $service }}
{{- end }}
