apiVersion: v1
kind: ConfigMap
metadata: {name: patroni}
data:
  patroni.yaml: |
    scope: db
    kubernetes: {namespace: patroni, labels: {app: db}, use_endpoints: true, ports: [{name: postgresql, port: 5432}]}
    restapi: {listen: "0.0.0.0:8008"}
    bootstrap:
      dcs:
        synchronous_mode: {{ .Values.synchronous }}
        synchronous_mode_strict: {{ .Values.synchronous }}
        failsafe_mode: {{ .Values.failsafe }}
        postgresql: {use_pg_rewind: true}
      initdb: [data-checksums]
    postgresql:
      listen: "0.0.0.0:5432"
      bin_dir: /usr/lib/postgresql/17/bin
      data_dir: /data/postgres
      pgpass: /tmp/pgpass
      basebackup: {checkpoint: fast}
      parameters: {unix_socket_directories: /tmp}
      authentication: {superuser: {username: postgres}, replication: {username: standby}}
      # No passwords, since this runs only on kind.
      pg_hba: [host all all all trust, host replication all all trust]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: patroni}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: patroni}
rules: [{apiGroups: [""], resources: [endpoints, pods], verbs: [get, list, watch, patch, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: patroni}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: patroni}
subjects: [{kind: ServiceAccount, name: patroni, namespace: patroni}]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  ports: [{name: postgresql, port: 5432}]
---
{{- /* Patroni keeps its state in these. It may not create them, so none outlasts the release. */}}
{{- range list "db" "db-config" "db-sync" "db-failsafe" }}
apiVersion: v1
kind: Endpoints
metadata: {name: {{ . }}, labels: {app: db, cluster-name: db}}
---
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db, cluster-name: db}}
    spec:
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: db}}
      serviceAccountName: patroni
      securityContext: {runAsUser: 101, runAsGroup: 103}
      containers:
        - name: postgres
          image: ghcr.io/zalando/spilo-17:4.0-p2
          command: [patroni, /config/patroni.yaml]
          env:
            - {name: PATRONI_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PATRONI_KUBERNETES_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: PATRONI_POSTGRESQL_CONNECT_ADDRESS, value: "$(PATRONI_KUBERNETES_POD_IP):5432"}
            - {name: PATRONI_RESTAPI_CONNECT_ADDRESS, value: "$(PATRONI_KUBERNETES_POD_IP):8008"}
          readinessProbe: {httpGet: {path: /readiness, port: 8008}, periodSeconds: 2}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
      volumes: [{name: config, configMap: {name: patroni}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
