Feature: Passes that would not be earned

  Background:
    Given the stack is ready

  @down-is-degraded
  Scenario: A target that is down is worse than degraded
    Given "singleton" takes requests
    When a pod of "singleton" is frozen
    Then "singleton" is degraded for at most 1s

  @own-window
  Scenario: A check of the API leaves the outage of NATS to be judged
    Given "api" takes requests
    And "nats" takes writes
    When the pod of the "nats" leader is killed
    Then "api" never fails
    When 1s passes
    Then "nats" never fails

  @reaction
  Scenario: Pods are counted once Kubernetes has reacted
    Given the stack is deployed with:
      | bugs.readinessNeedsStore | true |
    When a pod of "cassandra" is partitioned
    Then "api" has 2 ready pods

  @refused-drain
  Scenario: A drain that was refused has tested nothing
    Given the stack is deployed with:
      | bugs.singletonBudget | true |
    And "singleton" takes requests
    When a node of "singleton" is drained
    Then "singleton" never fails

  @inside
  Scenario: An agent that is cut off with the leader tells what it was promised
    Given "nats" takes writes
    When the zone of the "nats" leader is partitioned
    Then "nats" recovers within 30s
    And no acknowledged write is lost
