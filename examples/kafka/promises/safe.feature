Feature: What Kafka promises
  With `acks=all` and two replicas in sync, a record lasts as long as one of them keeps it. Kafka does not sync.
  So no fault here takes what a broker has not synced.

  @faults:stopped,frozen,partitioned,cut-link,drop-packets,stall-disk
  Scenario: No three faults lose a write, or need a hand to recover
    Given the stack is ready
    And "bus" takes writes
    When up to 3 faults happen
    And 15s pass
    And everything is healed
    Then no acknowledged write is lost
    And no write is applied twice
    And topic "orders" has 3 current replicas in 3 zones within 2m
