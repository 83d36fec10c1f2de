Feature: What a quorum queue promises
  A message is confirmed once a majority has synced it.
  The faults leave every disk in place, since no store outlives the loss of all its copies.

  @faults:killed,cut-power,stopped,frozen,partitioned,cut-link,drop-packets,stall-disk
  Scenario: No three faults lose a write, or need a hand to recover
    Given the stack is ready
    And "queue" takes writes
    When up to 3 faults happen
    And 15s pass
    And everything is healed
    Then no acknowledged write is lost
    And queue "orders" has 3 current replicas in 3 zones within 2m
