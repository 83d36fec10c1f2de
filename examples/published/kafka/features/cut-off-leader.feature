Feature: Kafka's cut-off leader loses writes
  It acknowledges its own zone's producer alone, and truncates those records when it returns.
  Source: https://jack-vanlightly.com/blog/2018/9/14/how-to-lose-messages-on-a-kafka-cluster-part1

  Scenario Outline: Producer <producer>
    Given the stack is ready
    And "<producer>" takes writes
    When the zone of the "<producer>" leader is partitioned
    # With no new leader nothing would be lost, and the cure would be untested.
    Then "<producer>" recovers within 40s
    When everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | producer |
      | acks-1   |

    @cured
    Examples: The cure
      | producer |
      | acks-all |
