Feature: What a stream that syncs each message promises
  `sync_interval: always` makes a server sync before it acknowledges.
  The faults leave every disk in place, since no store outlives the loss of all its copies.

  @faults:killed,cut-power,stopped,frozen,partitioned,cut-link,drop-packets,stall-disk
  Scenario: No three faults lose a write, or need a hand to recover
    Given the stack is ready
    And "nats" takes writes
    When up to 3 faults happen
    And 15s pass
    And everything is healed
    Then no acknowledged write is lost
    And every member of "nats" holds every acknowledged write
    And stream "ORDERS" has 3 current replicas in 3 zones within 2m
