Feature: A producer's retries duplicate Kafka's records
  A request that timed out may have been appended, and the producer sends it again.
  Source: https://kafka.apache.org/documentation/#semantics

  Scenario Outline: Producer <producer>
    Given the stack is ready
    And "<producer>" takes writes
    When the pod of the "<producer>" leader is frozen
    And 4s pass
    And everything is healed
    Then no write is applied twice

    @bad @known-failure
    Examples: The failure
      | producer   |
      | plain      |

    @cured
    Examples: The cure
      | producer   |
      | idempotent |
