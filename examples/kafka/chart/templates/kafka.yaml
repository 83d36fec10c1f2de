{{- $peers := printf "peers.%s.svc.cluster.local" .Release.Namespace }}
{{- $java := "java -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dsun.net.inetaddr.ttl=1 -Dsun.net.inetaddr.negative.ttl=1 -Dlog4j2.level=WARN -cp '/opt/kafka/libs/*'" }}
apiVersion: v1
kind: Service
metadata: {name: kafka}
spec:
  selector: {app: kafka}
  ports: [{port: 9092}]
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: kafka}
  ports: [{port: 9093}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka}
spec:
  replicas: 3
  serviceName: peers
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: kafka}}
  template:
    metadata: {labels: {app: kafka}}
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: kafka}}
      securityContext: {runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: kafka
          image: apache/kafka:4.4.0
          command:
            - sh
            - -ec
            - |
              cat >/tmp/server.properties <<END
              node.id=${HOSTNAME##*-}
              process.roles=broker,controller
              controller.quorum.voters=0@kafka-0.{{ $peers }}:9093,1@kafka-1.{{ $peers }}:9093,2@kafka-2.{{ $peers }}:9093
              controller.listener.names=CONTROLLER
              listeners=PLAINTEXT://0.0.0.0:9092,CONTROLLER://0.0.0.0:9093
              advertised.listeners=PLAINTEXT://$HOSTNAME.{{ $peers }}:9092,CONTROLLER://$HOSTNAME.{{ $peers }}:9093
              log.dirs=/data/kafka
              log.cleaner.dedupe.buffer.size=8000000
              offsets.topic.num.partitions=3
              auto.create.topics.enable=false
              END
              [ -e /data/kafka/meta.properties ] ||
                {{ $java }} kafka.tools.StorageTool format --config /tmp/server.properties --cluster-id em9uZWZhbGwtZXhhbXBsZQ
              exec {{ $java }} kafka.Kafka /tmp/server.properties
          readinessProbe: {tcpSocket: {port: 9092}, periodSeconds: 3}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: orders}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: create
          image: apache/kafka:4.4.0
          command:
            - bash
            - -ec
            - |
              for broker in 0 1 2; do until : </dev/tcp/kafka-$broker.{{ $peers }}/9092; do sleep 1; done; done
              until {{ $java }} org.apache.kafka.tools.TopicCommand --bootstrap-server kafka:9092 --create --if-not-exists \
                --topic orders --partitions 3 --replication-factor {{ .Values.replicas }} \
                --config min.insync.replicas={{ .Values.minInSync }}; do sleep 1; done
