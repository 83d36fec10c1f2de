Feature: RabbitMQ's mirrored queue gets a leader on each side of a partition
  Both confirm messages, and one side's are dropped when the cluster joins again.
  Source: https://www.rabbitmq.com/docs/3.13/partitions

  Scenario Outline: Type <type>
    Given the stack is ready
    And queue "<type>" has 3 current replicas in 3 zones
    And "<type>" takes writes
    When the zone of the "<type>" leader is partitioned
    And 40s pass
    And everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | type    |
      | classic |

    @cured
    Examples: The cure
      | type    |
      | quorum  |
