Feature: Process kills erase a NATS stream
  It needs no power cut. Servers that are killed soon after a stream is made forget that they had agreed to it.
  Source: https://github.com/nats-io/nats-server/issues/6888
  Cause: https://github.com/nats-io/nats-server/pull/5946

  Scenario Outline: Version <version>
    Given release "nats" is freshly installed with:
      | version      | <version> |
      | syncInterval | always    |
    And "nats" takes writes
    When every pod of "nats" is killed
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
