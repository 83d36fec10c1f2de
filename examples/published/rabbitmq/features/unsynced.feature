Feature: RabbitMQ's streams confirm before they sync
  A stream leaves the syncing to the kernel, and a quorum queue does not.
  Source: https://www.rabbitmq.com/docs/4.0/streams#data-safety

  Scenario Outline: Type <type>
    Given the stack is ready
    And queue "<type>" has 3 current replicas in 3 zones
    And "<type>" takes writes
    # By then the kernel has written the files of the young cluster, and of the queue itself.
    And 45s pass
    When 3 nodes of "<type>" lose power
    And 5s pass
    And everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | type   |
      | stream |

    @cured
    Examples: The cure
      | type   |
      | quorum |
