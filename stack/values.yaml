# docs/stack.md explains the less obvious values.
highAvailability:
  mode: preferred # none, preferred or enforced
  topologyKey: topology.kubernetes.io/zone

# Placement can be tried on a part of the stack, which installs in seconds.
stores: [cassandra, nats, openbao]

global:
  storageClass: "" # the cluster's default
  nodeSelectors:
    enabled: false
    all: {}
    controlplane: {key: nvcf.nvidia.com/workload, value: control-plane}
    cassandra: {key: nvcf.nvidia.com/workload, value: cassandra}
    vault: {key: nvcf.nvidia.com/workload, value: vault}
  # By class (controlplane, cassandra, vault) or `all`. Each component below also takes
  # `affinity` and `topologySpreadConstraints` of its own.
  affinity: {}
  topologySpreadConstraints: {}

# The lab builds its stand-ins under these names (lab/images.sh).
images:
  python: python:3.13-slim
  cassandra: cassandra:5.0.9
  nats: nats:2.15.3-alpine
  openbao: quay.io/openbao/openbao:2.5.5

# A count of 0 leaves the choice to the mode.
api:
  replicas: 0
  pinToZone: ""
  hardHostnameSpread: false
  # Any change rolls the API's pods, as a new release would.
  version: "1"

invocationService:
  pinToZone: ""

cassandra:
  replicas: 0
  replicationFactor: 0
  racksFollowZones: false # otherwise r1 to r3, by ordinal
  password: "" # generated at the first install
  commitlogSync: periodic # or batch, which syncs before it acknowledges
  heap: 512M
  storage: 2Gi

nats:
  replicas: 0
  storage: 1Gi
  syncInterval: 2m # or always, which syncs before it acknowledges
  taskStream:
    replicas: 0
    storage: file # or memory

openbao:
  enabled: true
  replicas: 0
  storage: 1Gi
  injector: {}

bugs:
  streamAtOne: false
  streamAtTwo: false
  keyspaceAtOne: false
  skipRepair: false
  authAtOne: false
  noZoneSpreadForStores: false
  selectorMissesPods: false
  selectorTooWide: false
  noApiBudget: false
  noOpenbaoBudget: false
  singletonBudget: false
  apiIgnoresMode: false
  storeOverridesIgnored: false
  hardZoneSpread: false
  immediateBinding: false
  racksIgnoreZones: false
  imageNotMirrored: false
  missingZoneLabel: false
  poolInOneZone: false
  softApiSpread: false
  wedgedRollout: false
  readinessNeedsStore: false
  poolNeverTimesOut: false
