Feature: A client stays on a dead node
  Nothing answers its one connection, and TCP takes 15 minutes to give up. No heal ends that, since
  the pod returns with another address. So the bad arm fails twice, which `@known-failure` would not cover.
  Source: https://github.com/redis/lettuce/issues/1942

  Scenario Outline: Client <client>
    Given the stack is ready
    And the command "sentinels-agree" succeeds within 1m
    And "<client>" takes writes
    When the node of the "<client>" leader is killed
    Then "<client>" recovers within 60s

    @bad
    Examples: The failure
      | client    |
      | patient   |

    @cured
    Examples: The cure
      | client    |
      | impatient |
