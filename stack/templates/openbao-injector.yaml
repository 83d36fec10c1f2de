{{- if include "stack.hasOpenbao" . }}
{{- $injector := include "stack.component" (list . "openbao-injector") | fromYaml }}
{{- $tls := (lookup "v1" "Secret" "vault-system" $injector.name).data }}
{{- if not $tls }}
{{- $host := "openbao-injector.vault-system.svc" }}
{{- $made := genSelfSignedCertWithKey $host nil (list $host) 3650 (genPrivateKey "ecdsa") }}
{{- $tls = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "stack.metadata" $injector | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $tls }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stack.metadata" $injector | nindent 2 }}
spec:
  {{- include "stack.deployment" $injector | nindent 2 }}
  template:
    metadata:
      labels: {{ toJson $injector.labels }}
      annotations: {checksum/program: {{ .Files.Get "files/openbao/injector.py" | sha256sum | quote }}}
    spec:
      {{- include "stack.placement" (list . $injector) | trim | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: injector
          image: {{ .Values.images.python }}
          command: [python3, -u, /program/injector.py]
          ports: [{name: https, containerPort: 8443}]
          readinessProbe:
            tcpSocket: {port: https}
            periodSeconds: 2
          lifecycle:
            preStop: {exec: {command: [sleep, "3"]}}
          {{- include "stack.python" "20m" | nindent 10 }}
      volumes:
        - name: program
          projected:
            sources: [{configMap: {name: program}}, {secret: {name: {{ $injector.name }}}}]
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stack.metadata" $injector | nindent 2 }}
spec:
  selector: {{ toJson $injector.labels }}
  ports: [{name: https, port: 443, targetPort: https}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ $injector.name }}}
webhooks:
  - name: inject.openbao.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    objectSelector:
      matchLabels: {openbao-inject: "true"}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    clientConfig:
      service: {name: {{ $injector.name }}, namespace: vault-system}
      caBundle: {{ get $tls "tls.crt" }}
{{- if gt (int $injector.replicas) 1 }}
---
{{ include "stack.budget" $injector }}
{{- end }}
{{- end }}
