Feature: CloudNativePG's isolated primary goes on committing
  Its liveness probe fails after 30 s, but the shutdown that follows spares open sessions for 180 s more.
  Source: https://github.com/cloudnative-pg/cloudnative-pg/issues/11280

  Scenario Outline: Smart shutdown <timeout>
    Given the stack is deployed with:
      | smartShutdownTimeout | <timeout> |
    And "db" takes writes
    When the node of the "db" leader is partitioned
    # With no failover nothing would be lost, and the cure would be untested.
    Then "db" recovers within 2m
    When everything is healed
    Then at most 60s of acknowledged writes are lost

    @bad @known-failure
    Examples: The failure
      | timeout |
      | 180     |

    @cured
    Examples: The cure
      | timeout |
      | 0       |
