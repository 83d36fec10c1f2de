apiVersion: v1
kind: Secret
metadata: {name: mariadb}
stringData:
  password: change-me
  first.sql: |
    CREATE USER IF NOT EXISTS root@'%' IDENTIFIED BY 'change-me';
    GRANT ALL ON *.* TO root@'%';
  my.cnf: |
    [mariadbd]
    datadir = /var/lib/mysql/data
    socket = /tmp/mysql.sock
    skip_name_resolve
    binlog_format = ROW
    innodb_autoinc_lock_mode = 2
    innodb_log_file_size = 8M
    innodb_flush_log_at_trx_commit = {{ .Values.flushLog }}
    wsrep_on = ON
    wsrep_provider = /usr/lib/galera/libgalera_smm.so
    wsrep_provider_options = "gcache.size=16M; pc.wait_prim=no"
---
apiVersion: v1
kind: Service
metadata: {name: mariadb}
spec:
  selector: {app: mariadb}
  ports: [{port: 3306}]
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: mariadb}
  ports: [{port: 4567}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mariadb}
spec:
  replicas: 3
  serviceName: peers
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: mariadb}}
  template:
    metadata: {labels: {app: mariadb}}
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: mariadb}}
      securityContext: {runAsUser: 999, fsGroup: 999}
      containers:
        - name: mariadb
          image: mariadb:11.8
          env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          command:
            - bash
            - -ec
            - |
              own=${HOSTNAME##*-}
              one=mariadb-$(((own + 1) % 3)).peers other=mariadb-$(((own + 2) % 3)).peers
              # Galera looks its peers up only once. This way the last member to start finds all the others.
              until getent hosts "$HOSTNAME.peers" | grep -qw "$IP"; do sleep 1; done
              server=(mariadbd --defaults-file=/config/my.cnf --wsrep-cluster-address="gcomm://$one,$other"
                --wsrep-node-address="$IP" --wsrep-node-incoming-address="$IP:3306")
              answers() { timeout 1 bash -c ": </dev/tcp/$1/4567"; }
              if [ -e /var/lib/mysql/data/grastate.dat ]; then
                # After a crash, only InnoDB knows how far this member had come.
                position=$("${server[@]}" --wsrep-recover 2>&1 | sed -n 's/.*Recovered position: //p')
                exec "${server[@]}" --wsrep-start-position="$position"
              elif [ "$own" = 0 ] && ! answers $one && ! answers $other; then
                mariadb-install-db --no-defaults --datadir=/var/lib/mysql/data --auth-root-socket-user=mysql \
                  --skip-test-db --innodb-log-file-size=8M
                exec "${server[@]}" --wsrep-new-cluster --init-file=/config/first.sql
              fi
              mkdir -p /var/lib/mysql/data
              until answers $one || answers $other; do sleep 1; done
              exec "${server[@]}"
          readinessProbe:
            exec: {command: [sh, -c, "mariadb -S /tmp/mysql.sock -e \"SHOW STATUS LIKE 'wsrep_ready'\" | grep -q ON"]}
            periodSeconds: 3
            timeoutSeconds: 3
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /var/lib/mysql}]
      volumes: [{name: config, secret: {secretName: mariadb}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
