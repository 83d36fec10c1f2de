{{- define "stack.openbaoSetupPod" -}}
restartPolicy: OnFailure
serviceAccountName: openbao-setup
terminationGracePeriodSeconds: 1
containers:
  - name: setup
    image: {{ .Values.images.python }}
    command: [python3, -u, /program/initialize.py, {{ (include "stack.component" (list . "openbao-server") | fromYaml).replicas | quote }}]
    {{- include "stack.python" "20m" | nindent 4 }}
volumes: [{name: program, configMap: {name: program}}]
{{- end }}

{{- if include "stack.hasOpenbao" . }}
{{- $pod := include "stack.openbaoSetupPod" . -}}
# The job fills in root_token and unseal_key.
apiVersion: v1
kind: Secret
metadata: {name: openbao-server-root-token, namespace: vault-system}
{{- range $account, $verbs := dict "openbao-server" "[get]" "openbao-setup" "[get, patch]" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $account }}, namespace: vault-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $account }}, namespace: vault-system}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [openbao-server-root-token], verbs: {{ $verbs }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $account }}, namespace: vault-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects: [{kind: ServiceAccount, name: {{ $account }}, namespace: vault-system}]
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: setup-{{ sha256sum $pod | trunc 8 }}
  namespace: vault-system
spec:
  template:
    spec:
      {{- $pod | nindent 6 }}
{{- end }}
