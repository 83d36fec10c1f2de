apiVersion: v1
kind: Secret
metadata: {name: mongodb}
stringData:
  password: change-me
  key: ChangeThisKey
  # It fails until the set exists and has its user, which only the primary can make.
  seed.js: |
    var members = [0, 1, 2].map(i => ({_id: i, host: `mongodb-${i}.peers.{{ .Release.Namespace }}.svc.cluster.local`}));
    db = new Mongo("127.0.0.1").getDB("admin");
    function attempt(act) { try { return act(); } catch (error) { print(error.message); } }
    if (!attempt(() => db.auth("root", "change-me"))) {
      if (isFirst) attempt(() => rs.initiate({_id: "rs0", members}));
      attempt(() => db.createUser({user: "root", pwd: "change-me", roles: ["root"]}));
      quit(1);
    }
---
apiVersion: v1
kind: Service
metadata: {name: mongodb}
spec:
  selector: {app: mongodb}
  ports: [{port: 27017}]
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: mongodb}
  ports: [{port: 27017}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mongodb}
spec:
  replicas: 3
  serviceName: peers
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: mongodb}}
  template:
    metadata: {labels: {app: mongodb}}
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: mongodb}}
      securityContext: {runAsUser: 999, fsGroup: 999}
      containers:
        - name: mongodb
          image: mongo:8.3.7
          command:
            - sh
            - -ec
            - |
              install -m 400 /config/key /tmp/key
              (until mongosh --quiet --nodb --eval "var isFirst = ${HOSTNAME##*-} == 0" /config/seed.js; do sleep 2; done; touch /tmp/seeded) &
              exec mongod --replSet rs0 --bind_ip_all --keyFile /tmp/key --wiredTigerCacheSizeGB 0.25 --oplogSize 100 --quiet
          startupProbe: {exec: {command: [test, -e, /tmp/seeded]}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {tcpSocket: {port: 27017}, periodSeconds: 3}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data/db}]
      volumes: [{name: config, secret: {secretName: mongodb}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
