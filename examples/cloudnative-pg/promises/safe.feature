Feature: What CloudNativePG promises
  With synchronous replication and the failover quorum, only an instance that has every commit is promoted.
  The faults leave every disk in place, since no store outlives the loss of all its copies.

  @faults:killed,cut-power,stopped,frozen,partitioned,cut-link,drop-packets,stall-disk
  Scenario: No three faults lose a write, or need a hand to recover
    Given the stack is ready
    And "db" takes writes
    When up to 3 faults happen
    And 15s pass
    And everything is healed
    Then no acknowledged write is lost
