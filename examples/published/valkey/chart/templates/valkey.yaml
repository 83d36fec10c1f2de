apiVersion: v1
kind: ConfigMap
metadata: {name: valkey}
data:
  # valkey-0 is the first primary. No pod is restarted in this example, so none need ask who is now.
  # The name may still be cached with the last install's address, where a connection would hang for two minutes.
  sentinel: |
    until primary=$(valkey-cli -t 1 -h valkey-0.peers client info | sed -n 's/.* laddr=\([0-9.]*\):.*/\1/p') && [ -n "$primary" ]; do
      sleep 0.5
    done
    cat >/data/sentinel.conf <<END
    sentinel monitor mymaster $primary 6379 2
    sentinel down-after-milliseconds mymaster 5000
    sentinel failover-timeout mymaster 10000
    END
    [ "$(hostname)" = valkey-0 ] || valkey-cli replicaof "$primary" 6379
    exec valkey-server /data/sentinel.conf --sentinel
---
apiVersion: v1
kind: Service
metadata: {name: valkey}
spec:
  selector: {app: valkey}
  ports: [{port: 26379}]
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: valkey}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: valkey}
spec:
  replicas: 3
  serviceName: peers
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: valkey}}
  template:
    metadata: {labels: {app: valkey}}
    spec:
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: valkey}}
      containers:
        - name: valkey
          image: valkey/valkey:8.1
          command:
            - valkey-server
            - --dir
            - /data
            - --protected-mode no
            - --repl-diskless-sync-delay 0
            - --min-replicas-to-write {{ .Values.minReplicasToWrite }}
            - --min-replicas-max-lag 10
          volumeMounts: [{name: data, mountPath: /data}]
        - name: sentinel
          image: valkey/valkey:8.1
          command: [sh, /scripts/sentinel]
          # A failover takes two Sentinels that know each other, and a replica.
          startupProbe:
            exec: {command: [sh, -c, "valkey-cli -p 26379 info sentinel | grep -q slaves=2,sentinels=3"]}
            periodSeconds: 1
            failureThreshold: 120
          volumeMounts: [{name: scripts, mountPath: /scripts}, {name: data, mountPath: /data}]
      volumes: [{name: scripts, configMap: {name: valkey}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
