# Replaces the image's file, which has no passwords and picks tokens that collide when members start
# together. The image's entry point fills in the seeds and the addresses.
cluster_name: nvcf
num_tokens: 16
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: GossipingPropertyFileSnitch
authenticator: PasswordAuthenticator
commitlog_sync: periodic
commitlog_sync_period: 10000ms
auto_snapshot: false
# At the default of 1 MiB a second, a member that returns gets all its hints while its JVM is still cold. On
# two cores, the clients' requests then wait behind them.
hinted_handoff_throttle: 16KiB
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters:
      - seeds: "127.0.0.1"
listen_address: localhost
broadcast_address: localhost
rpc_address: localhost
broadcast_rpc_address: localhost
