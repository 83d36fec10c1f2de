# etcd: three members, each in its own zone.
apiVersion: v1
kind: Namespace
metadata: {name: etcd}
---
apiVersion: v1
kind: Service
metadata: {name: etcd, namespace: etcd}
spec:
  selector: {app: etcd}
  ports: [{port: 2379}]
---
apiVersion: v1
kind: Service
metadata: {name: peers, namespace: etcd}
spec:
  clusterIP: None
  # No member is ready before it has found another.
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports: [{port: 2380}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd, namespace: etcd}
spec:
  replicas: 3
  serviceName: peers
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}}
    spec:
      # etcd would take the Service's ETCD_ variables for settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: etcd}}
      containers:
        - name: etcd
          image: quay.io/coreos/etcd:v3.5.16
          command:
            - etcd
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(POD).peers.etcd.svc:2379
            - --initial-advertise-peer-urls=http://$(POD).peers.etcd.svc:2380
            - --initial-cluster=etcd-0=http://etcd-0.peers.etcd.svc:2380,etcd-1=http://etcd-1.peers.etcd.svc:2380,etcd-2=http://etcd-2.peers.etcd.svc:2380
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          readinessProbe: {httpGet: {path: /readyz, port: 2379}, periodSeconds: 3}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
