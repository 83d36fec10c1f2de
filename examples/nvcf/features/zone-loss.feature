Feature: NVCF loses a node or a zone
  Kubernetes notices a silent node after 50 s, so a client of a Service needs up to 60 s.

  Background:
    Given the stack is ready
    And "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes

  Scenario: A node that holds an API pod is drained
    When a node of "api" is drained
    Then the drain finishes
    And "api" never fails
    And "cassandra" recovers within 15s
    And "nats" recovers within 15s
    When everything is healed
    Then no acknowledged write is lost

  # With `power` commands in the config, the zone can be killed instead.
  @each-zone
  Scenario: A zone is cut off
    Given "openbao" takes writes
    When this zone is partitioned
    Then "api" keeps serving
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    And "openbao" recovers within 60s
    When everything is healed
    Then no acknowledged write is lost
