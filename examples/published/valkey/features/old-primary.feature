Feature: Sentinel's old primary keeps taking writes
  A primary that is cut off serves its own zone's client. The cure only bounds the loss.
  Source: https://valkey.io/topics/sentinel/

  Scenario Outline: Replicas <replicas>
    Given release "valkey" is freshly installed with:
      | minReplicasToWrite | <replicas> |
    And "cache" has 2 standbys
    And "cache" takes writes
    When the zone of the "cache" leader is partitioned
    And 30s pass
    # With no failover nothing would be lost, and the cure would be untested.
    Then "cache" recovers within 30s
    When everything is healed
    Then at most 15s of acknowledged writes are lost

    @bad @known-failure
    Examples: The failure
      | replicas |
      | 0        |

    @cured
    Examples: The cure
      | replicas |
      | 1        |
