Feature: One power cut splits NATS's replicas
  A member forgets writes that only it and the leader had, and then elects a member that never had them.
  The command stands in for the servers' first timed sync, which would come after two minutes.
  Source: https://github.com/nats-io/nats-server/issues/7567

  Scenario Outline: Sync <sync>
    Given release "nats" is freshly installed with:
      | syncInterval | <sync> |
    And "nats" takes writes
    And 10s pass
    And the command "sync" is run
    When the node of a "nats" follower is partitioned
    And 10s pass
    And the node of the "nats" leader is frozen
    And another node loses power
    And the node of a "nats" follower is healed
    And another node is healed
    And 20s pass
    And everything is healed
    Then every member of "nats" holds every acknowledged write within 20s

    @bad @known-failure
    Examples: The failure
      | sync |
      | 2m   |

    @cured
    Examples: The cure
      | sync   |
      | always |
