# PostgreSQL under Patroni: a primary, a synchronous standby and one more, each in its own zone.
apiVersion: v1
kind: Namespace
metadata: {name: postgres}
---
apiVersion: v1
kind: Secret
metadata: {name: shop, namespace: postgres}
stringData: {username: shop, password: change-me-shop}
---
apiVersion: v1
kind: Secret
metadata: {name: patroni, namespace: postgres}
stringData:
  PATRONI_SUPERUSER_PASSWORD: change-me-superuser
  PATRONI_REPLICATION_PASSWORD: change-me-replication
---
apiVersion: v1
kind: ConfigMap
metadata: {name: patroni, namespace: postgres}
data:
  patroni.yaml: |
    scope: db
    kubernetes:
      namespace: postgres
      labels: {app: db}
      # Patroni then moves the Service itself, and need not wait for Kubernetes to miss a node.
      use_endpoints: true
      ports: [{name: postgresql, port: 5432}]
    restapi: {listen: "0.0.0.0:8008"}
    bootstrap:
      dcs:
        ttl: 20
        loop_wait: 3
        retry_timeout: 5
        synchronous_mode: true
        synchronous_mode_strict: true
        postgresql: {use_pg_rewind: true}
      initdb: [data-checksums, {encoding: UTF8}]
      post_bootstrap: /usr/lib/postgresql/17/bin/psql --file /config/shop.sql
    postgresql:
      listen: "0.0.0.0:5432"
      bin_dir: /usr/lib/postgresql/17/bin
      data_dir: /data/postgres
      pgpass: /tmp/pgpass
      basebackup: {checkpoint: fast}
      parameters: {unix_socket_directories: /tmp}
      authentication: {superuser: {username: postgres}, replication: {username: standby}}
      pg_hba: [host all all all scram-sha-256, host replication standby all scram-sha-256]
  shop.sql: |
    \getenv password SHOP_PASSWORD
    -- With pg_monitor, zonefall can see the standbys.
    CREATE ROLE shop LOGIN PASSWORD :'password' IN ROLE pg_monitor;
    CREATE DATABASE shop OWNER shop;
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: patroni, namespace: postgres}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: patroni, namespace: postgres}
rules:
  - {apiGroups: [""], resources: [endpoints], verbs: [get, list, watch, create, patch, update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [services], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: patroni, namespace: postgres}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: patroni}
subjects: [{kind: ServiceAccount, name: patroni, namespace: postgres}]
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: postgres}
spec:
  ports: [{name: postgresql, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: postgres}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db, cluster-name: db}}
    spec:
      serviceAccountName: patroni
      terminationGracePeriodSeconds: 10
      securityContext: {runAsUser: 101, runAsGroup: 103, fsGroup: 103, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: db}}
      containers:
        - name: postgres
          image: ghcr.io/zalando/spilo-17:4.0-p2
          command: [patroni, /config/patroni.yaml]
          envFrom: [{secretRef: {name: patroni}}]
          env:
            - {name: PATRONI_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PATRONI_KUBERNETES_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: PATRONI_POSTGRESQL_CONNECT_ADDRESS, value: "$(PATRONI_KUBERNETES_POD_IP):5432"}
            - {name: PATRONI_RESTAPI_CONNECT_ADDRESS, value: "$(PATRONI_KUBERNETES_POD_IP):8008"}
            - {name: SHOP_PASSWORD, valueFrom: {secretKeyRef: {name: shop, key: password}}}
          readinessProbe: {httpGet: {path: /readiness, port: 8008}, periodSeconds: 2}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
      volumes: [{name: config, configMap: {name: patroni}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
