Feature: Process kills erase a NATS stream
  It needs no power cut, and no order of kills is known that always shows it.
  Source: https://github.com/nats-io/nats-server/issues/6888

  Scenario Outline: Version <version>
    Given release "nats" is freshly installed with:
      | version      | <version> |
      | syncInterval | always    |
    And "nats" takes writes
    When 2 pods of "nats" are killed
    And "nats" has 3 ready pods
    And 2 pods of "nats" are killed
    And "nats" has 3 ready pods
    And 2 pods of "nats" are killed
    And "nats" has 3 ready pods
    And 2 pods of "nats" are killed
    And "nats" has 3 ready pods
    And 2 pods of "nats" are killed
    And "nats" has 3 ready pods
    And 2 pods of "nats" are killed
    And "nats" has 3 ready pods
    And everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | version |
      | 2.10.22 |

    @cured
    Examples: The cure
      | version |
      | 2.10.23 |
