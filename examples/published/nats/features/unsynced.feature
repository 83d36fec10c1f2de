Feature: NATS acknowledges before it syncs
  By default a server syncs every two minutes.
  Source: https://github.com/nats-io/nats-server/issues/7564

  Scenario Outline: Sync <sync>
    Given release "nats" is freshly installed with:
      | syncInterval | <sync> |
    And "nats" takes writes
    And 10s pass
    When 3 nodes of "nats" lose power
    And everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | sync |
      | 2m   |

    @cured
    Examples: The cure
      | sync   |
      | always |
