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
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters:
      - seeds: "127.0.0.1"
listen_address: localhost
broadcast_address: localhost
rpc_address: localhost
broadcast_rpc_address: localhost
