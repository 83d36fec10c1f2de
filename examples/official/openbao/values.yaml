# The lab has no image of the injector.
injector: {enabled: false}
server:
  image: {tag: 2.5.5}
  # By default the Service goes on leading to a server that is lost, for as long as it is lost.
  service: {publishNotReadyAddresses: false}
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule
      labelSelector:
        matchLabels: {app.kubernetes.io/name: openbao, component: server}
  ha:
    enabled: true
    raft:
      enabled: true
      setNodeId: true
      config: |
        disable_mlock = true
        disable_standby_reads = true
        listener "tcp" {
          address         = "0.0.0.0:8200"
          cluster_address = "0.0.0.0:8201"
          tls_disable     = true
        }
        storage "raft" {
          path = "/openbao/data"
          retry_join { leader_api_addr = "http://openbao-0.openbao-internal:8200" }
        }
