Feature: Galera drops acknowledged commits when its members merge again
  Every commit is synced, and no process ends. docs/hunt.md has the cause, and how often this fails.
  The leader is the first member in Galera's own order, on which the failure depends.

  Scenario: The last two members lose each other, and all three meet at once
    Given the stack is ready
    And "sql" has 3 voters within 30s
    And "sql" takes writes
    When the pod of the "sql" leader is partitioned
    And 8s pass
    # With the delay, the new leader commits some writes before the follower learns that it may.
    And the pod of a "sql" follower is slowed by 200ms
    And 2s pass
    And the link between the pod of the "sql" leader and the pod of a "sql" follower loses 99% of its packets
    And 8s pass
    And everything begins to heal
    And 10s pass
    Then no acknowledged write is lost
    And "sql" has 3 voters within 10s
