@release
Feature: Zone loss
  A zone loses power, and no last packet leaves it. Kubernetes notices after 50 s, its
  node-monitor-grace-period, and until then sends half of the API's new connections to a dead pod.
  So the API can promise only that a client which retries gets through. The stores' drivers notice
  by themselves.

  Background:
    Given the stack is ready
    And keyspace "nvcf_api" has replication factor 3 in datacenter "ncp"
    And stream "CreateNvcaFunctionTaskStream" has 3 replicas
    And "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes

  @smoke @nightly @demo
  Scenario: The control plane survives losing a zone that holds an API pod
    When the zone with the most "api" pods is killed
    Then "api" keeps serving
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost
    And stream "CreateNvcaFunctionTaskStream" has 3 current replicas in 3 zones

  @each-zone
  Scenario: The control plane survives losing a zone
    Given "cassandra" takes reads at LOCAL_QUORUM
    When this zone is killed
    Then "api" keeps serving
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost
    And stream "CreateNvcaFunctionTaskStream" has 3 current replicas in 3 zones
