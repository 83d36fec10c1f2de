Feature: What etcd promises
  It syncs its log before it answers, and its reads are linearizable by default.
  The faults leave every disk in place, since no store outlives the loss of all its copies.

  @faults:killed,cut-power,stopped,frozen,partitioned,cut-link,drop-packets,stall-disk
  Scenario: No three faults lose a write, or need a hand to recover
    Given the stack is ready
    And "kv" takes writes
    When up to 3 faults happen
    And 15s pass
    And everything is healed
    Then no acknowledged write is lost
    And every member of "kv" holds every acknowledged write
    And "kv" has 3 voters

  @faults:frozen,partitioned,cut-link
  Scenario: No trouble in one zone makes a read stale
    Given the stack is ready
    And "kv" takes writes and reads at linearizable
    When anything happens to one zone
    And 30s pass
    And everything is healed
    Then no read is stale
