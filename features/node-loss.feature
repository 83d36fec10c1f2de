@release
Feature: Node loss
  Kubernetes notices a silent node after 50 s, its node-monitor-grace-period. It looks every 5 s,
  and the endpoints take a moment more. So the API's target of no interruption is out of reach
  here, and the bound that follows from the timers is 60 s.

  Background:
    Given the stack is ready
    And "api" takes requests

  @nightly
  Scenario: A node shuts down in order
    Given "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    When a node of "api" is stopped
    Then "api" keeps serving
    And "api" recovers within 60s
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost

  @nightly
  Scenario: A node's kubelet stops, and its pods go on serving
    When the kubelet of a node of "api" stops
    Then "api" never fails

  Scenario: A node is killed
    Given "cassandra" takes writes at LOCAL_QUORUM
    And "cassandra" takes reads at LOCAL_QUORUM
    And "nats" takes writes
    When a node of "api" is killed
    Then "api" keeps serving
    And "api" recovers within 60s
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost

  Scenario: A node is lost with its disks, and its members are rebuilt from their peers
    Given "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    And "openbao" takes writes
    When a node of "api" is removed
    Then "api" keeps serving
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost
    And every application keyspace has a replica of every row in 3 zones
    And every stream has 3 current replicas in 3 zones
    And "openbao" has 3 voters

  # Pods tolerate a lost node for 300 s, the default-unreachable-toleration-seconds. With the grace
  # period before it and a start after it, the bound is 6m 30s. The affinity puts the singleton
  # beside an API pod, so that one node takes both.
  Scenario: The pods of a node that stays lost come back elsewhere
    Given the stack is deployed with:
      | invocationService.affinity | {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "nvcf-api"}}}]}} |
    And "singleton" takes requests
    When a node of "singleton" is killed
    Then "api" has 1 ready pod
    And "api" has 2 ready pods within 6m 30s
    And "singleton" recovers within 6m 30s
    And "singleton" has 1 ready pod
    And "api" keeps serving
