Feature: Scenarios that are played on a real cluster and in the simulated world

  Scenario: A zone is killed
    Given "api" takes requests
    When zone "zone-a" is killed
    Then "api" is down for at most 5s
    And "api" is degraded for at most 20s
    And "api" has at least 2 ready pods

  Scenario: A pod is frozen
    Given "api" takes requests
    When a pod of "api" is frozen
    Then "api" recovers within 15s
    And "api" never fails

  Scenario: The leader is frozen
    Given "db" takes writes
    When the pod of the "db" leader is frozen
    Then "db" holds no election
    And "db" recovers within 15s
    And no acknowledged write is lost

  Scenario: The leader's zone is partitioned
    Given "db" takes writes
    When the zone of the "db" leader is partitioned
    Then "db" has 2 voters
    When everything is healed
    Then every member of "db" holds every acknowledged write

  Scenario: A member's zone is drained
    Given "db" takes writes
    When the zone of a "db" follower is drained
    Then the drain finishes
    And "db" has 1 pending pod
    And "db" has at least 3 ready pods
