Feature: What Galera promises
  Each member syncs at each commit, and a commit has reached them all.
  The faults leave every disk in place, since no store outlives the loss of all its copies.
  No member is stopped gracefully, since Galera's manual asks for a bootstrap by hand once all have been.

  @faults:killed,cut-power,frozen,partitioned,cut-link,drop-packets,stall-disk
  Scenario: No three faults lose a write, or need a hand to recover
    Given the stack is ready
    And "sql" takes writes
    When up to 3 faults happen
    And 15s pass
    And everything is healed
    Then no acknowledged write is lost
    And every member of "sql" holds every acknowledged write
    And "sql" has 3 voters
