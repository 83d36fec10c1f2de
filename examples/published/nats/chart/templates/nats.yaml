apiVersion: v1
kind: ConfigMap
metadata: {name: nats}
data:
  nats.conf: |
    server_name: $POD
    http_port: 8222
    jetstream { store_dir: /data, sync_interval: {{ quote .Values.syncInterval }} }
    cluster {
      name: nats
      port: 6222
      no_advertise: true
      routes: ["nats://nats-0.peers:6222", "nats://nats-1.peers:6222", "nats://nats-2.peers:6222"]
    }
  stream.py: {{ .Files.Get "stream.py" | quote }}
---
apiVersion: v1
kind: Service
metadata: {name: nats}
spec:
  selector: {app: nats}
  ports: [{port: 4222}]
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: nats}
  ports: [{port: 6222}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nats}
spec:
  replicas: 3
  serviceName: peers
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: nats}}
  template:
    metadata: {labels: {app: nats}}
    spec:
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: nats}}
      containers:
        - name: nats
          image: nats:{{ .Values.version }}
          args: [--config, /config/nats.conf]
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          # The full check would keep a server unready for as long as its stream has no leader.
          readinessProbe: {httpGet: {path: "/healthz?js-server-only=true", port: 8222}, periodSeconds: 1, failureThreshold: 6}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
      volumes: [{name: config, configMap: {name: nats}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: stream
  annotations: {helm.sh/hook: post-install, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
spec:
  activeDeadlineSeconds: 120
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: stream
          image: python:3.13-slim
          command: [python3, /config/stream.py]
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: nats}}]
