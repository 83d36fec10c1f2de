Feature: etcd's serializable reads go stale
  A member that is cut off answers them from its own old data.
  Source: https://etcd.io/docs/v3.5/learning/api_guarantees/

  Scenario Outline: Level <level>
    Given the stack is ready
    And "kv" takes writes and reads at <level>
    When the zone of a "kv" follower is partitioned
    And 15s pass
    And everything is healed
    Then no read is stale

    @bad @known-failure
    Examples: The failure
      | level        |
      | serializable |

    @cured
    Examples: The cure
      | level        |
      | linearizable |
