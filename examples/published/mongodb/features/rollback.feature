Feature: MongoDB rolls back what a cut-off primary has acknowledged
  It serves its own zone's client until it steps down.
  Source: https://www.mongodb.com/docs/manual/core/replica-set-rollbacks/

  Scenario Outline: Concern <client>
    Given the stack is ready
    And "<client>" takes writes
    When the zone of the "<client>" leader is partitioned
    # With no new primary nothing would be lost, and the cure would be untested.
    Then "<client>" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | client     |
      | w-1        |

    @cured
    Examples: The cure
      | client     |
      | w-majority |
