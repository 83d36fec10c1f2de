apiVersion: v1
kind: Secret
metadata: {name: rabbitmq}
stringData:
  password: change-me
  cookie: change-this-cookie
  rabbitmq.conf: |
    default_user = app
    default_pass = $(PASSWORD)
    log.console = true
    cluster_partition_handling = autoheal
    # A member is given up after about this many seconds, and by default 60.
    net_ticktime = 10
    cluster_formation.peer_discovery_backend = classic_config
    cluster_formation.classic_config.nodes.1 = rabbit@rabbitmq-0.peers.rabbitmq.svc.cluster.local
    cluster_formation.classic_config.nodes.2 = rabbit@rabbitmq-1.peers.rabbitmq.svc.cluster.local
    cluster_formation.classic_config.nodes.3 = rabbit@rabbitmq-2.peers.rabbitmq.svc.cluster.local
---
apiVersion: v1
kind: Service
metadata: {name: rabbitmq}
spec:
  selector: {app: rabbitmq}
  ports: [{name: amqp, port: 5672}, {name: management, port: 15672}]
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: rabbitmq}
  ports: [{name: epmd, port: 4369}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rabbitmq}
spec:
  replicas: 3
  serviceName: peers
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: rabbitmq}}
  template:
    metadata: {labels: {app: rabbitmq}}
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: rabbitmq}}
      containers:
        - name: rabbitmq
          image: rabbitmq:{{ .Values.version }}-management
          command: [sh, -ec, 'umask 077; printf %s "$COOKIE" >~/.erlang.cookie; exec rabbitmq-server']
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: COOKIE, valueFrom: {secretKeyRef: {name: rabbitmq, key: cookie}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: rabbitmq, key: password}}}
            - {name: RABBITMQ_USE_LONGNAME, value: "true"}
            - {name: RABBITMQ_NODENAME, value: "rabbit@$(POD).peers.rabbitmq.svc.cluster.local"}
            - {name: RABBITMQ_CONFIG_FILE, value: /config/rabbitmq.conf}
            # Erlang would size itself for the whole machine.
            - {name: RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS, value: "+S 1:1 +Q 65536"}
            - {name: ERL_MAX_PORTS, value: "65536"}
          readinessProbe: {tcpSocket: {port: 5672}, periodSeconds: 3}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /var/lib/rabbitmq}]
      volumes: [{name: config, secret: {secretName: rabbitmq}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
# A queue that is declared before all members have joined gets too few replicas.
apiVersion: batch/v1
kind: Job
metadata: {name: queues}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: declare
          image: python:3.13-slim
          env:
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: rabbitmq, key: password}}}
          command:
            - python3
            - -c
            - |
              import base64, json, os, socket, time, urllib.request
              login = base64.b64encode(f"app:{os.environ['PASSWORD']}".encode()).decode()
              def call(method, path, body=None):
                  headers = {"authorization": f"Basic {login}", "content-type": "application/json"}
                  request = urllib.request.Request(f"http://rabbitmq:15672/api/{path}", body, headers, method=method)
                  return urllib.request.urlopen(request, timeout=10).read()
              def members():
                  try:
                      for member in range(3):
                          socket.create_connection((f"rabbitmq-{member}.peers", 5672), 3).close()
                      return len(json.loads(call("GET", "nodes")))
                  except OSError:
                      return 0
              while members() < 3:
                  time.sleep(1)
              {{- if eq .Values.type "classic" }}
              policy = {"pattern": "^classic$", "definition": {"ha-mode": "all", "ha-sync-mode": "automatic"}}
              call("PUT", "policies/%2F/mirror", json.dumps(policy).encode())
              {{- end }}
              for kind in "quorum", {{ quote .Values.type }}:
                  queue = {"durable": True, "arguments": {"x-queue-type": kind}}
                  call("PUT", f"queues/%2F/{kind}", json.dumps(queue).encode())
