Feature: The official OpenBao chart survives losing a zone

  # A server that is killed comes back sealed, and the chart has nothing that unseals it.
  Scenario: The leader's zone is cut off
    Given the stack is ready
    And "openbao" has 3 voters within 60s
    And "openbao" takes writes
    When the zone of the "openbao" leader is partitioned
    Then "openbao" recovers within 60s
    When everything is healed
    Then no acknowledged write is lost
    And "openbao" has 3 voters within 60s
