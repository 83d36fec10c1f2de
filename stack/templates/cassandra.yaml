{{- if has "cassandra" .Values.stores }}
{{- $store := include "stack.component" (list . "cassandra") | fromYaml }}
{{- $files := (.Files.Glob "files/{cassandra/*,nvcf/cql.py,nvcf/member.py}").AsConfig }}
{{- $byZone := and .Values.cassandra.racksFollowZones (not .Values.bugs.racksIgnoreZones) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stack.metadata" $store | nindent 2 }}
data:
  {{- $files | nindent 2 }}
---
{{ include "stack.storeServices" (list $store 9042) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "stack.metadata" $store | nindent 2 }}
spec:
  {{- include "stack.statefulSet" (list . $store "") | nindent 2 }}
  # Lets every peer mark a restarted member up before a rollout takes the next.
  minReadySeconds: 5
  template:
    metadata:
      labels: {{ toJson $store.labels }}
      annotations: {checksum/config: {{ sha256sum $files | quote }}}
    spec:
      {{- include "stack.placement" (list . $store) | trim | nindent 6 }}
      {{- if $byZone }}
      serviceAccountName: cassandra
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      # The Service's own CASSANDRA_* variables would mix with the image's.
      enableServiceLinks: false
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      initContainers:
        - name: member
          image: {{ .Values.images.python }}
          command: [python3, -u, /config/member.py]
          env:
            {{- include "stack.storeLogins" . | nindent 12 }}
            - {name: RACK_LABEL, value: {{ ternary .Values.highAvailability.topologyKey "" $byZone | quote }}}
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: data, mountPath: /var/lib/cassandra}
      containers:
        - name: cassandra
          image: {{ .Values.images.cassandra }}
          command: [bash, /config/start.sh]
          env:
            - {name: SEED_COUNT, value: {{ min 3 $store.replicas | quote }}}
            - name: CASSANDRA_LISTEN_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: CASSANDRA_DC, value: ncp}
            - {name: COMMITLOG_SYNC, value: {{ .Values.cassandra.commitlogSync }}}
            - {name: MAX_HEAP_SIZE, value: {{ .Values.cassandra.heap }}}
            - {name: HEAP_NEWSIZE, value: 128M}
            # Short waits and the quick compiler suit a small ring on few cores.
            - name: JVM_EXTRA_OPTS
              value: >-
                -XX:TieredStopAtLevel=1 -Dcassandra.ring_delay_ms=3000
                -Dcassandra.skip_wait_for_gossip_to_settle=0 -Dcassandra.superuser_setup_delay_ms=1000
                -Dcassandra.system_auth.default_rf={{ min 3 $store.replicas }}
          ports: [{name: client, containerPort: 9042}]
          # The port opens once the member has joined the ring and reached its peers.
          readinessProbe:
            tcpSocket: {port: client}
            periodSeconds: 1
            timeoutSeconds: 2
          # A member whose commit log found no space closes its port for good, and runs on.
          startupProbe:
            tcpSocket: {port: client}
            periodSeconds: 1
            failureThreshold: 3600
          livenessProbe:
            tcpSocket: {port: client}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 9
          resources:
            requests: {cpu: 100m, memory: 768Mi}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: data, mountPath: /var/lib/cassandra}
      volumes: [{name: config, configMap: {name: cassandra}}]
{{- if gt (int $store.replicas) 1 }}
---
{{ include "stack.budget" $store }}
{{- end }}
{{- if $byZone }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cassandra, namespace: cassandra-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cassandra-racks}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cassandra-racks}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cassandra-racks}
subjects: [{kind: ServiceAccount, name: cassandra, namespace: cassandra-system}]
{{- end }}
{{- end }}
