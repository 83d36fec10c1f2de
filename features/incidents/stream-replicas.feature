@release @incident
Feature: A stream with fewer than three replicas
  A majority of two is two, so the second copy makes an outage likelier than one alone would.

  Scenario Outline: With <copies>, publishes stop when <holder> goes
    Given the stack is deployed with:
      | bugs.<switch> | true |
    And the audit finds "stream-replication" in "Stream/CreateNvcaFunctionTaskStream"
    And "nats" takes writes
    When the pod of <holder> is partitioned
    Then "nats" does not recover within 15s

    Examples:
      | switch      | copies       | holder            |
      | streamAtOne | one replica  | the "nats" leader |
      | streamAtTwo | two replicas | the "nats" leader |
      | streamAtTwo | two replicas | a "nats" follower |

  Scenario: With three replicas, publishes resume without the leader
    Given stream "CreateNvcaFunctionTaskStream" has 3 current replicas in 3 zones
    And "nats" takes writes
    When the pod of the "nats" leader is partitioned
    Then "nats" recovers within 15s
