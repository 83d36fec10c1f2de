Feature: RabbitMQ's mirrored queue gets a leader on each side of a partition
  Both confirm messages, and one side's are dropped when the cluster joins again.
  Source: https://www.rabbitmq.com/docs/3.13/partitions

  Scenario Outline: Type <type>
    Given release "rabbitmq" is freshly installed with:
      | version | 3.13.7 |
      | type    | <type> |
    And queue "orders" has 3 current replicas in 3 zones
    And "queue" takes writes
    When the zone of the "queue" leader is partitioned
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
