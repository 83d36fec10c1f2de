{{- $api := include "stack.component" (list . "nvcf-api") | fromYaml }}
{{- $nats := include "stack.component" (list . "nats") | fromYaml -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: program, namespace: nvcf}
data:
  {{- (.Files.Glob "files/nvcf/*.py").AsConfig | nindent 2 }}
---
# Fixed at the first install: as in NVCF, adding servers does not raise the API's stream.
apiVersion: v1
kind: ConfigMap
metadata: {name: api-stream, namespace: nvcf}
data:
  replicas: {{ lookup "v1" "ConfigMap" "nvcf" "api-stream" | dig "data" "replicas" (min 3 $nats.replicas) | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stack.metadata" $api | nindent 2 }}
spec:
  {{- include "stack.deployment" $api | nindent 2 }}
  template:
    {{- include "stack.servicePod" (list . $api) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: nvcf}
spec:
  selector: {{ toJson $api.labels }}
  ports: [{name: http, port: 8080}]
{{- if and (gt (int $api.replicas) 1) (not .Values.bugs.noApiBudget) }}
---
{{ include "stack.budget" $api }}
{{- end }}
