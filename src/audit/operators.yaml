# How to read the common operators' resources. `operators.rs` says what each key means.
#
# A value that starts with `/` is a JSON pointer into the resource, and one that starts with `./` is
# a pointer into the part. `+` joins pointers and plain text.

operators:
  - group: postgresql.cnpg.io
    kind: Cluster
    replicas: /spec/instances
    marks: {cnpg.io/cluster: /metadata/name}
    labels:
      cnpg.io/podRole: instance
      app.kubernetes.io/name: postgresql
      app.kubernetes.io/instance: /metadata/name
    copy:
      - [metadata.labels, /spec/inheritedMetadata/labels]
      - [spec.nodeSelector, /spec/affinity/nodeSelector]
      - [spec.tolerations, /spec/affinity/tolerations]
      - [spec.affinity.nodeAffinity, /spec/affinity/nodeAffinity]
      - [spec.affinity.podAffinity, /spec/affinity/additionalPodAffinity]
      - [spec.affinity.podAntiAffinity, /spec/affinity/additionalPodAntiAffinity]
      - [spec.topologySpreadConstraints, /spec/topologySpreadConstraints]
    apart:
      when: {at: [/spec/affinity/enablePodAntiAffinity], is: [true], absent: true}
      hard: {at: [/spec/affinity/podAntiAffinityType], is: [required]}
      key: /spec/affinity/topologyKey
    budget: {at: [/spec/enablePDB], is: [true], absent: true}
    switches_over: true

  - group: acid.zalan.do
    kind: postgresql
    replicas: /spec/numberOfInstances
    marks: {application: spilo, cluster-name: /metadata/name}
    copy:
      - [spec.tolerations, /spec/tolerations]
      - [spec.affinity.nodeAffinity, /spec/nodeAffinity]
      - [spec.topologySpreadConstraints, /spec/topologySpreadConstraints]
    budget: {absent: true}

  # Its pods are those of its node pools.
  - group: kafka.strimzi.io
    kind: Kafka
    marks: {strimzi.io/cluster: /metadata/name}

  - group: kafka.strimzi.io
    kind: KafkaNodePool
    replicas: /spec/replicas
    image: kafka
    votes: {at: [/spec/roles], is: [controller]}
    marks:
      strimzi.io/cluster: /metadata/labels/strimzi.io~1cluster
      strimzi.io/pool-name: /metadata/name
    labels:
      strimzi.io/kind: Kafka
      strimzi.io/name: /metadata/labels/strimzi.io~1cluster+-kafka
      app.kubernetes.io/name: kafka
      app.kubernetes.io/instance: /metadata/labels/strimzi.io~1cluster
    ring: [strimzi.io/cluster]
    copy:
      - [metadata.labels, /spec/template/pod/metadata/labels]
      - [spec.affinity, /spec/template/pod/affinity]
      - [spec.tolerations, /spec/template/pod/tolerations]
      - [spec.topologySpreadConstraints, /spec/template/pod/topologySpreadConstraints]
    budget: {absent: true}

  - group: cassandra.datastax.com
    kind: CassandraDatacenter
    parts: /spec/racks
    replicas: /spec/size
    image: cassandra
    marks:
      cassandra.datastax.com/cluster: /spec/clusterName
      cassandra.datastax.com/datacenter: /metadata/name
    labels: {cassandra.datastax.com/rack: ./name, app.kubernetes.io/name: cassandra}
    ring: [cassandra.datastax.com/cluster, cassandra.datastax.com/datacenter]
    copy:
      - [metadata.labels, /spec/podTemplateSpec/metadata/labels]
      - [metadata.labels, /spec/additionalLabels]
      - [spec.affinity, /spec/podTemplateSpec/spec/affinity]
      - [spec.affinity, ./affinity]
      - [spec.topologySpreadConstraints, /spec/podTemplateSpec/spec/topologySpreadConstraints]
      - [spec.nodeSelector, /spec/nodeSelector]
      - [spec.nodeSelector, /spec/nodeAffinityLabels]
      - [spec.nodeSelector, ./nodeAffinityLabels]
      - [spec.tolerations, /spec/podTemplateSpec/spec/tolerations]
      - [spec.tolerations, /spec/tolerations]
    apart:
      when: {at: [/spec/allowMultipleNodesPerWorker], is: [false], absent: true}
      hard: {absent: true}
    budget: {at: [/metadata/annotations/cassandra.datastax.com~1disable-pdb-creation], absent: true}

  - group: elasticsearch.k8s.elastic.co
    kind: Elasticsearch
    parts: /spec/nodeSets
    replicas: ./count
    image: elasticsearch
    votes:
      at: [./config/node.roles, ./config/node/roles, ./config/node.master, ./config/node/master]
      is: [master, true]
      absent: true
    marks: {elasticsearch.k8s.elastic.co/cluster-name: /metadata/name}
    labels:
      common.k8s.elastic.co/type: elasticsearch
      elasticsearch.k8s.elastic.co/statefulset-name: /metadata/name+-es-+./name
    ring: [elasticsearch.k8s.elastic.co/cluster-name]
    copy:
      - [metadata.labels, ./podTemplate/metadata/labels]
      - [spec.affinity, ./podTemplate/spec/affinity]
      - [spec.nodeSelector, ./podTemplate/spec/nodeSelector]
      - [spec.tolerations, ./podTemplate/spec/tolerations]
      - [spec.topologySpreadConstraints, ./podTemplate/spec/topologySpreadConstraints]
    apart:
      when: {at: [./podTemplate/spec/affinity], absent: true}
    budget: {absent: true}

  - group: rabbitmq.com
    kind: RabbitmqCluster
    replicas: /spec/replicas
    image: rabbitmq
    marks: {app.kubernetes.io/name: /metadata/name, app.kubernetes.io/component: rabbitmq}
    labels: {app.kubernetes.io/part-of: rabbitmq}
    copy:
      - [spec.affinity, /spec/affinity]
      - [spec.tolerations, /spec/tolerations]
      - [metadata.labels, /spec/override/statefulSet/spec/template/metadata/labels]
      - [spec.affinity, /spec/override/statefulSet/spec/template/spec/affinity]
      - [spec.nodeSelector, /spec/override/statefulSet/spec/template/spec/nodeSelector]
      - [spec.topologySpreadConstraints, /spec/override/statefulSet/spec/template/spec/topologySpreadConstraints]
    # It adds a soft spread by zone, which promises as little as a soft anti-affinity.
    apart:
      when: {at: [/metadata/annotations/rabbitmq.com~1disable-default-topology-spread-constraints], absent: true}
      key: topology.kubernetes.io/zone

  - group: monitoring.coreos.com
    kind: Prometheus
    replicas: /spec/replicas
    marks: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: /metadata/name}
    labels:
      prometheus: /metadata/name
      operator.prometheus.io/name: /metadata/name
      app.kubernetes.io/managed-by: prometheus-operator
    copy: &monitoring
      - [metadata.labels, /spec/podMetadata/labels]
      - [spec.affinity, /spec/affinity]
      - [spec.nodeSelector, /spec/nodeSelector]
      - [spec.tolerations, /spec/tolerations]
      - [spec.topologySpreadConstraints, /spec/topologySpreadConstraints]

  - group: monitoring.coreos.com
    kind: Alertmanager
    replicas: /spec/replicas
    marks: {app.kubernetes.io/name: alertmanager, app.kubernetes.io/instance: /metadata/name}
    labels: {alertmanager: /metadata/name, app.kubernetes.io/managed-by: prometheus-operator}
    copy: *monitoring

  - group: monitoring.coreos.com
    kind: ThanosRuler
    replicas: /spec/replicas
    marks: {app.kubernetes.io/name: thanos-ruler, app.kubernetes.io/instance: /metadata/name}
    labels: {thanos-ruler: /metadata/name, app.kubernetes.io/managed-by: prometheus-operator}
    copy: *monitoring

  # Grafana's charts name a StatefulSet's zones so. There is no resource.
  - ring: [rollout-group]

# Resources that are known to run no pods: whole API groups, and kinds.
inert:
  - acme.cert-manager.io
  - cert-manager.io
  - cilium.io
  - constraints.gatekeeper.sh
  - crd.projectcalico.org
  - external-secrets.io
  - keda.sh
  - kyverno.io
  - networking.istio.io
  - security.istio.io
  - templates.gatekeeper.sh
  - traefik.io
  - AlertmanagerConfig
  - AnalysisTemplate
  - Config
  - KafkaTopic
  - KafkaUser
  - PodMonitor
  - PrometheusRule
  - Route
  - ScrapeConfig
  - SealedSecret
  - ServiceMonitor
