# NVCF's three dedicated pools, each with a worker in every zone. Install with global.nodeSelectors.enabled=true.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-a
      nvcf.nvidia.com/workload: control-plane
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-b
      nvcf.nvidia.com/workload: control-plane
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-c
      nvcf.nvidia.com/workload: control-plane
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-a
      nvcf.nvidia.com/workload: cassandra
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-b
      nvcf.nvidia.com/workload: cassandra
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-c
      nvcf.nvidia.com/workload: cassandra
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-a
      nvcf.nvidia.com/workload: vault
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-b
      nvcf.nvidia.com/workload: vault
  - role: worker
    labels:
      topology.kubernetes.io/zone: zone-c
      nvcf.nvidia.com/workload: vault
