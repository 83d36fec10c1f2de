@release
Feature: Placement
  Where the pods go on other clusters. Most scenarios leave out the stores that they do not look at.

  @topology:node-pools
  Scenario: Each class stays in its pool, and spans the zones there
    Given release "ref" is freshly installed with:
      | global.nodeSelectors.enabled | true |
    Then "api" runs on nodes labelled "nvcf.nvidia.com/workload=control-plane"
    And "nats" runs on nodes labelled "nvcf.nvidia.com/workload=control-plane"
    And "cassandra" runs on nodes labelled "nvcf.nvidia.com/workload=cassandra"
    And "openbao" runs on nodes labelled "nvcf.nvidia.com/workload=vault"
    And "api" runs in 2 zones
    And "nats" runs in 3 zones
    And "cassandra" runs in 3 zones
    And "openbao" runs in 3 zones

  # Merged with the mode's anti-affinity or spread, the first of these could not be met.
  @topology:two-zones
  Scenario: The first override that is found wins, with no merge
    Given release "ref" is freshly installed with:
      | stores                               | [] |
      | global.topologySpreadConstraints.all | [] |
      | global.affinity.all                  | {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-b"]}]}]}}} |
    Then "api" has 2 ready pods
    And "api" runs on nodes labelled "topology.kubernetes.io/zone=zone-b"
    When the stack is deployed with:
      | global.affinity.controlplane | {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-a"]}]}]}}} |
    Then "api" runs on nodes labelled "topology.kubernetes.io/zone=zone-a"
    When the stack is deployed with:
      | api.affinity | {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-b"]}]}]}}} |
    Then "api" runs on nodes labelled "topology.kubernetes.io/zone=zone-b"
    And "singleton" runs on nodes labelled "topology.kubernetes.io/zone=zone-a"

  @topology:two-zones
  Scenario: With too few nodes, enforced stays pending and preferred schedules
    Given the stack is applied with:
      | stores       | [] |
      | api.replicas | 4  |
    Then "api" has 1 pending pod within 20s
    And "api" has 3 ready pods
    When the stack is deployed with:
      | highAvailability.mode | preferred |
    Then "api" has 4 ready pods

  @topology:no-zones
  Scenario: With no zone labels, enforced stays pending and preferred schedules
    Given the stack is applied with:
      | stores | ["nats"] |
    Then "api" has 2 pending pods
    And "nats" has 3 pending pods
    And the rollout is stuck for 10s
    When release "ref" is freshly installed with:
      | stores                | ["nats"]  |
      | highAvailability.mode | preferred |
    Then "api" runs on 2 nodes
    And "nats" runs on 3 nodes

  @topology:two-zones
  Scenario: Three API pods fit three nodes, and can still be rolled
    Given the stack is applied with:
      | stores       | [] |
      | api.replicas | 3  |
    Then "api" has 3 ready pods within 30s
    When "api" is restarted
    Then the rollout finishes within 30s

  @topology:two-zones
  Scenario: OpenBao and its injector fit three nodes
    Given the stack is applied with:
      | stores | ["openbao"] |
    Then the rollout finishes within 1m 30s
    And "openbao" has 3 voters

  @topology:three-zones-of-two
  Scenario: A store takes a node in every zone
    Given the stack is applied with:
      | stores | ["nats"] |
    Then "nats" runs in 3 zones within 45s
