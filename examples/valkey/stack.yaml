# Valkey with Sentinel: a primary and two replicas, each in its own zone and with a Sentinel beside it.
apiVersion: v1
kind: Namespace
metadata: {name: valkey}
---
apiVersion: v1
kind: Secret
metadata: {name: valkey, namespace: valkey}
stringData: {password: change-me-valkey}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: valkey, namespace: valkey}
data:
  # A pod joins the primary that the Sentinels name. Only the very first start makes a new one, so
  # after the loss of all three pods somebody must choose whose data to keep.
  configure: |
    ask() { timeout 3 valkey-cli --raw "$@" 2>/dev/null | head -n 1; }
    while primary=$(ask -h sentinel -p 26379 sentinel get-master-addr-by-name mymaster); do
      if [ -n "$primary" ] && [ "$(ask -h "$primary" role)" = master ]; then break; fi
      if [ "$(hostname)" = valkey-0 ] && [ ! -e /data/appendonlydir ]; then primary=$POD_IP && break; fi
      sleep 1
    done
    # A power cut can leave zeros at the end of the log, on which Valkey refuses to start. A replica gets it all anew.
    [ "$primary" = "$POD_IP" ] || rm -f /data/appendonlydir/*
    cat >/config/valkey.conf <<END
    dir /data
    appendonly yes
    repl-diskless-sync-delay 0
    requirepass $REDISCLI_AUTH
    masterauth $REDISCLI_AUTH
    END
    [ "$primary" = "$POD_IP" ] || echo "replicaof $primary 6379" >>/config/valkey.conf
    cat >/config/sentinel.conf <<END
    requirepass $REDISCLI_AUTH
    sentinel myid $(hostname | sha1sum | cut -c 1-40)
    sentinel monitor mymaster $primary 6379 2
    sentinel auth-pass mymaster $REDISCLI_AUTH
    sentinel down-after-milliseconds mymaster 3000
    sentinel failover-timeout mymaster 10000
    END
---
apiVersion: v1
kind: Service
metadata: {name: sentinel, namespace: valkey}
spec:
  selector: {app: valkey}
  ports: [{port: 26379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: valkey, namespace: valkey}
spec:
  replicas: 3
  selector: {matchLabels: {app: valkey}}
  template:
    metadata: {labels: {app: valkey}}
    spec:
      terminationGracePeriodSeconds: 5
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: valkey}}
      initContainers:
        - name: configure
          image: valkey/valkey:8.1
          command: [sh, /scripts/configure]
          env:
            - {name: REDISCLI_AUTH, valueFrom: {secretKeyRef: {name: valkey, key: password}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          volumeMounts:
            - {name: scripts, mountPath: /scripts}
            - {name: config, mountPath: /config}
            - {name: data, mountPath: /data}
      containers:
        - name: valkey
          image: valkey/valkey:8.1
          command: [valkey-server, /config/valkey.conf]
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 2}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
        - name: sentinel
          image: valkey/valkey:8.1
          command: [valkey-server, /config/sentinel.conf, --sentinel]
          env: [{name: REDISCLI_AUTH, valueFrom: {secretKeyRef: {name: valkey, key: password}}}]
          readinessProbe: {tcpSocket: {port: 26379}, periodSeconds: 2}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: scripts, configMap: {name: valkey}}, {name: config, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
