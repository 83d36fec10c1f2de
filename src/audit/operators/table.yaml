# How to read the common operators' resources. `table.rs` says what each key means.
#
# A value that starts with `/` is a JSON pointer into the resource, and one that starts with `./` is
# a pointer into the part. `+` joins pointers and plain text. `/list{./name}/field` looks in the item
# of that name. `@path` is the names of the list items that lead to the part, and `@parent` leaves out the last.

operators:
  - group: postgresql.cnpg.io
    kind: Cluster
    replicas: /spec/instances
    claim: {class: [/spec/storage/storageClass, /spec/storage/pvcTemplate/storageClassName]}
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
      - when: {at: [/spec/affinity/enablePodAntiAffinity], is: [true], absent: true}
        hard: {at: [/spec/affinity/podAntiAffinityType], is: [required]}
        key: /spec/affinity/topologyKey
    budget: {at: [/spec/enablePDB], is: [true], absent: true}
    switches_over: true

  - group: acid.zalan.do
    kind: postgresql
    replicas: /spec/numberOfInstances
    claim: {class: [/spec/volume/storageClass]}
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
    claim:
      when: {at: [/spec/storage/type], is: [persistent-claim, jbod]}
      class: [/spec/storage/class, /spec/storage/volumes/0/class]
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
    claim: {class: [/spec/storageConfig/cassandraDataVolumeClaimSpec/storageClassName]}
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
      - when: {at: [/spec/allowMultipleNodesPerWorker], is: [false], absent: true}
        hard: {absent: true}
    budget: {at: [/metadata/annotations/cassandra.datastax.com~1disable-pdb-creation], absent: true}

  - group: elasticsearch.k8s.elastic.co
    kind: Elasticsearch
    parts: /spec/nodeSets
    replicas: ./count
    image: elasticsearch
    role: [roles-+./config/node.roles, roles-+./config/node/roles]
    claim: {class: [./volumeClaimTemplates/0/spec/storageClassName]}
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
      - when: {at: [./podTemplate/spec/affinity], absent: true}
    budget: {absent: true}

  - group: rabbitmq.com
    kind: RabbitmqCluster
    replicas: /spec/replicas
    image: rabbitmq
    claim:
      when: {at: [/spec/persistence/storage], is: [0, "0", 0Gi], not: true}
      class: [/spec/persistence/storageClassName]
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
      - when: {at: [/metadata/annotations/rabbitmq.com~1disable-default-topology-spread-constraints], absent: true}
        key: topology.kubernetes.io/zone

  - group: monitoring.coreos.com
    kind: Prometheus
    replicas: /spec/replicas
    marks: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: /metadata/name}
    labels:
      prometheus: /metadata/name
      operator.prometheus.io/name: /metadata/name
      app.kubernetes.io/managed-by: prometheus-operator
    claim: &stored
      when: {at: [/spec/storage/volumeClaimTemplate], absent: true, not: true}
      class: [/spec/storage/volumeClaimTemplate/spec/storageClassName]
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
    claim: *stored
    copy: *monitoring

  - group: monitoring.coreos.com
    kind: ThanosRuler
    replicas: /spec/replicas
    marks: {app.kubernetes.io/name: thanos-ruler, app.kubernetes.io/instance: /metadata/name}
    labels: {thanos-ruler: /metadata/name, app.kubernetes.io/managed-by: prometheus-operator}
    claim: *stored
    copy: *monitoring

  - &mongod
    group: psmdb.percona.com
    kind: PerconaServerMongoDB
    parts: /spec/replsets
    replicas: ./size
    usual_replicas: 3
    image: mongodb
    role: [./name]
    marks: {app.kubernetes.io/name: percona-server-mongodb, app.kubernetes.io/instance: /metadata/name}
    labels: {app.kubernetes.io/component: mongod, app.kubernetes.io/replset: ./name}
    selects_part: true
    fills_selectors: true
    copy: &percona
      - [metadata.labels, ./labels]
      - [spec.affinity, ./affinity/advanced]
      - [spec.nodeSelector, ./nodeSelector]
      - [spec.tolerations, ./tolerations]
      - [spec.topologySpreadConstraints, ./topologySpreadConstraints]
    claim: &percona-claim
      when: {at: [./volumeSpec/persistentVolumeClaim], absent: true, not: true}
      class: [./volumeSpec/persistentVolumeClaim/storageClassName]
    apart: &percona-apart
      - when:
          at: [./affinity/advanced]
          absent: true
          unless: [{at: [./affinity/antiAffinityTopologyKey], is: [none]}]
        hard: {absent: true}
        key: ./affinity/antiAffinityTopologyKey
    budget: {absent: true}

  - <<: *mongod
    parts: /spec/replsets/arbiter
    when: {at: [./enabled], is: [true]}
    name: "@path+-arbiter"
    usual_replicas: 1
    labels: {app.kubernetes.io/component: arbiter, app.kubernetes.io/replset: "@path"}

  - <<: *mongod
    parts: /spec/sharding/configsvrReplSet
    when: &sharded {at: [/spec/sharding/enabled], is: [true]}
    name: cfg
    labels: {app.kubernetes.io/component: cfg, app.kubernetes.io/replset: cfg}

  - <<: *mongod
    parts: /spec/sharding/mongos
    when: *sharded
    name: mongos
    image: mongos
    labels: {app.kubernetes.io/component: mongos}

  - &pxc
    group: pxc.percona.com
    kind: PerconaXtraDBCluster
    parts: /spec/pxc
    name: pxc
    replicas: ./size
    image: percona-xtradb-cluster
    marks: {app.kubernetes.io/name: percona-xtradb-cluster, app.kubernetes.io/instance: /metadata/name}
    labels: {app.kubernetes.io/component: pxc}
    selects_part: true
    fills_selectors: true
    copy: *percona
    claim: *percona-claim
    apart: *percona-apart
    budget: {absent: true}

  - <<: *pxc
    parts: /spec/haproxy
    when: &enabled {at: [./enabled], is: [true]}
    name: haproxy
    image: haproxy
    labels: {app.kubernetes.io/component: haproxy}

  - <<: *pxc
    parts: /spec/proxysql
    when: *enabled
    name: proxysql
    image: proxysql
    labels: {app.kubernetes.io/component: proxysql}

  - &crunchy
    group: postgres-operator.crunchydata.com
    kind: PostgresCluster
    parts: /spec/instances
    replicas: ./replicas
    marks: {postgres-operator.crunchydata.com/cluster: /metadata/name}
    labels:
      postgres-operator.crunchydata.com/data: postgres
      postgres-operator.crunchydata.com/instance-set: "@path"
    ring: [postgres-operator.crunchydata.com/cluster, postgres-operator.crunchydata.com/data]
    copy:
      - [metadata.labels, ./metadata/labels]
      - [spec.affinity, ./affinity]
      - [spec.tolerations, ./tolerations]
      - [spec.topologySpreadConstraints, ./topologySpreadConstraints]
    claim: {class: [./dataVolumeClaimSpec/storageClassName]}
    apart:
      - when: {at: [/spec/disableDefaultPodScheduling], is: [false], absent: true}
    budget: {absent: true}

  - {<<: *crunchy, group: pgv2.percona.com, kind: PerconaPGCluster}

  # A shard's tablets of one type stand in for each other, across its cells.
  - &tablets
    group: planetscale.com
    kind: VitessCluster
    parts: /spec/keyspaces/partitionings/equal/shardTemplate/tabletPools
    replicas: ./replicas
    role: [./type]
    marks: {planetscale.com/cluster: /metadata/name}
    labels: {planetscale.com/component: vttablet, planetscale.com/keyspace: "@parent", planetscale.com/shard: "@parent"}
    ring: [planetscale.com/cluster, planetscale.com/keyspace, planetscale.com/shard]
    selects_part: true
    zone: /spec/cells{./cell}/zone
    copy:
      - [metadata.labels, ./extraLabels]
      - [spec.affinity, ./affinity]
      - [spec.tolerations, ./tolerations]
      - [spec.topologySpreadConstraints, ./topologySpreadConstraints]
    claim:
      when: {at: [./dataVolumeClaimTemplate], absent: true, not: true}
      class: [./dataVolumeClaimTemplate/storageClassName]
    apart:
      - when: {at: [./affinity], absent: true}

  - {<<: *tablets, parts: /spec/keyspaces/partitionings/custom/shards/tabletPools}

  - <<: *tablets
    parts: /spec/cells
    name: "@path+-vtgate"
    replicas: ./gateway/replicas
    usual_replicas: 2
    role: [vtgate]
    labels: {planetscale.com/component: vtgate}
    zone: ./zone
    copy:
      - [metadata.labels, ./gateway/extraLabels]
      - [spec.affinity, ./gateway/affinity]
      - [spec.tolerations, ./gateway/tolerations]
      - [spec.topologySpreadConstraints, ./gateway/topologySpreadConstraints]
    apart:
      - when: {at: [./gateway/affinity], absent: true}

  # Its OSDs follow the nodes' devices, and can't be foreseen.
  - &mons
    group: ceph.rook.io
    kind: CephCluster
    parts: /spec/mon
    name: mon
    replicas: ./count
    usual_replicas: 3
    image: ceph
    votes: {absent: true}
    marks: {app.kubernetes.io/part-of: /metadata/name, rook_cluster: /metadata/namespace}
    labels: {app: rook-ceph-mon}
    selects_part: true
    copy:
      - [spec.affinity, /spec/placement/all]
      - [spec.affinity, /spec/placement/mon]
      - [spec.tolerations, /spec/placement/all/tolerations]
      - [spec.tolerations, /spec/placement/mon/tolerations]
      - [spec.topologySpreadConstraints, /spec/placement/all/topologySpreadConstraints]
      - [spec.topologySpreadConstraints, /spec/placement/mon/topologySpreadConstraints]
    claim:
      when: {at: [./volumeClaimTemplate], absent: true, not: true}
      class: [./volumeClaimTemplate/spec/storageClassName]
    apart:
      - when: {absent: true}
        hard: {at: [./allowMultiplePerNode], is: [false], absent: true}
      - when: {at: [./zones], absent: true, not: true}
        hard: {absent: true}
        key: topology.kubernetes.io/zone
    budget: {at: [/spec/disruptionManagement/managePodBudgets], is: [true]}

  - <<: *mons
    parts: /spec/mgr
    name: mgr
    usual_replicas: 1
    image: mgr
    labels: {app: rook-ceph-mgr}
    copy:
      - [spec.affinity, /spec/placement/all]
      - [spec.affinity, /spec/placement/mgr]
      - [spec.tolerations, /spec/placement/all/tolerations]
      - [spec.tolerations, /spec/placement/mgr/tolerations]
      - [spec.topologySpreadConstraints, /spec/placement/all/topologySpreadConstraints]
      - [spec.topologySpreadConstraints, /spec/placement/mgr/topologySpreadConstraints]
    apart:
      - when: {absent: true}
        hard: {at: [./allowMultiplePerNode], is: [false], absent: true}

  - group: ceph.rook.io
    kind: CephObjectStore
    parts: /spec/gateway
    replicas: ./instances
    marks: {app: rook-ceph-rgw, rook_object_store: /metadata/name}
    copy:
      - [spec.affinity, ./placement]
      - [spec.tolerations, ./placement/tolerations]
      - [spec.topologySpreadConstraints, ./placement/topologySpreadConstraints]
    budget: {absent: true}

  # Grafana's charts name a StatefulSet's zones so. There is no resource.
  - ring: [rollout-group]

# The labels of pods that an operator keeps on each node, with a budget that it deletes at a cordon.
on_each_node:
  - {longhorn.io/component: instance-manager}

# Label keys of pods whose operator changes their budget as a drain goes on: Rook's OSDs, and KubeVirt's
# machines, which it migrates.
budget_is_lifted: [ceph-osd-id, kubevirt.io/created-by]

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
  - CephBlockPool
  - Config
  - KafkaTopic
  - KafkaUser
  - PodMonitor
  - PrometheusRule
  - Route
  - ScrapeConfig
  - SealedSecret
  - ServiceMonitor
