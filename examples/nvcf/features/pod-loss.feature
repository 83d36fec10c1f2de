Feature: NVCF loses a pod
  The bounds for NATS and OpenBao are NVCF's own recovery targets.

  Background:
    Given the stack is ready

  Scenario: A stopped API pod fails no request
    Given "api" takes requests
    When a pod of "api" is stopped
    Then "api" never fails

  Scenario: Cassandra carries on with two members
    Given "cassandra" takes writes at LOCAL_QUORUM
    When a pod of "cassandra" is killed
    Then "cassandra" recovers within 30s
    And no acknowledged write is lost

  Scenario: NATS elects a new leader
    Given "nats" takes writes
    When the pod of the "nats" leader is killed
    Then "nats" recovers within 10s
    And no acknowledged write is lost

  # The new pod is sealed until its sidecar's next round, and the Service leads to it meanwhile.
  Scenario: OpenBao elects a new leader
    Given "openbao" takes writes
    When the pod of the "openbao" leader is killed
    Then "openbao" recovers within 15s
    And no acknowledged write is lost
