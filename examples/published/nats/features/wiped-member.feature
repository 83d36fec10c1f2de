Feature: A wiped NATS member elects a lagging one
  A member that has lost its disk votes as if it had always been empty.
  The fix of 2.12 leaves a gap that 2.15.1 closes, as docs/hunt.md explains.
  Source: https://github.com/nats-io/nats-server/pull/7038

  Scenario Outline: Version <version>
    Given release "nats" is freshly installed with:
      | version      | <version> |
      | syncInterval | always    |
    And "nats" takes writes
    When the node of a "nats" follower is partitioned
    And 20s pass
    And the node of the "nats" leader is killed
    And another node is removed
    And the node of a "nats" follower is healed
    And another node is healed
    And 20s pass
    And everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | version |
      | 2.11.17 |

    @cured
    Examples: The cure
      | version |
      | 2.15.1  |
