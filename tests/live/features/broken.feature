Feature: Stacks that must not pass

  @api-in-one-zone
  Scenario: Both API replicas are in the zone that is killed
    Given the stack is deployed with:
      | api.pinToZone | zone-a |
    And "api" takes requests
    When zone "zone-a" is killed
    Then "api" keeps serving

  @keyspace-checked
  Scenario: A keyspace has one copy
    Given the stack is deployed with:
      | cassandra.replicationFactor | 1 |
    And keyspace "nvcf_api" has replication factor 3 in datacenter "ncp" within 5s
    And "cassandra" takes writes at LOCAL_QUORUM
    When zone "zone-b" is killed
    Then "cassandra" recovers within 30s

  @keyspace-unchecked
  Scenario: A keyspace has one copy, and nobody looks
    Given the stack is deployed with:
      | cassandra.replicationFactor | 1 |
    And "cassandra" takes writes at LOCAL_QUORUM
    When zone "zone-b" is killed
    Then "cassandra" recovers within 30s

  @memory-stream
  Scenario: A stream lives in the memory of one server
    Given the stack is deployed with:
      | nats.taskStream.replicas | 1      |
      | nats.taskStream.storage  | memory |
    And "nats" takes writes
    When the zone of the "nats" leader is killed
    And everything is healed
    Then no acknowledged write is lost

  @slow-rollout
  Scenario: A rollout has ended by the time of its check, but too late
    Given "api" takes requests
    When "api" is restarted
    Then "api" never fails
    And the rollout finishes within 2s
