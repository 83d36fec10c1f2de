{{- define "stack.openbaoConfig" -}}
# Vault, which stands in for OpenBao in the lab, needs this line, and OpenBao accepts it.
disable_mlock = true
# A standby that serves reads may lag behind what the leader has acknowledged.
disable_standby_reads = true
listener "tcp" {
  address         = "0.0.0.0:8200"
  cluster_address = "0.0.0.0:8201"
  tls_disable     = true
}
storage "raft" {
  path = "/openbao/file"
  # The default of 5 makes an election take longer than the 15 s that NVCF allows.
  performance_multiplier = 1
  {{- range until (int .replicas) }}
  retry_join {
    leader_api_addr = "http://openbao-server-{{ . }}.openbao-server-members.vault-system.svc.cluster.local:8200"
  }
  {{- end }}
}
{{- end }}

{{- if include "stack.hasOpenbao" . }}
{{- $store := include "stack.component" (list . "openbao-server") | fromYaml }}
{{- $config := include "stack.openbaoConfig" $store }}
{{- $program := (.Files.Glob "files/openbao/*.py").AsConfig -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stack.metadata" $store | nindent 2 }}
data:
  server.hcl: |
    {{- $config | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: program, namespace: vault-system}
data:
  {{- $program | nindent 2 }}
---
{{ include "stack.storeServices" (list $store 8200) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "stack.metadata" $store | nindent 2 }}
spec:
  {{- include "stack.statefulSet" (list . $store "") | nindent 2 }}
  # An unsealed member still has to catch up before a rollout takes the next.
  minReadySeconds: 5
  template:
    metadata:
      labels: {{ toJson $store.labels }}
      annotations: {checksum/config: {{ print $config $program | sha256sum | quote }}}
    spec:
      {{- include "stack.placement" (list . $store) | trim | nindent 6 }}
      serviceAccountName: openbao-server
      enableServiceLinks: false
      securityContext: {runAsUser: 100, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: openbao
          image: {{ .Values.images.openbao }}
          command: [bao, server, -config=/config/server.hcl]
          env:
            - name: BAO_RAFT_NODE_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: MEMBER, value: $(BAO_RAFT_NODE_ID).openbao-server-members.vault-system.svc.cluster.local}
            - {name: BAO_API_ADDR, value: "http://$(MEMBER):8200"}
            - {name: BAO_CLUSTER_ADDR, value: "https://$(MEMBER):8201"}
            - {name: BAO_ADDR, value: "http://127.0.0.1:8200"}
          ports: [{name: client, containerPort: 8200}]
          # Unlike NVCF's, a sealed member is not ready.
          readinessProbe:
            httpGet: {port: client, path: "/v1/sys/health?standbyok=true"}
            periodSeconds: 1
            timeoutSeconds: 2
          # liveness.py answers. A deadlocked server would not end when it is asked to.
          livenessProbe:
            httpGet: {port: 8202}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 9
            terminationGracePeriodSeconds: 5
          lifecycle:
            preStop: {exec: {command: [sleep, "3"]}}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: data, mountPath: /openbao/file}
        - name: unsealer
          image: {{ .Values.images.python }}
          command: [python3, -u, /program/unsealer.py]
          {{- include "stack.python" "20m" | nindent 10 }}
      volumes:
        - {name: config, configMap: {name: openbao-server}}
        - {name: program, configMap: {name: program}}
{{- if and (gt (int $store.replicas) 1) (not .Values.bugs.noOpenbaoBudget) }}
---
{{ include "stack.budget" $store }}
{{- end }}
{{- else if or .Values.bugs.selectorTooWide .Values.bugs.noOpenbaoBudget }}
{{- fail "bugs.selectorTooWide and bugs.noOpenbaoBudget need OpenBao" }}
{{- end }}
